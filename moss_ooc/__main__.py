"""``python -m moss_ooc`` is the ``moss-ooc`` command."""

import sys

from moss_ooc.cli import main

if __name__ == "__main__":
    sys.exit(main())
