"""Tell what the lines at the top of a file are: comments, titles, the header or data."""

from __future__ import annotations

import re
from collections import Counter
from itertools import pairwise

from moss_ooc.blocks.text.cells import BLANKS, COMMENT_MARKS, QUOTED_CELL, glance, is_lone
from moss_ooc.blocks.text.numbers import MEANT_AS_NUMBER, MISSING_AMONG_NUMBERS
from moss_ooc.blocks.text.reporting import Notes
from moss_ooc.blocks.text.stream import Record
from moss_ooc.blocks.text.vocabulary import ID_NAMES, key

WHOLE_NUMBER = re.compile(r"\d{1,30}").fullmatch
_MAX_TITLE_LINES = 50


def is_comment(record: Record) -> bool:
    return record.text.lstrip(' "').startswith(COMMENT_MARKS)


def find_separator(lines: list[Record]) -> str:
    """The separator that gives most lines the same number of cells."""
    texts = [QUOTED_CELL.sub("x", record.text) if '"' in record.text else record.text for record in lines]
    agreement = {sep: _agreement([text.count(sep) + 1 for text in texts]) for sep in "\t;,|"}
    best = max(agreement, key=lambda sep: agreement[sep][0])
    n_lines, width = agreement[best]
    # Spaces also occur in labels. They separate only if nothing else does, or if the commas are decimal marks.
    if n_lines <= len(texts) / 2 or (best == "," and n_lines < len(texts) and ", " not in texts[-1]):
        blank_lines, blank_width = _agreement([glance(text, BLANKS).n_cells for text in texts])
        is_one_column = glance(texts[0], BLANKS).n_cells == 1 and not re.search(r'["\d]', lines[-1].text)
        if blank_lines > n_lines and blank_width >= width and not is_one_column:
            return BLANKS
    return best


def _agreement(widths: list[int]) -> tuple[int, int]:
    """How many lines have the usual width, and that width. R's header, one cell short, counts among them."""
    counts = Counter(width for width in widths if width > 1)
    if not counts:
        return 0, 1
    width = max(counts, key=lambda width: (counts[width], width))
    return counts[width] + (1 < widths[0] == width - 1), width


def _is_header_comment(comment: Record, following: Record, sep: str) -> bool:
    """Whether a # line names the columns, as with PLINK 2, QIIME and numpy.savetxt."""
    if not comment.text.lstrip(' "').startswith("#"):
        return False
    names, n_names, *_ = glance(comment.text.replace("#", "", 1), sep)
    cells, n_cells, *_ = glance(following.text, sep)
    if n_names != n_cells or is_lone(names) or key(cells[0]) in ID_NAMES or is_comment(following):
        return False
    numeric = _share_of_numbers(cells[1:]) >= 0.5
    return (key(names[0]) in ID_NAMES and (numeric or bool(cells[0]))) or (numeric and bool(cells[0] or not names[0]))


def count_titles(lines: list[Record], sep: str) -> int:
    """How many lines lie above the header: titles, export details, and group names over the columns."""
    looks = [glance(record.text, sep) for record in lines[:_MAX_TITLE_LINES]]
    glances, counts = [look.cells for look in looks], [look.n_filled for look in looks]
    gaps = [below.line > line_after(record) for record, below in pairwise(lines[:_MAX_TITLE_LINES])]
    for at, cells in enumerate(glances[:-1]):
        if is_comment(lines[at]):
            if _is_header_comment(lines[at], lines[at + 1], sep):
                return at
            continue
        count, usual, below = counts[at], max(counts[at + 1 :]), glances[at + 1]
        words_below = not any(map(MEANT_AS_NUMBER, below))
        is_detail = cells[0].endswith(":")
        if key(cells[0]) in ID_NAMES and count > max(1, usual / 2) and not is_detail:
            return at
        from_r = len(cells) == 1 and sep == BLANKS and lines[at].text.startswith('"')
        if (from_r or not words_below) and count >= usual - 1 and (len(cells) == 1 or not is_lone(cells)):
            return at
        set_apart = bool(cells[0]) and gaps[at] and not all(gaps)
        sparse = is_lone(cells) or is_detail or set_apart or count <= max(2, usual // 2) < usual - 1
        prose = sep == BLANKS and count not in (counts[-1], counts[-1] - 1)
        names_ids = key(below[0]) in ID_NAMES and key(below[0]).endswith(("id", "ids", "symbol"))
        header_below = names_ids and len(set(below) - {""}) == len(below) - below.count("") > 1
        if not ((sparse and count < usual) or (words_below and (prose or header_below))):
            return at
    return len(glances) - 1


def is_header(cells: list[str], below: list[str], notes: Notes) -> bool:
    """Whether a first line names the columns, given the line below it."""
    labels = [cell for cell in cells[1:] if cell]
    numeric, numeric_below = ([bool(MEANT_AS_NUMBER(cell)) for cell in row] for row in (cells, below))
    like_below = any(numeric) and numeric == numeric_below
    if not cells[0] or key(cells[0]) in ID_NAMES or not (like_below or _share_of_numbers(labels) > 0.5):
        return True
    are_names = len(labels) > 1 and all(map(WHOLE_NUMBER, labels)) and _number_columns(labels, below)
    taken = "column names" if are_names else "data, so the columns have no names"
    notes.add(
        f"The first line holds numbers and was taken as {taken}; give header={not are_names} otherwise.", doubt=True
    )
    return are_names


def _number_columns(labels: list[str], below: list[str]) -> bool:
    """Whether whole numbers look like IDs rather than counts."""
    consecutive = all(int(second) == int(first) + 1 for first, second in pairwise(labels))
    one_length = len(set(map(len, labels))) == 1 and len(labels[0]) > 3
    unlike_below = any(MEANT_AS_NUMBER(cell) and not WHOLE_NUMBER(cell) for cell in below[1:])
    return consecutive or one_length or (unlike_below and len(set(labels)) == len(labels))


def _share_of_numbers(cells: list[str]) -> float:
    present = [cell for cell in cells if cell.lower() not in MISSING_AMONG_NUMBERS]
    return sum(map(bool, map(MEANT_AS_NUMBER, present))) / max(len(present), 1)


def line_after(record: Record) -> int:
    return record.line + record.text.count("\n") + 1
