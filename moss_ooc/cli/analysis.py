"""The steps that ``fit`` and ``cv`` share: check everything, read the inputs, and only then start the long work."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import moss_ooc
from moss_ooc.cli import values
from moss_ooc.cli.console import Console, say
from moss_ooc.cli.exploring import CLUSTERING, ENRICHMENT
from moss_ooc.cli.inputs import BLOCKS, PREPARATION, Inputs
from moss_ooc.cli.methods import METHOD, chosen_method, parameters
from moss_ooc.cli.parsing import Group, Option
from moss_ooc.cli.reading import named_reader_group
from moss_ooc.cli.resources import CLUSTER, GENERAL, LIMITS, LONG_JOBS, resources
from moss_ooc.cli.results import LABELS, NO_REPORT, OUT, OVERWRITE, TITLE, Presentation, open_output
from moss_ooc.cli.selecting import SELECTION

if TYPE_CHECKING:
    from moss_ooc.cli.output import Output
    from moss_ooc.prepare.omics import Omics

# `cv` has no --bootstrap, so there they need nothing.
SAMPLING = (
    Option(
        "--stratify",
        "FILE[:COLUMN]",
        "Classes or a measurement to keep in proportion. Default: lda's labels.",
        values.table,
        needs=("--bootstrap",),
    ),
    Option(
        "--groups",
        "FILE[:COLUMN]",
        "Samples with one value, such as relatives, stay together.",
        values.table,
        needs=("--bootstrap",),
    ),
)
SCALING = (
    Option("--scaling", "NAME", "Divide contributions by their sd (the default) or mad.", values.one_of("sd", "mad")),
    Option("--pooled", None, "Scale once, not within each fold."),
)


def analysis_groups(own: Group) -> list[Group]:
    return [
        Group(BLOCKS.title, *BLOCKS, LABELS),
        Group("output", OUT, OVERWRITE, NO_REPORT, TITLE),
        *(METHOD, SELECTION, own, PREPARATION, CLUSTERING, ENRICHMENT, named_reader_group()),
        *(LIMITS, CLUSTER, LONG_JOBS, GENERAL),
    ]


@dataclass(frozen=True)
class Analysis:
    """``method(data, **keywords)`` is the fit. `sampling` and `seed` are keywords for whatever draws samples."""

    args: Namespace
    method: Callable[..., Any]
    data: Omics
    keywords: dict[str, Any]
    sampling: dict[str, Any]
    seed: dict[str, Any]
    inputs: Inputs
    presentation: Presentation
    output: Output | None

    def resumable(self) -> AbstractContextManager[None]:
        """For the one long job: the short ones around it have no business in its checkpoint."""
        return moss_ooc.options(checkpoint=self.args.checkpoint)

    def plan_text(self, **keywords: Any) -> str:
        from moss_ooc.methods.planning import plan

        return f"{self.data}\n{plan(self.method, self.data, **self.keywords, **keywords)}"


@contextmanager
def analysis(args: Namespace, console: Console, tables: Iterable[str] = ()) -> Iterator[Analysis]:
    """`tables` name those that the command writes beside the report's."""
    method, keywords = chosen_method(args)
    inputs = Inputs(args, console)
    inputs.check_block_names()
    presentation, output = Presentation(args, inputs), None
    if args.out or not args.dry_run:
        output = open_output(args, console, presentation.paths, [*presentation.table_names, *tables])
    with resources(args):
        data = inputs.omics()
        if "labels" in parameters(method.__name__):
            keywords["labels"] = inputs.column("labels", data.sample_ids)
        is_sparse = method.__name__ == "sparse_mcca" or bool({"select_features", "select_responses"} & set(keywords))
        presentation.prepare(data.sample_ids, is_sparse=is_sparse, n_components=args.components)
        sampling = {option.name: inputs.column(option.name, data.sample_ids) for option in SAMPLING}
        seed = {} if args.seed is None else {"rng": args.seed}
        yield Analysis(
            args, method, data, keywords, sampling, seed, inputs, presentation, None if args.dry_run else output
        )
    if not (args.quiet or args.dry_run):
        say(output)
