"""Find the column that labels the rows, in matrices and in sample tables."""

from __future__ import annotations

import re

from moss_ooc.blocks.text import vocabulary
from moss_ooc.blocks.text.format import TextFormat
from moss_ooc.blocks.text.layout import Layout
from moss_ooc.blocks.text.matching import KnownSamples
from moss_ooc.blocks.text.numbers import MEANT_AS_NUMBER, MISSING_AMONG_NUMBERS
from moss_ooc.blocks.text.reporting import Notes

# IDs and annotation are looked for among this many columns at each side.
_EDGE = 30
_RANKED_NAMES = (vocabulary.SAMPLE_IDS, vocabulary.PERSON_IDS, vocabulary.ID_NAMES - {"fid", "index", "unnamed0"})
_ROW_NUMBER = re.compile(r"0|[1-9]\d*").fullmatch
_MEASURED = re.compile(r"-.*|.*[.,]\d*[1-9].*").fullmatch


def edge_keys(layout: Layout) -> dict[int, str]:
    """The names of the outer columns, as `vocabulary` spells them, by position."""
    edges = [*range(min(_EDGE, layout.width)), *range(max(layout.width - _EDGE, 0), layout.width)]
    return {at: vocabulary.key(layout.names[at]) for at in edges}


def find_id_column(
    layout: Layout, options: TextFormat, known: KnownSamples, notes: Notes, *, is_matrix: bool
) -> tuple[int | None, list[int]]:
    """The column of IDs, if any, and the columns that only number the rows."""
    keys = edge_keys(layout)
    cells = {at: layout.head[:, at].tolist() for at in keys}
    keys = {at: key for at, key in keys.items() if any(cells[at]) or (key and at == 0)} or {0: ""}
    first = min(keys)
    counters = [first] if layout.has_header and _counts_rows(layout.names[first], cells[first]) else []
    if options.id_column is not None:
        return layout.position(options.id_column, "id_column"), counters
    if options.row_ids is False:
        return None, counters
    if layout.declared:
        return 0, []

    words = [at for at in keys if are_words(cells[at])]
    named = [at for names in _RANKED_NAMES for at in keys if keys[at] in names and _could_be_ids(cells[at])]
    # Counts can match numeric sample IDs by chance, so a column of numbers needs its name or place as well.
    matches = {at: known.count(cells[at]) for at in [*named, *words, first] if at not in counters or not named}
    if any(matches.values()):
        return max(matches, key=lambda at: matches[at]), counters
    if fixed := [at for at in keys if keys[at] in ("iid", "proteinids")]:
        return fixed[0], counters

    is_named = keys[first] in vocabulary.ID_NAMES and not counters
    is_group = not is_named and (
        keys[first] in vocabulary.CHROMOSOMES or 2 * len(set(cells[first])) <= len(cells[first])
    )
    if named and (not is_matrix or keys[first] in vocabulary.PERSON_IDS) and (is_named or _repeats(cells[first])):
        return named[0], counters
    if is_named or (first in words and not is_group):
        return first, []
    is_data = is_group or any(map(_MEASURED, cells[first])) or _repeats(cells[first])
    unique_words = [at for at in words if not _repeats(cells[at])] if counters or is_data else []
    if others := [at for at in [*named, *unique_words] if at != first]:
        return others[0], counters
    unnamed = layout.has_header and keys[first] in ("", "unnamed0")
    if unnamed or counters or options.row_ids or (is_matrix and first in words):
        return first, []
    if is_data or layout.width == 1:
        notes.add("No column holds IDs, so the rows have none; name one with id_column otherwise.", doubt=True)
        return None, []
    notes.add(f"The numbers in {layout.describe(first)} were taken as IDs; give row_ids=False otherwise.", doubt=True)
    return first, []


def are_words(cells: list[str]) -> bool:
    present = [cell for cell in cells if cell.lower() not in MISSING_AMONG_NUMBERS]
    return 2 * sum(not MEANT_AS_NUMBER(cell) for cell in present) > len(present)


def _could_be_ids(cells: list[str]) -> bool:
    return are_words(cells) or not (_repeats(cells) or any(map(_MEASURED, cells)))


def _repeats(cells: list[str]) -> bool:
    return len(set(cells)) < len(cells)


def _counts_rows(name: str, cells: list[str]) -> bool:
    """Whether these are row numbers. Those that R and pandas write without a name may have been filtered."""
    if name in ("", "Unnamed: 0"):
        return all(map(_ROW_NUMBER, cells)) and not _repeats(cells)
    counting = [list(map(str, range(start, start + len(cells)))) for start in (0, 1)]
    return name in ("X", "...1", "index", "No", "No.", "Nr", "Nr.") and cells in counting
