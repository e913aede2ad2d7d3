"""Read every chunk of block stores or saved results, and check it against its checksum."""

from __future__ import annotations

from argparse import Namespace

from moss_ooc.cli.console import Console, say
from moss_ooc.cli.parsing import Parser
from moss_ooc.cli.resources import CLUSTER, GENERAL, LIMITS, resources

USAGE = "STORE [STORE ...] [options]"
EXAMPLES = """\
example:
  moss-ooc verify rna.zarr run/"""


def describe(parser: Parser) -> None:
    parser.add_argument("paths", nargs="+", metavar="STORE", help="A store, or the --out folder of a run.")
    parser.add_groups([LIMITS, CLUSTER, GENERAL])


def run(args: Namespace, console: Console) -> None:
    from moss_ooc.cli.saved import result_stores
    from moss_ooc.prepare.verification import verify

    failures = []
    with resources(args):
        for path in args.paths:
            try:
                for store in result_stores(path, args.storage_options) or [path]:
                    verified = verify(store, storage_options=args.storage_options)
                    if not args.quiet:
                        say(verified)
            except (OSError, ValueError) as error:
                failures.append(error)
    for failure in failures[:-1]:
        console.tell("error", failure)
    if failures:
        raise failures[-1]
