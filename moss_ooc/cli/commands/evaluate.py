"""Judge contributions that another program computed, as cv judges its own. TABLE has
a row for each sample, with its fold and each block's full and held-out contributions."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Iterable

from moss_ooc.cli import values
from moss_ooc.cli.analysis import SCALING
from moss_ooc.cli.console import Console, say
from moss_ooc.cli.parsing import Group, Option, Parser, UsageError
from moss_ooc.cli.reading import table_reader_group
from moss_ooc.cli.resources import GENERAL
from moss_ooc.cli.results import NO_REPORT, OUT, OVERWRITE, TITLE, open_output, write_files
from moss_ooc.messages import examples

USAGE = "TABLE --out FOLDER [options]"
EXAMPLES = """\
examples:
  moss-ooc evaluate contributions.csv --out judged/
  moss-ooc evaluate mofa.csv --full rna=r1,r2,cnv=c1,c2 \\
      --held-out rna=r1_cv,r2_cv,cnv=c1_cv,c2_cv --out judged/"""
_COLUMNS = Group(
    "columns",
    Option(
        "--full",
        "BLOCK=COLUMNS",
        "Each block's columns, one for each component. Default: those named full_BLOCK.",
        values.by_block(values.items),
    ),
    Option("--held-out", "BLOCK=COLUMNS", "As --full. Default: those named cv_BLOCK.", values.by_block(values.items)),
    Option("--fold-column", "COLUMN", "The fold in which each sample was held out. Default: fold."),
)
_RULES = Group(
    "evaluation",
    *SCALING,
    Option(
        "--flip",
        "yes|no",
        "Negate a block in a fold where it opposes its full contributions, as MOVIE does. Default: yes.",
        values.yes_or_no,
    ),
)


def describe(parser: Parser) -> None:
    parser.add_argument("table", metavar="TABLE", help="A text table or an .xlsx workbook.")
    output = Group("output", OUT, OVERWRITE, NO_REPORT, TITLE)
    parser.add_groups([_COLUMNS, _RULES, output, table_reader_group(), GENERAL])


def run(args: Namespace, console: Console) -> None:
    from moss_ooc.blocks.sample_table import read_sample_table
    from moss_ooc.crossval.external import evaluate_contributions
    from moss_ooc.report.destination import TABLES

    path = values.file(args.table)
    output = open_output(args, console, [path], TABLES)
    table = read_sample_table(path, **table_reader_group().given(args))
    sides = [_columns(args.full, "--full", "full_", table), _columns(args.held_out, "--held-out", "cv_", table)]
    fold = args.fold_column or "fold"
    numeric = [name for side in sides for names in side.values() for name in names]
    if absent := [name for name in (*numeric, fold) if name not in table]:
        raise ValueError(f"{path} has no column {examples(absent)}. Its columns are {examples(table.columns, 12)}.")
    if words := [name for name in numeric if table[name].dtype.kind != "f"]:
        raise ValueError(f"{path}: column {examples(words)} holds text. Contributions are numbers.")
    full, held_out = ({block: table[names] for block, names in side.items()} for side in sides)
    cv = evaluate_contributions(full, held_out, table[fold], **_RULES.given(args))
    output.save({"cv.zarr": cv})
    write_files(output, None, cv, {}, title=args.title, with_page=not args.no_report)
    if not args.quiet:
        console.show(cv)
        say(output)


def _columns(given: object, flag: str, prefix: str, names: Iterable[str]) -> dict[str, list[str]]:
    found = given or {name.removeprefix(prefix): [name] for name in names if name.startswith(prefix)}
    if not (found and isinstance(found, dict)):
        raise UsageError(f"Name the columns {prefix}BLOCK, or give them by block, as in {flag} rna=a,cnv=b.")
    return found
