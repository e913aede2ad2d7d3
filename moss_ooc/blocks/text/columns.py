"""Decide what each column of a matrix is: IDs, values or annotation."""

from __future__ import annotations

import re
from dataclasses import dataclass

import numpy as np

from moss_ooc.blocks.block import TEXT
from moss_ooc.blocks.text import vocabulary
from moss_ooc.blocks.text.format import TextFormat
from moss_ooc.blocks.text.id_column import edge_keys, find_id_column
from moss_ooc.blocks.text.layout import Layout
from moss_ooc.blocks.text.matching import KnownSamples
from moss_ooc.blocks.text.numbers import MEANT_AS_NUMBER, MISSING_AMONG_NUMBERS, NumberStyle, find_style
from moss_ooc.blocks.text.reporting import Notes, TableError
from moss_ooc.messages import counted, examples

# Every row is checked against the role of its column: WORDS may hold no number, and EMPTY nothing at all.
VALUE, LABEL, IGNORED, WORDS, EMPTY = range(5)
_STYLE_CELLS = 50_000
_ALIGNMENT_FILE = re.compile(r"^.*[/\\]|(?:[._]?(?:sorted|sort|dedup|Aligned|sortedByCoord|out))*\.(?:bam|sam|cram)$")


@dataclass(frozen=True)
class Columns:
    """What to do with each column.

    Attributes
    ----------
    ids
        Columns that label the rows. In a matrix, a later one fills the blanks of the first. In a long
        table, they are the sample and the feature.
    flags
        Columns in which any mark drops the row.
    labels
        The labels of the value columns, or None without a header.
    orientation
        What the format settles, or None.
    """

    roles: np.ndarray
    style: NumberStyle
    ids: tuple[int, ...]
    flags: tuple[int, ...]
    labels: np.ndarray | None
    orientation: str | None


def matrix_columns(layout: Layout, options: TextFormat, known: KnownSamples, notes: Notes) -> Columns:
    names, keys = layout.names, edge_keys(layout)
    if layout.width < 2:
        raise TableError("no separator was found, so the table has one column and no values. Give the sep option.")
    tool = _tool(layout, keys)
    if tool == "MaxQuant" and options.value_prefix is None:
        raise TableError(
            "a MaxQuant table has several families of columns for each sample. Choose one with value_prefix, "
            'such as "LFQ intensity " or "Intensity ".'
        )
    roles = np.full(len(names), VALUE, np.uint8)
    if layout.has_header:
        roles[names == ""] = EMPTY
    roles[layout.width :] = EMPTY
    if options.value_prefix is not None:
        roles[~_prefixed(layout, options.value_prefix)] = IGNORED
    roles[[layout.position(name, "drop_columns") for name in options.drop_columns]] = IGNORED

    first, others = find_id_column(layout, options, known, notes, is_matrix=True)
    ids = [] if first is None else [first]
    if layout.declared:
        annotations = list(range(1, 1 + layout.declared[2]))
    else:
        annotations = [*others, *_named_annotations(keys, first, tool)]
    if annotations := [at for at in dict.fromkeys(annotations) if at != first and roles[at] != IGNORED]:
        # Outside a known format, a column of numbers is taken for annotation on the strength of its name alone.
        doubt = tool is None and any(
            any(map(MEANT_AS_NUMBER, layout.head[:, at])) for at in set(annotations) - set(others)
        )
        left_out = [names[at] or f"column {at + 1}" for at in annotations]
        notes.add(f"Left out as annotation: {examples(left_out, 8)}.", doubt=doubt)
        roles[annotations] = IGNORED
    if tool == "cBioPortal" and first == 0:
        ids += [at for at, key in keys.items() if at and key == "entrezgeneid"]
    flags = flag_columns(layout, options, tool)
    roles[[*ids, *flags]] = LABEL
    _set_words_aside(layout, roles, options, notes)
    if not (roles == VALUE).any():
        raise TableError("no column holds numbers. Check the sep option, or whether this is a table of covariates.")

    labels = _value_labels(names[roles == VALUE], options, tool) if layout.has_header else None
    zeros = tool == "MaxQuant" if options.zero_is_missing is None else options.zero_is_missing
    if zeros:
        notes.add("Zeros were read as missing.")
    style = value_style(layout, roles, options, zeros)
    orientation = tool and ("samples_in_rows" if tool == "PLINK" else "features_in_rows")
    return Columns(roles, style, tuple(ids), flags, labels, orientation)


def flag_columns(layout: Layout, options: TextFormat, tool: str | None = None) -> tuple[int, ...]:
    if options.drop_flagged is None and tool == "MaxQuant":
        return tuple(at for at, name in enumerate(layout.names) if vocabulary.key(name) in vocabulary.MAXQUANT_FLAGS)
    return tuple(layout.position(name, "drop_flagged") for name in options.drop_flagged or ())


def value_style(layout: Layout, roles: np.ndarray, options: TextFormat, zero_is_missing: bool) -> NumberStyle:
    cells = layout.head[:, np.flatnonzero(roles == VALUE)[: _STYLE_CELLS // len(layout.head)]]
    return find_style(cells.ravel().tolist(), layout.sep, options, ["0"] if zero_is_missing else [])


def _tool(layout: Layout, keys: dict[int, str]) -> str | None:
    """The program or archive whose format this is, if that fixes the orientation."""
    leading = [keys.get(at) for at in range(6)]
    if layout.declared:
        return "GCT"
    if leading == ["geneid", "chr", "start", "end", "strand", "length"]:
        return "featureCounts"
    if "proteinids" in keys.values() and (np.strings.find(np.strings.lower(layout.names), "intensity ") >= 0).any():
        return "MaxQuant"
    if {"hugosymbol", "entrezgeneid"} & set(leading[:2]):
        return "cBioPortal"
    if leading[0] == "iid" or leading[:2] == ["fid", "iid"]:
        return "PLINK"
    if vocabulary.CHROMOSOMES & set(leading) and {"start", "pos", "position"} & set(leading):
        return "genomic positions"
    return "GEO" if leading[0] == "idref" else None


def _prefixed(layout: Layout, prefix: str) -> np.ndarray:
    chosen = np.strings.startswith(layout.names, prefix) & (layout.names != prefix)
    if not chosen.any():
        raise TableError(f"no column starts with {prefix!r} (value_prefix). They are {examples(layout.names, 10)}.")
    return chosen


def _named_annotations(keys: dict[int, str], id_column: int | None, tool: str | None) -> list[int]:
    if tool == "PLINK":
        return [
            at for at, key in keys.items() if at < len(vocabulary.PLINK_COLUMNS) and key in vocabulary.PLINK_COLUMNS
        ]
    id_key = "" if id_column is None else keys.get(id_column, "")
    names = vocabulary.ANNOTATIONS
    if id_key in vocabulary.SAMPLE_ROWS:
        names = frozenset()
    elif tool or id_key in vocabulary.FEATURE_IDS or names & set(keys.values()) - {"description", "unnamed0"}:
        names |= vocabulary.FEATURE_ANNOTATIONS
    # Other IDs of the same sample, such as a numeric patient_id.
    names |= {key for key in vocabulary.SAMPLE_IDS | vocabulary.PERSON_IDS if key.endswith("id")}
    return [at for at, key in keys.items() if key in names]


def _set_words_aside(layout: Layout, roles: np.ndarray, options: TextFormat, notes: Notes) -> None:
    """Mark the columns that have text, and nothing like a number, in the first rows."""
    undecided = np.flatnonzero(roles == VALUE)
    for row in layout.head:
        cells = row[undecided].tolist()
        undecided = undecided[~np.fromiter(map(bool, map(MEANT_AS_NUMBER, cells)), bool, len(cells))]
    missing = MISSING_AMONG_NUMBERS | {spelling.lower() for spelling in options.missing}
    cells = layout.head[:, undecided]
    present = np.fromiter((cell.lower() not in missing for cell in cells.flat), bool, cells.size)
    words = undecided[present.reshape(cells.shape).any(axis=0)]
    if not len(words):
        return
    roles[words] = WORDS
    values = np.flatnonzero(roles == VALUE)
    n_before = np.searchsorted(values, words)
    # Annotation comes first or last. A few numeric columns on its outer side may well be annotation too.
    for at, count in zip(words, n_before.tolist(), strict=True):
        if 0 < count < len(values) - count and count <= 10:
            raise TableError(
                f"{layout.describe(at)} holds text, so the numbers before it may be annotation too "
                f"({examples(layout.names[values[:count]])}). List all the columns that are not data in drop_columns."
            )
    names = [name or f"number {at + 1}" for at, name in zip(words, layout.names[words], strict=True)]
    notes.add(f"Left out {counted(len(words), 'column')} of text: {examples(names, 8)}.", doubt=True)


def _value_labels(names: np.ndarray, options: TextFormat, tool: str | None) -> np.ndarray:
    if options.value_prefix is not None:
        return np.strings.strip(np.strings.replace(names, options.value_prefix, "", 1))
    if tool == "featureCounts":
        short = [_ALIGNMENT_FILE.sub("", name) for name in names.tolist()]
        if all(short) and len(set(short)) == len(short):
            return np.array(short, TEXT)
    return names
