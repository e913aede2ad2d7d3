"""Simulate a study into Zarr stores, fit it with sparsity that chooses itself,
cross-validate, compare what was found with the truth, and write the report."""

from __future__ import annotations

import os
import shlex
from argparse import Namespace
from itertools import count

import moss_ooc
from moss_ooc.cli import values
from moss_ooc.cli.console import PROGRAM, Console, say
from moss_ooc.cli.methods import SEED
from moss_ooc.cli.parsing import Group, Option, Parser
from moss_ooc.cli.resources import CLUSTER, GENERAL, LIMITS, resources
from moss_ooc.cli.results import NO_REPORT, OVERWRITE, open_output, write_files
from moss_ooc.cli.summaries import fit_text, table_text
from moss_ooc.messages import size_text

USAGE = "[options]"
EXAMPLES = """\
examples:
  moss-ooc demo
  moss-ooc demo --samples 10000 --features 200000 --memory 1GB"""
_FOLDER = "moss-ooc-demo"
# Each block's share of the features, and its kind.
_BLOCKS = {"rna": (0.3, "float32"), "methylation": (0.3, "float32"), "snp": (0.4, "genotypes")}
_STRENGTHS = (5.0, 4.0, 3.0)
_STUDY = Group(
    "the study",
    Option("--samples", "N", "Default: 500.", values.at_least(50)),
    Option("--features", "N", "In all three blocks together. Default: 10000.", values.at_least(300)),
    SEED,
)
_OUT = Option("--out", "FOLDER", f"Default: {_FOLDER}, or the next name that is free.")


def describe(parser: Parser) -> None:
    parser.add_groups([_STUDY, Group("output", _OUT, OVERWRITE, NO_REPORT), LIMITS, CLUSTER, GENERAL])


def run(args: Namespace, console: Console) -> None:
    from moss_ooc.cli.output import inside
    from moss_ooc.report.destination import TABLES

    tell = (lambda _: None) if args.quiet else say
    n, p = args.samples or 500, args.features or 10_000
    names = (_FOLDER + (f"-{number}" if number > 1 else "") for number in count(1))
    args.out = args.out or next(name for name in names if args.overwrite or not os.path.lexists(name))
    output = open_output(args, console, [], [*TABLES, "covariates", "truth", "recovery"])
    with resources(args):
        study = moss_ooc.simulate(
            None,
            n,
            {name: round(share * p) for name, (share, _) in _BLOCKS.items()},
            kinds={name: kind for name, (_, kind) in _BLOCKS.items()},
            strengths=_STRENGTHS,
            n_active=min(120, p // 10),
            missing=0.02,
            covariates=True,
            seed=args.seed or 0,
        )
        paths = {name: inside(args.out, f"{name}.zarr") for name in _BLOCKS}
        access = {"overwrite": bool(args.overwrite), "storage_options": args.storage_options}
        blocks = {name: moss_ooc.ingest(study.blocks[name], path, **access) for name, path in paths.items()}
        size = size_text(sum(block.source.nbytes for block in blocks.values()))
        tell(
            f"Simulated {n:,} samples and {p:,} features ({size}), with {len(_STRENGTHS)} sparse factors, "
            "2% missing values, and effects of age, sex and site.\n"
        )
        data = moss_ooc.Omics(blocks, covariates=study.covariates)
        cv = moss_ooc.cross_validate(moss_ooc.pca, data, n_components=len(_STRENGTHS), select_features="auto")
        output.save({"fit.zarr": cv.fit, "cv.zarr": cv})
        recovery = study.recovery(cv.fit).reset_index()
        tell(f"{fit_text(cv.fit)}\n\n{cv}\n\n{table_text('Against the truth:', recovery)}\n")
        tables = {"covariates": study.covariates.reset_index(), "truth": study.truth, "recovery": recovery}
        write_files(output, cv.fit, cv, tables, title="A simulated study", with_page=not args.no_report, data=data)
    tell(output)
    again = [word for name, path in paths.items() for word in ("--block", f"{name}={path}")]
    again += ["--covariates", inside(args.out, "covariates.csv"), "--components", "3", "--select-features", "auto"]
    tell(
        console.scrubbed(
            f"The same fit, as you would run it on your own files:\n  {PROGRAM} fit {shlex.join(again)} --out run/"
        )
    )
