"""What the command prints and records: single lines, in the command line's own words, without credentials."""

from __future__ import annotations

import os
import re
import shlex
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import TextIO

PROGRAM = "moss-ooc"
SECRET_FLAG = "--storage-options"
_HIDDEN = "***"
_URL = re.compile(r"[\w+.-]+://\S+")
_QUOTED = r"""(?<!\w)(?:'[^']*'|"[^"]*")"""
# Quoted text is matched first and left alone, since it may be the user's own.
_KEYWORD = re.compile(
    rf"{_QUOTED}|(?<![^\s(])(?:(?P<name>\w+)=(?P<value>{_QUOTED}|\[[^\]]*\]|[\w.+-]*\w)?|(?P<bare>[a-z0-9]+_\w+)(?![\w/]|\.\w))"
)
_WORDS = {"True": "yes", "False": "no"}
_PHRASES = {
    "pass overwrite=True (--overwrite)": "add --overwrite",
    "listed in fit.dropped": "listed in dropped.csv",
    "see .swaps": "see cv_swaps.csv",
    "Set memory to": "Set --memory to",
}
_ADVICE = re.compile("|".join([r"\b(?:give|and) \w+=", *map(re.escape, _PHRASES)]))


def say(text: object = "", stream: TextIO | None = None) -> None:
    """Print at once. A reader that has gone, as after ``| head``, does not stop the work."""
    stream = stream or sys.stdout
    if stream is None:
        return
    encoding = stream.encoding or "utf-8"
    try:
        print(str(text).encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)
    except BrokenPipeError:
        silence(stream)


def silence(stream: TextIO) -> None:
    with open(os.devnull, "w") as nowhere:
        os.dup2(nowhere.fileno(), stream.fileno())


class Console:
    """Results, errors and warnings of one run.

    Attributes
    ----------
    flags
        The flag that stands for each keyword of the API.
    by_input, inputs
        The keywords whose flags take the name of an input, and the path of each input by that name.
    """

    def __init__(self, arguments: Sequence[str]) -> None:
        self.flags: Mapping[str, str] = {}
        self.by_input: Iterable[str] = ()
        self.inputs: Mapping[str, str] = {}
        self._arguments = list(arguments)
        self._shown = [_public(word, before) for before, word in zip(["", *arguments], arguments, strict=False)]
        self._said: set[str] = set()

    @property
    def command(self) -> str:
        """The command as it was typed, fit to be kept in a report."""
        return shlex.join([PROGRAM, *self._shown])

    def tell(self, level: str, message: object) -> None:
        first, *rest = filter(None, map(str.strip, self.scrubbed(str(message)).splitlines())) or [""]
        line = self.reworded(" ".join([first, "; ".join(rest)]).strip())
        if line not in self._said:
            self._said.add(line)
            say(f"{PROGRAM}: {level}: {line}", sys.stderr)

    def show(self, result: object) -> None:
        """Print a result, with the advice in its notes as it is typed here."""
        say("\n".join(self.reworded(line) if _ADVICE.search(line) else line for line in str(result).splitlines()))

    def scrubbed(self, text: str) -> str:
        for word, shown in zip(self._arguments, self._shown, strict=True):
            if word != shown:
                text = text.replace(word, shown).replace(repr(word)[1:-1], shown)
        return _URL.sub(lambda url: _public(url[0]), text)

    def reworded(self, text: str) -> str:
        """Advice such as ``decimal=","`` as it is typed here: ``--decimal rna=,``."""
        for phrase, ours in _PHRASES.items():
            text = text.replace(phrase, ours)
        about = [name for name, path in self.inputs.items() if f"{path}:" in text or f"Block {name!r}" in text]

        def typed(match: re.Match[str]) -> str:
            keyword = match["name"] or match["bare"]
            if keyword not in self.flags:
                return match[0]
            if match["value"] is None:
                return self.flags[keyword]
            items = [item[1:-1] for item in re.findall(_QUOTED, match["value"])]
            value = (
                ",".join(items) if items else _WORDS.get(match["value"], match["value"].strip("[]").replace(" ", ""))
            )
            prefix = f"{about[0]}=" if about and keyword in self.by_input else ""
            return f"{self.flags[keyword]} {shlex.quote(prefix + value)}"

        return _KEYWORD.sub(typed, text)


def _public(word: str, before: str = "") -> str:
    if before == SECRET_FLAG:
        return _HIDDEN
    if word.startswith(f"{SECRET_FLAG}="):
        return f"{SECRET_FLAG}={_HIDDEN}"
    if "://" not in word:
        return word
    from moss_ooc.blocks.location import redact

    return redact(word)
