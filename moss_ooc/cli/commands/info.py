"""Describe an input as it would be read, a store, or a saved result."""

from __future__ import annotations

from argparse import Namespace
from typing import Any

from moss_ooc.cli.console import Console
from moss_ooc.cli.parsing import Group, Option, Parser, UsageError
from moss_ooc.cli.reading import CATEGORICAL, reader_group
from moss_ooc.cli.resources import GENERAL, LIMITS, resources
from moss_ooc.messages import counted, examples

USAGE = "PATH [PATH ...] [options]"
EXAMPLES = """\
examples:
  moss-ooc info rna.tsv.gz cohort.bed
  moss-ooc info clinical.xlsx --table
  moss-ooc info run/"""
_TABLE = Option("--table", None, "Read it as a covariate or label table. Default: only if it holds no numbers.")


def describe(parser: Parser) -> None:
    parser.add_argument("paths", nargs="+", metavar="PATH", help="An input, a store, or the --out folder of a run.")
    parser.add_groups([Group("what it is", _TABLE), reader_group(CATEGORICAL), LIMITS, GENERAL])


def run(args: Namespace, console: Console) -> None:
    with resources(args):
        for number, path in enumerate(args.paths):
            console.show("\n" * bool(number) + _described(path, reader_group(CATEGORICAL).given(args), args))


def _described(path: str, options: dict[str, Any], args: Namespace) -> str:
    from moss_ooc.blocks.location import is_url
    from moss_ooc.blocks.opening import open_block, open_blocks
    from moss_ooc.cli.saved import load_saved, result_stores

    if result_stores(path, args.storage_options):
        if options or args.table:
            raise UsageError(f"{path} is a saved result, to which the options for reading do not apply.")
        saved = load_saved([path], args.storage_options)
        made_by = saved.command and f"Made by: {saved.command}"
        return "\n".join(str(part) for part in (saved.fit, saved.cv, made_by) if part is not None)
    if args.table or args.categorical or path.lower().endswith((".cov", ".covar", ".pheno", ".phe")):
        return _sample_table(path, options)
    if path.lower().endswith(".h5mu") and not options:
        return "\n\n".join(f"modality  {name}\n{block.describe()}" for name, block in open_blocks(path).items())
    access = {"storage_options": args.storage_options} if is_url(path) else {}
    try:
        return open_block(path, **options, **access).describe()
    except ValueError as error:
        if "no column holds numbers" not in str(error):
            raise
    return _sample_table(path, options)


def _sample_table(path: str, options: dict[str, Any]) -> str:
    from moss_ooc.blocks.sample_table import read_sample_table

    table = read_sample_table(path, **options)
    ids = examples(table.index) if table.index.dtype.kind == "O" else "no IDs"
    lines = [f"origin    {path}", f"shape     a table of {counted(len(table), 'sample')}", f"samples   {ids}"]
    for name, column in table.items():
        present = column.dropna()
        if column.dtype.kind == "f":
            holds = f"numbers from {present.min():g} to {present.max():g}" if len(present) else "no values"
        else:
            holds = f"{counted(present.nunique(), 'class')} ({examples(present.unique())})"
        lines.append(f"column    {name}: {holds}; {len(column) - len(present):,} missing")
    return "\n".join(lines + [f"note      {note}" for note in table.attrs["notes"]])
