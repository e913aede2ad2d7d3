"""What was found, in a few lines for a terminal."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd

    from moss_ooc.methods.fit import Fit

_FEATURES, _COMPONENTS = 5, 10


def fit_text(fit: Fit) -> str:
    """The fit's own summary, and the features with the largest loadings."""
    import numpy as np

    lines = [repr(fit)]
    for index in range(min(fit.n_components, _COMPONENTS)):
        largest = []
        for name, vectors in fit.vectors.items():
            sizes = np.abs(vectors[:, index])
            rows = np.argpartition(-sizes, min(_FEATURES, len(sizes) - 1))[:_FEATURES]
            features = fit.models[name].feature_labels[rows]
            largest += [(-size, name, feature) for size, feature in zip(sizes[rows], features, strict=True) if size]
        named = [f"{feature} ({name})" if len(fit.blocks) > 1 else feature for _, name, feature in sorted(largest)]
        lines.append(f"Component {index + 1}: {'led by ' + ', '.join(named[:_FEATURES]) if named else 'no features'}")
    return "\n".join(lines)


def table_text(heading: str, table: pd.DataFrame) -> str:
    body = table.to_string(index=False, float_format="{:.3f}".format, max_rows=40)
    return "\n  ".join([heading, *body.splitlines()])
