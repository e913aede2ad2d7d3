"""The compiled loop over ordinary rows. It stops at any other row, which `rows` then reads or refuses."""

from __future__ import annotations

import numpy as np

from moss_ooc.blocks.text.columns import EMPTY, LABEL, VALUE, WORDS
from moss_ooc.blocks.text.floats import byte, kernel, read_number

_TAB, _LINE_FEED, _SPACE, _QUOTE = b'\t\n "'
_NO_BYTE = -1
_COMMENT_MARKS = tuple(b"#!`")


@kernel
def _after_padding(text: np.ndarray, at: int, sep: int) -> int:
    while byte(text, at) == _SPACE or (byte(text, at) == _TAB and sep == _SPACE):
        at += 1
    return at


@kernel
def _is_listed(text: np.ndarray, start: int, end: int, spellings: np.ndarray) -> bool:
    """Whether a cell, in lower case, is among `spellings`: each a byte of length, then its text."""
    at = 0
    while at < len(spellings):
        length = byte(spellings, at)
        if length == end - start:
            same = 0
            while same < length:
                letter = byte(text, start + same)
                if letter + 32 * (65 <= letter <= 90) != byte(spellings, at + 1 + same):
                    break
                same += 1
            if same == length:
                return True
        at += length + 1
    return False


@kernel
def scan(
    text: np.ndarray,
    at: int,
    sep: int,
    decimal: int,
    roles: np.ndarray,
    width: int,
    missing: np.ndarray,
    values: np.ndarray,
    labels: np.ndarray,
) -> tuple[int, int, int]:
    """Read rows from position `at` of `text`, which ends with a line feed.

    Fills `values` (rows, value columns), and `labels` with each label followed by a line feed. Returns the
    position of the first line not read, the number of rows, and the number of label bytes.
    """
    n_rows = n_bytes = 0
    while at < len(text) and n_rows < len(values):
        stop = (at, n_rows, n_bytes)
        column = n_values = 0
        filled = False
        while True:
            role = byte(roles, column) if column < len(roles) else EMPTY
            at = _after_padding(text, at, sep)
            quoted = byte(text, at) == _QUOTE
            at += quoted
            start, value = at, np.nan
            if column == 0 and byte(text, at) in _COMMENT_MARKS:
                return stop
            if role in (VALUE, WORDS):
                value, at = read_number(text, at, decimal if quoted or decimal != sep else _NO_BYTE)
            number_end = at
            closer = _QUOTE if quoted else sep
            other_closer = _TAB if closer == _SPACE else _LINE_FEED
            while byte(text, at) != closer and byte(text, at) != _LINE_FEED and byte(text, at) != other_closer:
                at += 1
            end = at
            while end > number_end and byte(text, end - 1) == _SPACE:
                end -= 1
            if quoted:
                if byte(text, at) != _QUOTE or byte(text, start) == _SPACE:
                    return stop
                at += 1
            filled |= column > 0 and end > start

            is_number = end == number_end and value == value
            if role == VALUE:
                if not is_number and end > start and not _is_listed(text, start, end, missing):
                    return stop
                values[np.uint64(n_rows), np.uint64(n_values)] = value if is_number else np.nan
                n_values += 1
            elif role == LABEL:
                for position in range(start, end):
                    labels[n_bytes] = byte(text, position)
                    n_bytes += 1
                labels[n_bytes] = _LINE_FEED
                n_bytes += 1
            elif is_number or (role == EMPTY and end > start):
                return stop

            column += 1
            cell_end = at
            at = _after_padding(text, at, sep)
            if byte(text, at) == _LINE_FEED:
                break
            if sep != _SPACE and byte(text, at) == sep:
                at += 1
            elif sep != _SPACE or at == cell_end:
                return stop
        if column < width or not filled:
            return stop
        at += 1
        n_rows += 1
    return at, n_rows, n_bytes
