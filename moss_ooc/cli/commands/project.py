"""Apply a saved fit to a new cohort, under the training means, scales and covariate
effects. Features are matched by ID, and a block may be absent. Writes scores,
each block's part of them, coverage and, for pls, lrr and lda, predictions."""

from __future__ import annotations

from argparse import Namespace
from typing import TYPE_CHECKING

from moss_ooc.cli.console import Console, say
from moss_ooc.cli.inputs import BLOCKS, Inputs
from moss_ooc.cli.parsing import Group, Parser, UsageError
from moss_ooc.cli.reading import named_reader_group
from moss_ooc.cli.resources import CLUSTER, GENERAL, LIMITS, resources
from moss_ooc.cli.results import OUT, OVERWRITE, open_output
from moss_ooc.cli.summaries import table_text
from moss_ooc.messages import counted, examples

if TYPE_CHECKING:
    import pandas as pd

    from moss_ooc.methods.fit import Fit
    from moss_ooc.prepare.omics import Omics

USAGE = "FIT --block NAME=PATH [--block ...] --out FOLDER [options]"
EXAMPLES = """\
example:
  moss-ooc project run/ --block rna=new_rna.csv --block snp=new.bed --out new/"""
_TABLES = ("scores", "block_scores", "coverage", "predictions")


def describe(parser: Parser) -> None:
    parser.add_argument("fit", metavar="FIT", help="The --out folder of fit or cv, or a saved fit.")
    parser.add_groups([BLOCKS, Group("output", OUT, OVERWRITE), named_reader_group(), LIMITS, CLUSTER, GENERAL])


def run(args: Namespace, console: Console) -> None:
    from moss_ooc.cli.saved import load_saved
    from moss_ooc.report.tables import write_csv

    inputs, saved = Inputs(args, console), load_saved([args.fit], args.storage_options, fit_only=True)
    if (fit := saved.fit) is None:
        raise ValueError(f"{args.fit} holds contributions that were computed elsewhere, and no fit to apply.")
    if unknown := [name for name in inputs.blocks if name not in fit.blocks]:
        raise UsageError(
            f"The fit has no block {examples(unknown)}. Name the blocks as it does: {examples(fit.blocks, 12)}."
        )
    output = open_output(args, console, [*inputs.paths, *saved.stores], _TABLES)
    with resources(args):
        tables = _tables(fit, inputs.omics_like(fit))
        with output.files() as folder:
            for name, table in tables.items():
                write_csv(table, folder / f"{name}.csv")
    if args.quiet:
        return
    say(f"Projected {counted(len(tables['scores']), 'sample')} onto {counted(fit.n_components, 'component')}.")
    say(table_text("Shares of the fit's features and squared loadings that were found:", tables["coverage"]))
    if "classes" in fit.details:
        say(table_text("Predicted:", tables["predictions"].iloc[:, 1].value_counts().reset_index(name="samples")))
    say(output)


def _tables(fit: Fit, data: Omics) -> dict[str, pd.DataFrame]:
    import pandas as pd

    from moss_ooc.methods.projection import project

    projected = project(fit, data).informed()
    samples = pd.Index(projected.sample_ids.astype(object), name="sample")
    numbers = [f"component_{number + 1}" for number in range(fit.n_components)]
    parts = {
        name: pd.DataFrame(part, samples, numbers) for name, part in zip(projected.blocks, projected.parts, strict=True)
    }
    tables = {
        "scores": pd.DataFrame(projected.scores, samples, numbers),
        "block_scores": pd.concat(parts, names=["block"]),
        "coverage": pd.DataFrame(projected.coverage).T.rename_axis("block"),
    }
    if fit.response is not None or "classes" in fit.details:
        predicted = fit.predict(data)
        tables["predictions"] = (
            predicted if isinstance(predicted, pd.DataFrame) else pd.DataFrame(predicted.to_pandas())
        )
    return {name: table.reset_index(allow_duplicates=True) for name, table in tables.items()}
