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
    keys = {at: key for at, key in keys.items() if any(cells[at]) or (key and at == 0)}
    first = min(keys, default=0)
    unnamed = layout.has_header and keys.get(first) in ("", "unnamed0")
    counters = [first] if layout.has_header and _counts_rows(layout.names[first], cells[first]) else []
    if options.id_column is not None:
        return layout.position(options.id_column, "id_column"), counters
    if options.row_ids is False:
        return None, counters
    if layout.declared:
        return 0, []

    words = [at for at in keys if are_words(cells[at])]
    ranked = (vocabulary.SAMPLE_IDS, vocabulary.PERSON_IDS, vocabulary.ID_NAMES - {"fid", "index", "unnamed0"})
    named = [at for names in ranked for at, key in keys.items() if key in names and _could_be_ids(cells[at])]
    # Counts can match numeric sample IDs by chance, so a column of numbers needs its name or place as well.
    matches = {at: known.count(cells[at]) for at in [*named, *words, first] if at not in counters}
    if any(matches.values()):
        return max(matches, key=lambda at: matches[at]), counters
    if counters and not named and known.count(cells[first]):
        return first, []
    if fixed := [at for at in keys if keys[at] in ("iid", "proteinids")]:
        return fixed[0], counters
    if named and not is_matrix and (first not in words or keys[first] in vocabulary.ID_NAMES or _repeats(cells[first])):
        return named[0], counters
    if keys.get(first) in ("chr", "chrom", "chromosome", "seqnames") and named:
        return named[0], counters
    if first in words or (keys.get(first) in vocabulary.ID_NAMES and not counters):
        is_person = keys[first] in vocabulary.PERSON_IDS and named and keys[named[0]] in vocabulary.SAMPLE_IDS
        return named[0] if is_person or (named and _is_group(cells[first], keys[first])) else first, []
    if named:
        return named[0], counters
    unique_words = [at for at in words if not _repeats(cells[at])]
    measured = any(map(_MEASURED, cells[first]))
    if unique_words and (counters or measured or _repeats(cells[first])):
        return unique_words[0], counters
    if unnamed or counters or options.row_ids:
        return first, []
    if measured or _repeats(cells[first]):
        notes.add("No column holds IDs, so the rows have none; name one with id_column otherwise.", doubt=True)
        return None, []
    notes.add(f"The numbers in {layout.describe(first)} were taken as IDs; give row_ids=False otherwise.", doubt=True)
    return first, []


def are_words(cells: list[str]) -> bool:
    present = [cell for cell in cells if cell.lower() not in MISSING_AMONG_NUMBERS]
    return 2 * sum(not MEANT_AS_NUMBER(cell) for cell in present) > len(present)


def _could_be_ids(cells: list[str]) -> bool:
    return are_words(cells) or not (_repeats(cells) or any(map(_MEASURED, cells)))


def _is_group(cells: list[str], key: str) -> bool:
    return key not in vocabulary.ID_NAMES and 2 * len(set(cells)) <= len(cells)


def _repeats(cells: list[str]) -> bool:
    return len(set(cells)) < len(cells)


def _counts_rows(name: str, cells: list[str]) -> bool:
    """Whether these are row numbers. Those that R and pandas write without a name may have been filtered."""
    if name in ("", "Unnamed: 0"):
        return all(map(_ROW_NUMBER, cells)) and not _repeats(cells)
    counting = [list(map(str, range(start, start + len(cells)))) for start in (0, 1)]
    return name in ("X", "...1", "index", "No", "No.", "Nr", "Nr.") and cells in counting
