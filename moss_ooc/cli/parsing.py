"""Options that are declared once, as data, and the parser that reads them."""

from __future__ import annotations

import argparse
import textwrap
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NoReturn

from moss_ooc.cli.console import say


class UsageError(ValueError):
    """The command line itself is wrong."""


@dataclass(frozen=True)
class Option:
    """One flag, and the keyword of the API that it sets.

    Without a `metavar` it is a switch. A `repeated` flag gives a list. A flag that `needs` others has no effect,
    and so is refused, unless one of them is given.
    """

    flag: str
    metavar: str | None
    help: str
    parse: Callable[[str], Any] = str
    keyword: str | None = None
    repeated: bool = False
    needs: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return self.keyword or self.flag[2:].replace("-", "_")


class Group:
    """Options under one heading of the help."""

    def __init__(self, title: str, *options: Option, about: str | None = None) -> None:
        self.title, self.options, self.about = title, options, about

    def __iter__(self) -> Iterator[Option]:
        return iter(self.options)

    def given(self, args: argparse.Namespace) -> dict[str, Any]:
        """The keywords that the user set. The defaults are left to the API."""
        return {option.name: value for option in self if (value := value_of(args, option.flag)) is not None}


def value_of(args: argparse.Namespace, flag: str) -> Any:
    return getattr(args, flag[2:].replace("-", "_"), None)


class Parser(argparse.ArgumentParser):
    def __init__(self, prog: str, usage: str, description: str, epilog: str) -> None:
        formatter = argparse.RawDescriptionHelpFormatter
        super().__init__(prog, usage, description, epilog, formatter_class=formatter, allow_abbrev=False)
        self.options: list[Option] = []

    def add_groups(self, groups: Iterable[Group]) -> None:
        for group in groups:
            section = self.add_argument_group(group.title, group.about and textwrap.fill(group.about, 76))
            for option in group:
                self.options.append(option)
                text = option.help.replace("%", "%%")
                if option.metavar is None:
                    section.add_argument(option.flag, action="store_const", const=True, help=text)
                else:
                    action: Any = "append" if option.repeated else _Once
                    parse = _explaining(option.parse)
                    section.add_argument(option.flag, action=action, type=parse, metavar=option.metavar, help=text)

    def read(self, arguments: list[str]) -> argparse.Namespace:
        # The value of a misspelt flag may be a credential, which argparse would repeat or take for a path.
        for flag in (word.partition("=")[0] for word in arguments if word.startswith("--")):
            if flag not in (*self.flags, "--help", "--"):
                self.error(f"{flag} is not an option of this command{suggestion(flag, self.flags)}")
        args, unknown = self.parse_known_intermixed_args(arguments)
        if unknown:
            self.error(f"{unknown[0]} is not expected here. Give each block its own --block, and quote patterns")
        for option in self.options:
            needs = [flag for flag in option.needs if flag in self.flags]
            if value_of(args, option.flag) is not None and needs and all(value_of(args, f) is None for f in needs):
                raise UsageError(
                    f"{option.flag} has no effect without {' or '.join(needs)}. Add that, or leave it out."
                )
        return args

    @property
    def flags(self) -> list[str]:
        return [option.flag for option in self.options]

    def print_help(self, file: Any = None) -> None:
        say(self.format_help().rstrip(), file)

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message.removeprefix('argument ').rstrip('.')}. See {self.prog} --help.")


def suggestion(word: str, known: Iterable[str]) -> str:
    from difflib import get_close_matches

    close = get_close_matches(word, list(known), 1, 0.7)
    return f" (did you mean {close[0]}?)" if close else ""


class _Once(argparse.Action):
    def __call__(self, parser: Any, namespace: argparse.Namespace, values: Any, flag: str | None = None) -> None:
        if getattr(namespace, self.dest) is not None:
            parser.error(f"{flag} is given twice. Give it once; several values go in one list, with commas")
        setattr(namespace, self.dest, values)


def _explaining(parse: Callable[[str], Any]) -> Callable[[str], Any]:
    def parsed(text: str) -> Any:
        try:
            if not text:
                raise ValueError("the value is empty")
            return parse(text)
        except ValueError as error:
            raise argparse.ArgumentTypeError(str(error)) from None

    return parsed
