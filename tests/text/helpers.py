from contextlib import contextmanager

import pytest

from moss_ooc.blocks.text import cells, rows, spool

READERS = ("python", "compiled")


@contextmanager
def use_reader(name):
    """Under "compiled", a small file goes the way of a large one: many pieces, the kernel and a scratch file."""
    with pytest.MonkeyPatch.context() as patch:
        if name == "compiled":
            patch.setattr(rows, "COMPILED_FROM_BYTES", 0)
            patch.setattr(rows, "PIECE_BYTES", 64)
            patch.setattr(cells, "_PART_CELLS", 2)
            patch.setattr(cells, "_PART_CHARACTERS", 3)
            patch.setattr(spool, "MAX_RESIDENT_BYTES", 0)
        yield


def values_of(block):
    """Samples x features."""
    return block.source.read(slice(0, block.shape[1]), slice(0, block.shape[0])).T
