"""The report's few figures, as images inside the page."""

from __future__ import annotations

import warnings
from base64 import b64encode
from collections.abc import Callable
from functools import partial
from io import BytesIO
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.figure import Figure

from moss_ooc import plots
from moss_ooc.plots import style
from moss_ooc.report.findings import Findings, groups_in

# Text stays text, so that the browser's fonts cover every script. The salt makes the bytes repeatable.
_SETTINGS = {"svg.fonttype": "none", "svg.hashsalt": "moss_ooc"}
_MOST_VECTOR_POINTS = 500


def figures(found: Findings) -> dict[str, str]:
    """Data URLs by the figure's name."""
    fit, cv, drawn = found.fit, found.cv, {}
    if fit is not None and fit.score_matrix.any():
        colours = found.groups if found.groups is not None or found.labels.empty else found.labels.iloc[:, 0]
        size = (9.5, 5.8) if found.has_many_classes else (6.0, 4.2)
        drawn["scores"] = _image(partial(plots.scores, fit, colours), *size)
        if found.data is not None:
            groups = groups_in(found, found.data)
            leading = range(1, min(fit.n_components, 3) + 1)
            drawn["heatmap"] = _image(partial(plots.heatmap, fit, found.data, groups, leading), 9.5, 6.4)
        if found.embedding is not None:
            labels = colours if colours is not None and colours.name in found.labels else None
            drawn["embedding"] = _image(partial(plots.embedding, found.embedding, found.clusters, labels), *size)
    if fit is not None and fit.path is not None:
        drawn["path"] = _image(partial(plots.sparsity_path, fit), 6.0, 3.2)
    if cv is not None and len(cv.correlations):
        drawn["overfitting"] = _image(partial(plots.overfitting, cv), 5.2, 3.0)
        pair = cv.correlations.query("component == 1").sort_values("full", key=abs).iloc[-1]
        few = found.groups is not None and found.groups.nunique() <= len(style.PALETTE) and found.validates_fit
        blocks, labels = [pair["block_a"], pair["block_b"]], groups_in(found, cv) if few else None
        drawn["contributions"] = _image(partial(plots.contributions, cv, blocks=blocks, labels=labels), 5.6 + few, 3.0)
    return drawn


def _image(draw: Callable[..., Any], width: float, height: float) -> str:
    """Drawn without pyplot, so that no window opens and the user's settings play no part."""
    with matplotlib.style.context(["default", _SETTINGS]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font|Matplotlib currently does not support")
        figure = Figure((width, height), layout="constrained")
        draw(ax=figure.add_subplot())
        for ax in figure.axes:
            if sum(np.shape(points.get_offsets())[0] for points in ax.collections) > _MOST_VECTOR_POINTS:
                for points in ax.collections:
                    points.set_rasterized(True)
        figure.savefig(svg := BytesIO(), format="svg", dpi=170, metadata={"Date": None, "Creator": None})
    return f"data:image/svg+xml;base64,{b64encode(svg.getvalue()).decode()}"
