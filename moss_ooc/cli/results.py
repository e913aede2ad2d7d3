"""From results to the files of the output folder: clusters, gene sets, tables and the report."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import moss_ooc
from moss_ooc.cli import values
from moss_ooc.cli.console import Console, say
from moss_ooc.cli.exploring import DENSITY, MAP
from moss_ooc.cli.inputs import Inputs
from moss_ooc.cli.parsing import Option, UsageError, value_of
from moss_ooc.messages import require

if TYPE_CHECKING:
    import pandas as pd

    from moss_ooc.cli.output import Output
    from moss_ooc.crossval.result import CrossValidation
    from moss_ooc.methods.fit import Fit
    from moss_ooc.prepare.omics import Omics

OUT = Option("--out", "FOLDER", "Folder or URL for the results. It may hold other files, which stay as they are.")
OVERWRITE = Option("--overwrite", None, "Replace what moss-ooc wrote there before, and nothing else.")
NO_REPORT = Option("--no-report", None, "Write the saved result and the tables, but no HTML page.")
TITLE = Option("--title", "TEXT", "Heading of the report.")
LABELS = Option(
    "--labels",
    "FILE[:COLUMNS]",
    "Classes or measurements of the samples: tested against each component, and shown in the report. "
    "For lda, the one column of classes to separate.",
    values.table,
)


def open_output(
    args: Namespace, console: Console, inputs: Iterable[str], tables: Iterable[str], *, adding: bool = False
) -> Output:
    """The checked ``--out`` folder, for a report and tables of these names."""
    from moss_ooc.cli.output import REPORT, Output

    if args.out is None:
        raise UsageError("Say where the results go, as in --out run/.")
    return Output(
        args.out,
        console.command,
        [REPORT, *(f"{name}.csv" for name in tables)],
        overwrite=bool(args.overwrite),
        inputs=inputs,
        storage_options=args.storage_options,
        adding=adding,
    )


class Presentation:
    """What is shown of a result. All that it needs is checked and read first, so that no long job is wasted."""

    def __init__(self, args: Namespace, inputs: Inputs) -> None:
        self._args, self._inputs = args, inputs
        self._with_page = not getattr(args, "no_report", False)
        self._tables: dict[str, Any] = dict.fromkeys(("labels", "annotations", "genes"))
        if args.title and not self._with_page:
            raise UsageError("--title has no effect with --no-report. Leave one of them out.")
        if args.no_map and MAP.given(args):
            raise UsageError("--perplexity, --starts and --landmarks have no effect with --no-map.")
        if args.clusters == "hdbscan" and (args.radius or args.annotations):
            raise UsageError("hdbscan has no radius, so --radius and --annotations are for --clusters dbscan.")
        if args.clusters and not args.no_map:
            require("openTSNE", "tsne", "A t-SNE map")
        self._sets = args.gene_sets and moss_ooc.explore.read_gmt(args.gene_sets)

    @property
    def paths(self) -> list[str]:
        return [*self._inputs.paths, *filter(None, [self._args.gene_sets])]

    @property
    def table_names(self) -> list[str]:
        from moss_ooc.report.destination import TABLES

        return [*TABLES, *(["embedding"] if self._args.clusters else []), *(["enrichment"] if self._sets else [])]

    def prepare(self, sample_ids: Any, *, is_sparse: bool, n_components: int | None) -> None:
        from moss_ooc.explore.inputs import label_table

        args = self._args
        if self._sets and not is_sparse and not args.top:
            raise UsageError("A dense fit selects nothing to test. Give --gene-sets with --top or --select-features.")
        for flag in ("--cluster-components", "--set-components"):
            if n_components is not None and max(value_of(args, flag) or [0]) > n_components:
                raise UsageError(f"{flag} goes past the last component, which is {n_components}.")
        for name in ("labels", "annotations"):
            table = self._inputs.table(name, sample_ids)
            self._tables[name] = None if table is None else label_table(sample_ids, table)
        self._tables["genes"] = self._inputs.column("genes", None)

    def write(
        self,
        output: Output,
        fit: Fit | None,
        cv: CrossValidation | None,
        data: Omics | None,
        tables: Mapping[str, pd.DataFrame] | None = None,
        command: str | None = None,
    ) -> None:
        tables, clusters = dict(tables or {}), False
        if self._args.clusters and fit is not None:
            clusters = self._clusters(fit, tables)
        if self._sets and fit is not None:
            tables["enrichment"] = self._enrichment(fit)
        shown = {"data": data, "labels": self._tables["labels"], "clusters": clusters}
        write_files(
            output, fit, cv, tables, title=self._args.title, command=command, with_page=self._with_page, **shown
        )

    def _enrichment(self, fit: Fit) -> pd.DataFrame:
        args = self._args
        keywords = {"top": args.top, "genes": self._tables["genes"], "min_size": args.min_set_size}
        keywords |= {"blocks": args.set_blocks, "components": args.set_components}
        return moss_ooc.explore.enrichment(fit, self._sets, **_set(keywords))

    def _clusters(self, fit: Fit, tables: dict[str, pd.DataFrame]) -> Any:
        args, explore = self._args, moss_ooc.explore
        seed = _set({"rng": args.seed})
        keywords = DENSITY.given(args) | seed | {"method": args.clusters, "annotations": self._tables["annotations"]}
        if args.no_map:
            clusters = explore.cluster(fit, args.cluster_components, **keywords)
        else:
            embedding = explore.embed(fit, args.cluster_components, **MAP.given(args), **seed)
            tables["embedding"] = embedding.coordinates.reset_index()
            clusters = explore.cluster(embedding, **keywords)
        if not args.quiet:
            say(clusters)
        return clusters


def write_files(
    output: Output,
    fit: Fit | None,
    cv: CrossValidation | None,
    tables: Mapping[str, pd.DataFrame],
    *,
    title: str | None = None,
    command: str | None = None,
    with_page: bool = True,
    data: Omics | None = None,
    labels: Any = None,
    clusters: Any = False,
) -> None:
    """Write the report's tables, these further ones, and the page."""
    from moss_ooc.report.tables import write_csv

    with output.files() as folder:
        if with_page:
            from moss_ooc.report.writing import write_report

            shown = {"data": data, "labels": labels, "clusters": clusters}
            write_report(folder, fit, cv, title=title, command=command or output.command, **shown)
        else:
            from moss_ooc.report.findings import gather, result_tables

            found = result_tables(gather(fit, cv, data, labels, clusters))
            tables = {name: table for name, (_, table) in found.items()} | dict(tables)
        for name, table in tables.items():
            write_csv(table, folder / f"{name}.csv")


def _set(keywords: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in keywords.items() if value is not None}
