"""Is a fit real, or overfitted? Refit without each fold, preparation included,
and compare each block's contributions with those of the held-out samples.
Writes both saved results, CSV tables and an HTML report into --out."""

from __future__ import annotations

from argparse import Namespace
from typing import Any

from moss_ooc.cli import values
from moss_ooc.cli.analysis import SAMPLING, SCALING, analysis, analysis_groups
from moss_ooc.cli.console import Console, say
from moss_ooc.cli.methods import ARGUMENTS, check_takes
from moss_ooc.cli.parsing import Group, Option, Parser
from moss_ooc.cli.selecting import SIDES
from moss_ooc.cli.summaries import fit_text, table_text

USAGE = "--block NAME=PATH --block NAME=PATH --out FOLDER [options]"
EXAMPLES = """\
examples:
  moss-ooc cv --block rna=rna.csv --block cnv=cnv.csv --method pc_cca \\
      --pcs 20 --groups clinical.csv:family --out cv/
  moss-ooc cv --block rna=rna.csv --method lda --labels clinical.csv:subtype \\
      --compare "select-features 10 50 all" --out tuning/"""


def _folds(text: str) -> int | values.Table:
    return values.at_least(2)(text) if text.lstrip("-").isdecimal() else values.table(text)


def _candidates(text: str) -> tuple[Option, dict[str, Any]]:
    flag, *typed = text.split() or [""]
    for option in (*ARGUMENTS, *SIDES):
        if option.flag[2:] == flag.lstrip("-") and option.metavar and len(typed) > 1:
            return option, {word: option.parse(word) for word in typed}
    raise ValueError(f'{text!r} is not a method\'s option and two or more values, such as "pcs 5 10 20"')


_SCALING = Group(
    "",
    *SCALING,
    Option("--permute", None, "Shuffle each block first, to see what is found when the blocks share nothing."),
)
_OWN = Group(
    "cross-validation",
    Option("--folds", "N|FILE[:COLUMN]", "Their number, or each sample's fold. Default: 5.", _folds),
    *SAMPLING,
    *_SCALING,
    Option(
        "--compare",
        '"OPTION VALUES"',
        'Also score these values of a method\'s option on the same folds, as in "pcs 5 10 20". Repeat it for more.',
        _candidates,
        repeated=True,
    ),
)


def describe(parser: Parser) -> None:
    parser.add_groups(analysis_groups(_OWN))


def run(args: Namespace, console: Console) -> None:
    from moss_ooc.crossval.validate import cross_validate

    for option, _ in args.compare or ():
        check_takes(args.method or "pca", option.name, option.flag)
    with analysis(args, console, ["comparison"] if args.compare else []) as job:
        given = job.inputs.column("folds", job.data.sample_ids)
        folds = (args.folds or 5) if given is None else given
        if job.output is None:
            console.show(job.plan_text(folds=folds))
            return
        keywords: dict[str, Any] = {"folds": folds, **job.sampling, **_SCALING.given(args), **job.seed, **job.keywords}
        with job.resumable():
            cv = cross_validate(job.method, job.data, **keywords)
        assert cv.fit is not None
        job.output.save({"fit.zarr": cv.fit, "cv.zarr": cv})
        if not args.quiet:
            console.show(f"{fit_text(cv.fit)}\n{cv}")
        tables = {}
        if args.compare:
            from moss_ooc.crossval.comparison import compare_settings

            candidates = {option.name: list(typed.values()) for option, typed in args.compare}
            table = tables["comparison"] = compare_settings(job.method, job.data, candidates, **keywords)
            for option, typed in args.compare:
                words = list(typed)
                table[option.name] = [words[candidates[option.name].index(value)] for value in table[option.name]]
            if not args.quiet:
                say(table_text("Compared on the same folds:", table))
        # A shuffled fit belongs to no sample, so the data have nothing to show beside it.
        job.presentation.write(job.output, cv.fit, cv, None if args.permute else job.data, tables)
