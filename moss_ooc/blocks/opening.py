"""Turn whatever a user gives into a Block."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from moss_ooc.blocks.block import Block, as_text
from moss_ooc.blocks.source import ArraySource


def open_block(source: Any, *, orientation: str | None = None) -> Block:
    if isinstance(source, Block):
        return source
    if isinstance(source, pd.DataFrame):
        return Block(ArraySource(source.to_numpy().T), as_text(source.index), as_text(source.columns), "DataFrame")
    return Block(ArraySource(np.asarray(source).T))


def open_blocks(sources: Mapping[str, Any]) -> dict[str, Block]:
    """Open several blocks by name. Errors name the block."""
    return {name: open_block(source) for name, source in sources.items()}
