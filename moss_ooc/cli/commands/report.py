"""Write the HTML report and the CSV tables of saved results, without fitting again.
With the blocks that were fitted, it also shows a heatmap and signatures."""

from __future__ import annotations

from argparse import Namespace

from moss_ooc.cli.console import Console, say
from moss_ooc.cli.exploring import CLUSTERING, ENRICHMENT
from moss_ooc.cli.inputs import BLOCKS, Inputs
from moss_ooc.cli.methods import SEED
from moss_ooc.cli.parsing import Group, Parser, UsageError
from moss_ooc.cli.reading import named_reader_group
from moss_ooc.cli.resources import GENERAL, LIMITS, resources
from moss_ooc.cli.results import LABELS, OUT, OVERWRITE, TITLE, Presentation, open_output
from moss_ooc.messages import examples

USAGE = "RESULT [RESULT] [--out FOLDER] [options]"
EXAMPLES = """\
examples:
  moss-ooc report run/ --labels clinical.csv --clusters dbscan --overwrite
  moss-ooc report fit.zarr cv.zarr --block rna=rna.zarr --out report/"""


def describe(parser: Parser) -> None:
    about = "The --out folder of fit or cv, which is then the default --out; or a saved fit or cross-validation."
    parser.add_argument("paths", nargs="+", metavar="RESULT", help=about)
    output, data = Group("output", OUT, OVERWRITE, TITLE), Group(BLOCKS.title, LABELS, *BLOCKS)
    clusters = Group(CLUSTERING.title, *CLUSTERING, SEED)
    parser.add_groups([output, data, clusters, ENRICHMENT, named_reader_group(), LIMITS, GENERAL])


def run(args: Namespace, console: Console) -> None:
    from moss_ooc.blocks.location import Location
    from moss_ooc.cli.output import inside, lies_in
    from moss_ooc.cli.saved import load_saved
    from moss_ooc.explore.features import block_names, selects_features

    if (args.covariates or args.join) and not args.block:
        raise UsageError("--covariates and --join have no effect without --block. Add the blocks, or leave them out.")
    inputs = Inputs(args, console)
    presentation, saved = Presentation(args, inputs), load_saved(args.paths, args.storage_options)
    if args.out is None and args.paths[0] not in saved.stores:
        args.out = args.paths[0]
    beside = bool(args.out) and any(lies_in(Location(store), Location(inside(args.out, ""))) for store in saved.stores)
    output = open_output(args, console, [*presentation.paths, *saved.stores], presentation.table_names, adding=beside)
    fit = saved.fit
    with resources(args):
        data = None
        if fit is not None:
            if args.block and (absent := [name for name in block_names(fit, None) if name not in inputs.blocks]):
                raise UsageError(f"The fit also has the block {examples(absent, 12)}. Give every block, or none.")
            data = inputs.omics_like(fit) if args.block else None
            presentation.prepare(fit.sample_ids, is_sparse=selects_features(fit), n_components=fit.n_components)
        elif args.block or args.labels or args.clusters or args.gene_sets:
            raise UsageError("This cross-validation holds no fit, so blocks, labels, clusters and sets do not apply.")
        presentation.write(output, fit, saved.cv, data, command=saved.command)
    if not args.quiet:
        say(output)
