"""Choose the command, run it, and turn however it ends into one line and an exit status."""

from __future__ import annotations

import argparse
import atexit
import gc
import os
import signal
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module

from moss_ooc.cli.console import PROGRAM, Console, say, silence
from moss_ooc.cli.parsing import Parser, UsageError, suggestion
from moss_ooc.cli.signals import end_by, stoppable
from moss_ooc.version import __version__

# Each is a module of `commands`, with USAGE, EXAMPLES, `describe(parser)` and `run(args, console)`.
COMMANDS = {
    "demo": "simulate a study, fit it, and compare what was found with the truth",
    "ingest": "copy any input into a checksummed Zarr store, laid out for fast passes",
    "info": "describe an input, a store or a saved result",
    "verify": "check every chunk of a store or a saved result",
    "fit": "find the components that several blocks share",
    "cv": "cross-validate a fit: is it real, or overfitted?",
    "evaluate": "judge full and held-out contributions that another program computed",
    "project": "apply a saved fit to a new cohort",
    "report": "write the HTML report and tables of saved results",
}
_EXAMPLES = f"""\
examples:
  {PROGRAM} demo
  {PROGRAM} fit --block rna=rna.csv --block snp=cohort.bed --components 5 \\
      --select-features auto --out run/
  {PROGRAM} fit --help"""
_FOR_DEVELOPERS = (DeprecationWarning, PendingDeprecationWarning, FutureWarning, ImportWarning, ResourceWarning)
_FAILED, _MISUSED, _SIGNALLED, _PIPE_CLOSED = 1, 2, 128, 141


def main(argv: Sequence[str] | None = None) -> int:
    """Run ``moss-ooc`` with these arguments, by default those of the process.

    Returns
    -------
    int
        0 for success, 1 for a failure, 2 for a wrong command line, and 128 plus the number of a signal that stopped it.
    """
    arguments = [str(word) for word in (sys.argv[1:] if argv is None else argv)]
    if argv is None:
        # Spares the interpreter's last sweeps over the objects of all the libraries, a tenth of a short run.
        atexit.register(gc.freeze)
    console, signals = Console(arguments), []  # type: ignore[var-annotated]
    try:
        with stoppable(signals), warnings.catch_warnings():
            _run(arguments, console)
    except SystemExit as ending:  # argparse, after --help
        return int(ending.code or 0)
    except BrokenPipeError:
        silence(sys.stdout)
        silence(sys.stderr)
        return _PIPE_CLOSED
    except (Exception, KeyboardInterrupt) as error:
        if "--debug" in arguments:
            import traceback

            say(console.scrubbed(traceback.format_exc().rstrip()), sys.stderr)
        # Libraries may turn an interruption into an error of their own.
        if signals or isinstance(error, KeyboardInterrupt):
            number = signal.Signals(signals[0] if signals else signal.SIGINT)
            console.tell("stopped", f"by {number.name}. Unfinished output was removed.")
            if argv is None and os.name == "posix":
                end_by(number)
            return _SIGNALLED + number
        console.tell("error", _explained(error))
        return _MISUSED if isinstance(error, UsageError) else _FAILED
    return 0


def command_parser(name: str) -> Parser:
    """Only the chosen command's options are built."""
    command = import_module(f"moss_ooc.cli.commands.{name}")
    parser = Parser(f"{PROGRAM} {name}", f"%(prog)s {command.USAGE}", command.__doc__ or "", command.EXAMPLES)
    command.describe(parser)
    parser.set_defaults(run=command.run)
    return parser


def _run(arguments: list[str], console: Console) -> None:
    name, *rest = arguments or ["--help"]
    if name not in COMMANDS:
        if not name.startswith("-"):
            raise UsageError(f"{name!r} is not a command{suggestion(name, COMMANDS)}. Use {', '.join(COMMANDS)}.")
        _overview().parse_known_args([name])
        raise UsageError(f"Give the command first and its options after it. The commands: {', '.join(COMMANDS)}.")
    parser = command_parser(name)
    args = parser.read(rest)
    console.flags = {option.name: option.flag for option in reversed(parser.options)}
    warnings.simplefilter("always", UserWarning)
    for category in () if args.debug else _FOR_DEVELOPERS:
        warnings.simplefilter("ignore", category)
    warnings.showwarning = lambda message, *_, **__: console.tell("warning", message)
    args.run(args, console)


def _overview() -> argparse.ArgumentParser:
    commands = "\n".join(f"  {name:<10}{summary}" for name, summary in COMMANDS.items())
    about = f"Sparse multi-omic integration and its cross-validation, out of core.\n\ncommands:\n{commands}"
    parser = Parser(PROGRAM, "%(prog)s COMMAND [options]", about, _EXAMPLES)
    parser.add_argument("--version", action="version", version=f"{PROGRAM} {__version__}")
    return parser


def _explained(error: BaseException) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}." if error.filename else error.strerror
    if isinstance(error, MemoryError):
        return "The machine ran out of memory. Set --memory below what it has free."
    if isinstance(error, ValueError | OSError | ImportError):
        return str(error) or type(error).__name__
    return f"Unexpected {type(error).__name__}: {error}. Run again with --debug to see where."
