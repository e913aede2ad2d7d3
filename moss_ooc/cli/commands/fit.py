"""Fit components to blocks that share samples. Writes the saved fit, CSV tables
and an HTML report into --out, and prints what was found."""

from __future__ import annotations

from argparse import Namespace

from moss_ooc.cli import values
from moss_ooc.cli.analysis import SAMPLING, analysis, analysis_groups
from moss_ooc.cli.console import Console, say
from moss_ooc.cli.parsing import Group, Option, Parser
from moss_ooc.cli.summaries import fit_text

USAGE = "--block NAME=PATH [--block ...] --out FOLDER [options]"
EXAMPLES = """\
examples:
  moss-ooc fit --block rna=rna.csv --block snp=cohort.bed --components 5 \\
      --select-features auto --out run/
  moss-ooc fit --block rna=counts.tsv --transform log_cpm --method lda \\
      --labels clinical.csv:subtype --covariates clinical.csv:age,sex --out lda/
  moss-ooc fit --block rna=rna.zarr --block protein=protein.csv --method pls \\
      --response protein --select-features 10:200:10 --memory 4GB --out pls/"""
_NEEDS = ("--bootstrap",)
_DRAWS = Group(
    "",
    Option(
        "--bootstrap",
        "DRAWS",
        "Refit to this many draws, for selection frequencies and intervals.",
        values.at_least(2),
        "draws",
    ),
    Option("--level", "SHARE", "Coverage of the intervals. Default: 0.95.", values.share, needs=_NEEDS),
    Option(
        "--replace",
        "yes|no",
        "no draws half of the samples. Default: no under auto or with more features than samples.",
        values.yes_or_no,
        needs=_NEEDS,
    ),
)


def describe(parser: Parser) -> None:
    parser.add_groups(analysis_groups(Group("bootstrap", *_DRAWS, *SAMPLING)))


def run(args: Namespace, console: Console) -> None:
    with analysis(args, console, ["bootstrap"] if args.bootstrap else []) as job:
        if job.output is None:
            console.show(job.plan_text())
            if args.bootstrap:
                say(f"This is the plan of one fit. The {args.bootstrap:,} draws of the bootstrap come on top.")
            return
        draws = None
        with job.resumable():
            if args.bootstrap:
                from moss_ooc.crossval.resampling import bootstrap

                draws = bootstrap(
                    job.method, job.data, **_DRAWS.given(args), **job.sampling, **job.seed, **job.keywords
                )
            fit = job.method(job.data, **job.keywords, **job.seed) if draws is None else draws.fit
        job.output.save({"fit.zarr": fit})
        if not args.quiet:
            console.show(fit_text(fit) + ("" if draws is None else f"\n{draws}"))
        job.presentation.write(job.output, fit, None, job.data, {"bootstrap": draws.table()} if draws else {})
