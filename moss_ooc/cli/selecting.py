"""The options that make loadings sparse."""

from __future__ import annotations

from argparse import Namespace
from typing import Any

from moss_ooc.cli import values
from moss_ooc.cli.parsing import Group, Option, UsageError

_LONGEST_GRID = 100_000


def keep(text: str) -> Any:
    """What `Sparsity` takes as ``keep``."""
    return "auto" if text.lower() == "auto" else values.by_block(_by_component)(text)


def _by_component(text: str) -> Any:
    parts = [_counts(part.strip()) for part in text.split("/")]
    return dict(enumerate(parts, 1)) if len(parts) > 1 else parts[0]


def _counts(text: str) -> Any:
    if text in ("all", "auto"):
        return None if text == "all" else text
    if ":" not in text:
        return values.one_or_more(values.at_least(0))(text)
    ends = [values.count(part) for part in text.split(":")]
    if len(ends) != 3 or not 0 < len(grid := range(ends[0], ends[1] + 1, ends[2])) <= _LONGEST_GRID:
        raise ValueError(f"{text!r} is not a grid. Give FIRST:LAST:STEP, such as 10:100:10")
    return list(grid)


SIDES = (
    Option("--select-features", "KEEP", "Features that each component keeps. Default: all.", keep),
    Option("--select-samples", "KEEP", "pca: samples that each component keeps.", keep),
    Option("--select-responses", "KEEP", "pls, lrr: responses that each component keeps.", keep),
)
_SHAPES = (
    Option("--fdr", "SHARE", "False discovery rate of auto. Default: 0.05.", values.by_block(values.share)),
    Option(
        "--l1-ratio",
        "SHARE",
        "1 is the lasso (the default), 0 is ridge. A list is tuned.",
        values.by_block(values.one_or_more(values.share)),
    ),
    Option(
        "--exact",
        "yes|no",
        "no keeps all that the elastic net leaves above zero, as R MOSS does. Default: yes.",
        values.by_block(values.yes_or_no),
    ),
    Option(
        "--rule",
        "NAME",
        "How a grid's count is picked: conservative (the default) or liberal.",
        values.by_block(values.one_of("conservative", "liberal")),
    ),
)
SELECTION = Group(
    "selection (pca, pls, lrr, lda)",
    *SIDES,
    *_SHAPES,
    about="KEEP is auto, a count (40), a grid to tune (10,20,50 or 10:100:10), one for each component (40/20/all), "
    "or any but auto by block (rna=40,snp=10:50:10). The last four options apply to every side that they suit, "
    "or to the sides named, as in --l1-ratio features=0.5,samples=1.",
)
_NEEDS = {"fdr": "auto", "l1_ratio": "counts", "exact": "counts", "rule": "a grid"}


def selections(args: Namespace) -> dict[str, Any]:
    """The ``select_*`` keywords."""
    from moss_ooc.methods.sparsity import Sparsity

    given = SELECTION.given(args)
    kept = {side.name.removeprefix("select_"): given[side.name] for side in SIDES if side.name in given}
    shapes: dict[str, dict[str, Any]] = {side: {} for side in kept}
    for option in _SHAPES:
        if (value := given.get(option.name)) is None:
            continue
        suited = [side for side in kept if _suits(option.name, kept[side])]
        by_side = value if isinstance(value, dict) else dict.fromkeys(suited or ["features"], value)
        for side, own in by_side.items():
            if f"select_{side}" not in [known.name for known in SIDES]:
                raise UsageError(f"{option.flag} names {side!r}. Use features, samples or responses.")
            if side not in suited:
                raise UsageError(f"{option.flag} has no effect unless --select-{side} is {_NEEDS[option.name]}.")
            shapes[side][option.name] = own
    return {f"select_{side}": Sparsity(own, **shapes[side]) if shapes[side] else own for side, own in kept.items()}


def _suits(shape: str, kept: Any) -> bool:
    return _has_grid(kept) if shape == "rule" else (kept == "auto") == (shape == "fdr")


def _has_grid(kept: Any) -> bool:
    return any(map(_has_grid, kept.values())) if isinstance(kept, dict) else isinstance(kept, list)
