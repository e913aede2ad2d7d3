"""Which number types blocks hold, and casts that never lose a value in silence."""

from __future__ import annotations

import numpy as np

from moss_ooc.blocks.block import Block


class BadValue(ValueError):
    """Arguments: a cell's feature and sample positions, and what is wrong there."""

    def __str__(self) -> str:
        feature, sample, problem = self.args
        return f"Feature number {feature + 1:,} in sample number {sample + 1:,} {problem}."

    def labelled(self, block: Block) -> ValueError:
        feature, sample, problem = self.args
        where = f"feature {block.feature_labels[feature]!r} in sample {block.sample_labels[sample]!r}"
        return ValueError(f"{block.origin}: {where} {problem}.")


def working_dtype(dtype: np.typing.DTypeLike, origin: str) -> np.dtype:
    """The narrowest native integer or float type that the kernels take and that holds every value of `dtype`."""
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return np.dtype(np.uint8)
    if dtype.kind not in "iuf" or dtype.itemsize > 8:
        raise ValueError(
            f"{origin} holds values of type {dtype}, but a block holds real numbers of at most 64 bits. "
            "Convert it to float64, with NaN for missing values."
        )
    return np.result_type(dtype, np.float32) if dtype.kind == "f" else dtype.newbyteorder("=")


def refuse(bad: np.ndarray, values: np.ndarray, corner: tuple[int, int], problem: str) -> None:
    """Raise for the first bad cell, if any. Its value fills the braces in `problem`."""
    if bad.any():
        row, column = np.unravel_index(bad.argmax(), bad.shape)
        raise BadValue(corner[0] + int(row), corner[1] + int(column), problem.format(values[row, column]))


def checked_cast(values: np.ndarray, dtype: np.dtype, corner: tuple[int, int]) -> np.ndarray:
    """`values` (features, samples), whose first cell lies at `corner` of the block, as finite numbers of `dtype`.

    A float may be rounded to a shorter float. Every other change of value raises `BadValue`.
    """
    if values.dtype.kind == "f":
        refuse(
            np.isinf(values),
            values,
            corner,
            "is infinite ({}). This often comes from the log of zero: add a pseudocount, or mark such cells as missing",
        )
    if values.dtype == dtype:
        return values
    with np.errstate(all="ignore"):
        cast = values.astype(dtype)
        if values.dtype.kind == dtype.kind == "f":
            lost = np.isinf(cast) | ((np.abs(cast) < np.finfo(dtype).tiny) & (cast != values))
        else:
            lost = (cast != values) | (cast.astype(values.dtype) != values)
    refuse(lost, values, corner, f"is {{}}, which {dtype} cannot hold. Choose a wider dtype, or leave dtype out")
    return cast
