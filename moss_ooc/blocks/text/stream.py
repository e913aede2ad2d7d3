"""Any table file as pieces of UTF-8 that hold whole records and end their lines with a line feed."""

from __future__ import annotations

import bz2
import gzip
import io
import json
import lzma
import os
import re
import zlib
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from typing import Any, NamedTuple

import numpy as np

from moss_ooc import settings
from moss_ooc.blocks.text.format import TextFormat
from moss_ooc.blocks.text.reporting import TableError
from moss_ooc.blocks.text.workbook import sheet_text
from moss_ooc.messages import size_text

MAX_LINE_BYTES = 256_000_000
SMALL_PIECE_BYTES = 2**18
# The first few lines are held together, and one of them also cell by cell.
_COPIES_OF_A_LINE = 8
_DECOMPRESSORS: dict[bytes, Callable[..., Any]] = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ": lzma.open}
_ZIP, _OLD_EXCEL = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_DOS_END_OF_FILE = "\x1a"
_BOUNDARIES = b"\n\t,;| "
_LONGEST_MULTILINE_CELL = 2**16
# A quote opens a cell only after a separator, and only if it is closed before one: 5" tall is plain text.
_RECORD = re.compile(rb'(?:[^"\n]++|(?<![^\n\t,;| ])"(?:[^"]++|"")*+"(?=[\n\t,;| ])|")*+\n')


class Piece(NamedTuple):
    text: bytes
    first_line: int
    n_lines: int
    share_read: float


class Record(NamedTuple):
    line: int
    text: str


def record_end(text: bytes, start: int) -> int:
    """The position after the line feed that ends a record. Quoted cells may span lines."""
    end = text.index(b"\n", start) + 1
    match = _RECORD.match(text, start) if text.find(b'"', start, end) >= 0 else None
    return match.end() if match else end


def records(path: str, options: TextFormat) -> Generator[Record]:
    with closing(pieces(path, options, SMALL_PIECE_BYTES)) as stream:
        for piece in stream:
            yield from records_in(piece)


def records_in(piece: Piece) -> Iterator[Record]:
    start, line = 0, piece.first_line
    while start < len(piece.text):
        end = record_end(piece.text, start)
        yield Record(line, str(memoryview(piece.text)[start : end - 1], "utf-8"))
        start, line = end, line + piece.text.count(b"\n", start, end)


def pieces(path: str, options: TextFormat, size: int, first_line: int = 1) -> Generator[Piece]:
    """Pieces of about `size` bytes, or of one record if that is longer, from line `first_line` on."""
    longest = min(MAX_LINE_BYTES, settings.free_memory() // _COPIES_OF_A_LINE)
    line = 1
    for text, share_read in _whole_records(_blocks(path, options, size), longest):
        n_lines = int(np.count_nonzero(np.frombuffer(text, np.uint8) == ord("\n")))
        if unwanted := {number - line for number in options.skip_lines if 0 <= number - line < n_lines}:
            text = b"\n".join(b"" if at in unwanted else part for at, part in enumerate(text.split(b"\n")))
        early = max(first_line - line, 0)
        if early < n_lines:
            yield Piece(text.split(b"\n", early)[-1], line + early, n_lines - early, share_read)
        line += n_lines


def _whole_records(blocks: Iterator[tuple[bytes, float]], longest: int) -> Iterator[tuple[bytes, float]]:
    held: list[bytes] = []
    for block, share_read in blocks:
        line_end = block.find(b"\n")
        if sum(map(len, held)) + (line_end if line_end >= 0 else len(block)) > longest:
            fix = "" if longest == MAX_LINE_BYTES else " within this memory budget. Raise memory"
            raise TableError(
                f"a line is longer than {size_text(longest)}, the limit{fix}. Check that the file is a table "
                "with line ends, or write it with rows and columns exchanged."
            )
        held.append(block)
        if line_end >= 0:
            text = b"".join(held)
            cut = _last_record_end(text)
            held, text = [text[cut:]], text[:cut]
            if cut:
                yield text, share_read
    if any(held):
        yield b"".join([*held, b"\n"]), 1.0


def _last_record_end(text: bytes) -> int:
    """The position after the last line feed that is not in a quoted cell, or 0.

    Looking back from the end spares a scan of the whole piece ahead of the parallel work.
    """
    cut = quote = text.rfind(b"\n") + 1
    reach = max(cut - _LONGEST_MULTILINE_CELL, 0)
    while (quote := text.rfind(b'"', reach, quote)) >= 0:
        if quote and text[quote - 1] == ord('"'):
            quote -= 1
        elif quote == 0 or text[quote - 1] in _BOUNDARIES:
            cut = quote = text.rfind(b"\n", 0, quote) + 1
        else:
            break
    return cut


def _blocks(path: str, options: TextFormat, size: int) -> Iterator[tuple[bytes, float]]:
    if os.path.exists(path) and not os.path.isfile(path):
        raise TableError("this is a folder or a pipe, not a file. Give the path of a saved table.")
    with open(path, "rb") as file:
        magic, total = file.peek(8), max(os.fstat(file.fileno()).st_size, 1)
        if magic.startswith(_OLD_EXCEL):
            raise TableError("this is an .xls or password-protected workbook. Save it as plain .xlsx or CSV.")
        if magic.startswith(_ZIP):
            yield from ((text.encode(), file.tell() / total) for text in sheet_text(file, options.sheet, size))
            return
        unpack = next((opener for start, opener in _DECOMPRESSORS.items() if magic.startswith(start)), None)
        try:
            binary = unpack(file) if unpack else file
            encoding = options.encoding or json.detect_encoding(binary.peek(4)[:4])
            with io.TextIOWrapper(binary, encoding) as decoded:
                text = decoded.read(size).removeprefix("\ufeff")
                while text:
                    yield text.removesuffix(_DOS_END_OF_FILE).encode(), file.tell() / total
                    text = decoded.read(size)
        except UnicodeError as error:
            near = (
                error.object[max(error.start - 20, 0) : error.end + 10]
                if isinstance(error, UnicodeDecodeError)
                else b""
            )
            raise TableError(
                f"the file is not {encoding} text (near {near!r}). Give its encoding option, such as "
                'encoding="cp1252" for Western Windows and Excel, or save it as "CSV UTF-8".'
            ) from None
        except EOFError:
            raise TableError("the compressed file is truncated. Download or copy it again.") from None
        except (zlib.error, lzma.LZMAError, OSError) as error:
            if getattr(error, "errno", None):
                raise
            raise TableError(f"the compressed file is damaged ({error}). Download or copy it again.") from None
