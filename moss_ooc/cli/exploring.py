"""The options that ask for clusters and gene sets beside a fit."""

from __future__ import annotations

from moss_ooc.cli import values
from moss_ooc.cli.parsing import Group, Option

_CLUSTERS = ("--clusters",)
MAP = Group(
    "",
    Option("--perplexity", "X", "Of the t-SNE map. Default: 30.", values.positive, needs=_CLUSTERS),
    Option("--starts", "N", "Of t-SNE; the best is kept. Default: 4.", values.count, needs=_CLUSTERS),
    Option("--landmarks", "N", "Samples that t-SNE itself arranges. Default: 3000.", values.count, needs=_CLUSTERS),
)
DENSITY = Group(
    "",
    Option(
        "--radius",
        "X",
        "dbscan: one, or a list to choose from. Default: tuned.",
        values.one_or_more(values.positive),
        needs=_CLUSTERS,
    ),
    Option("--min-samples", "N", "Neighbours that make a sample core.", values.count, needs=_CLUSTERS),
    Option(
        "--min-cluster-size", "N", "Smaller clusters are left unassigned.", values.count, "min_size", needs=_CLUSTERS
    ),
    Option(
        "--max-unassigned",
        "SHARE",
        "Most samples that a tuned radius may leave out. Default: 0.1.",
        values.share,
        needs=_CLUSTERS,
    ),
)
CLUSTERING = Group(
    "clusters",
    Option(
        "--clusters",
        "NAME",
        "Find groups of samples on a t-SNE map, by dbscan or hdbscan.",
        values.one_of("dbscan", "hdbscan"),
    ),
    Option(
        "--cluster-components",
        "LIST",
        "Components to use. Default: all.",
        values.listed(values.count),
        "components",
        needs=_CLUSTERS,
    ),
    Option("--no-map", None, "Cluster the scores themselves, without t-SNE.", needs=_CLUSTERS),
    Option(
        "--annotations",
        "FILE[:COLUMNS]",
        "Tune the radius by the homogeneity of these classes.",
        values.table,
        needs=_CLUSTERS,
    ),
    *MAP,
    *DENSITY,
)
_SETS = ("--gene-sets",)
ENRICHMENT = Group(
    "enrichment",
    Option("--gene-sets", "GMT", "Test the selected features for enrichment in these sets.", values.file),
    Option(
        "--genes",
        "FILE[:COLUMN]",
        "A table of the gene of each feature, for probes or variants.",
        values.table,
        needs=_SETS,
    ),
    Option(
        "--top",
        "N",
        "Test the largest loadings of each block and component. Needed if the fit is dense.",
        values.count,
        needs=_SETS,
    ),
    Option("--set-blocks", "LIST", "Blocks to test. Default: all.", values.items, "blocks", needs=_SETS),
    Option("--set-components", "LIST", "Components to test. Default: all.", values.listed(values.count), needs=_SETS),
    Option("--min-set-size", "N", "Fewest measured members of a tested set. Default: 5.", values.count, needs=_SETS),
)
