"""Copy any input into a checksummed Zarr store that is laid out for fast passes.
The store appears only once it is complete."""

from __future__ import annotations

from argparse import Namespace

from moss_ooc.cli import values
from moss_ooc.cli.console import Console
from moss_ooc.cli.parsing import Group, Option, Parser, UsageError
from moss_ooc.cli.reading import reader_group
from moss_ooc.cli.resources import CLUSTER, GENERAL, LIMITS, resources

USAGE = "INPUT [INPUT ...] STORE [options]"
EXAMPLES = """\
examples:
  moss-ooc ingest rna.tsv.gz rna.zarr --orientation features_in_rows
  moss-ooc ingest "chr*.bed" s3://bucket/snp.zarr"""


def _pair(text: str) -> tuple[int, ...]:
    if len(sizes := values.listed(values.count)(text)) != 2:
        raise ValueError(f"{text!r} is not two sizes, such as 100,5000")
    return tuple(sizes)


_DTYPE = Option("--dtype", "TYPE", "Type to store, such as float32. Default: the input's own.")
_OUT = Option("--out", "STORE", "The store, in place of the last argument.")
_STORE = (
    Option("--chunks", "FEATURES,SAMPLES", "Shape of a chunk. Default: 2 to 4 MB.", _pair),
    Option("--overwrite", None, "Replace a block store that is there. Nothing else is ever replaced."),
)


def describe(parser: Parser) -> None:
    parser.add_argument("paths", nargs="+", metavar="INPUT ... STORE", help="Files of one block; then a folder or URL.")
    parser.add_groups([Group("the store", _OUT, *_STORE), reader_group(_DTYPE), LIMITS, CLUSTER, GENERAL])


def run(args: Namespace, console: Console) -> None:
    from moss_ooc.blocks.files import expand
    from moss_ooc.blocks.location import Location
    from moss_ooc.cli.output import lies_in
    from moss_ooc.prepare.ingest import ingest

    paths: list[str] = [*args.paths, args.out] if args.out else args.paths
    *sources, store = paths
    if not sources:
        raise UsageError("Name the store after the input, as in: moss-ooc ingest rna.csv rna.zarr.")
    target = Location(store)
    for source in (Location(path) for given in sources for path in expand(given)):
        if lies_in(target, source):
            raise ValueError(
                f"{target} is the input {source} or lies in it, and an input is never changed. Choose another path."
            )
    keywords = Group("", *_STORE, *reader_group(_DTYPE)).given(args)
    with resources(args):
        block = ingest(sources, store, storage_options=args.storage_options, **keywords)
    if not args.quiet:
        console.show(block.describe())
