"""The ``moss-ooc`` command. Numerical libraries load only once a command runs, so that ``--help`` is quick."""

from moss_ooc.cli.program import main

__all__ = ["main"]
