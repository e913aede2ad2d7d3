"""Put a report together."""

from __future__ import annotations

import os
import re
import shlex
from base64 import b64encode
from collections.abc import Sequence
from hashlib import sha256
from pathlib import Path
from typing import Any
from urllib.parse import quote

import pandas as pd

from moss_ooc.blocks.location import redact
from moss_ooc.crossval.result import CrossValidation
from moss_ooc.explore import inputs
from moss_ooc.explore.features import block_names, selects_features
from moss_ooc.methods.fit import Fit, load
from moss_ooc.report import provenance, summary
from moss_ooc.report.cards import cards
from moss_ooc.report.destination import check_destination
from moss_ooc.report.figures import figures
from moss_ooc.report.findings import Findings, gather, method_tables, result_tables
from moss_ooc.report.rendering import render
from moss_ooc.report.summary import Table
from moss_ooc.version import __version__

_MOST_CROSSED = 12
_URL = re.compile(r"""[a-zA-Z][\w+.-]*://[^\s'"]+""")


def write_report(
    path: str | os.PathLike[str],
    fit: Fit | str | os.PathLike[str] | None = None,
    cv: CrossValidation | str | os.PathLike[str] | None = None,
    *,
    data: Any = None,
    labels: Any = None,
    clusters: Any = False,
    title: str | None = None,
    command: str | Sequence[str] | None = None,
    overwrite: bool = False,
) -> Path:
    """Write one self-contained HTML page about a fit, a cross-validation or both, with CSV tables beside it.

    Parameters
    ----------
    path
        A folder, which gets ``report.html``, ``scores.csv`` and so on; or ``name.html``, with ``name_scores.csv``.
    fit, cv
        Results, or the paths that they were saved to. Without ``fit``, that of ``cv`` is shown.
    data
        The `Omics` that were fitted, for a heatmap and signatures. Only the features shown are read.
    labels
        Classes or measurements: a path, Series or DataFrame (by sample ID), or a sequence. Every column is tested.
        The first column of classes colours the figures.
    clusters
        True makes a t-SNE map and clusters it, which takes most of the time. Or give `Clusters`;
        those of a map bring it along.
    title, command
        The page's heading, and the command line to show under how to repeat the run.
    overwrite
        Replace the page and the tables of an earlier report. Other files are never touched.

    Returns
    -------
    Path
        The page.
    """
    check_destination(path, overwrite)
    found = gather(*_results(fit, cv), data, labels, clusters)
    tables = result_tables(found)
    parts = _fit_parts(found) | _cv_parts(found.cv) | {"figures": figures(found)}
    # Again, because the work above leaves time for files to appear.
    destination = check_destination(path, overwrite)
    names = {name: destination.table(name).name for name in tables}
    style = render("report.css")
    html = render(
        "report.html",
        found=found,
        title=title or (summary.method_title(found.fit) if found.fit else "Cross-validation"),
        command=_shown(command),
        files=[(names[name], quote(names[name]), about, len(table)) for name, (about, table) in tables.items()],
        table_names=" ".join(tables),
        style=style,
        style_hash=b64encode(sha256(style.encode()).digest()).decode(),
        version=__version__,
        **parts,
    )
    destination.publish(html, {name: table for name, (_, table) in tables.items()})
    return destination.page


def _results(fit: Any, cv: Any) -> tuple[Fit | None, CrossValidation | None]:
    fit = load(fit) if isinstance(fit, str | os.PathLike) else fit
    cv = CrossValidation.load(cv) if isinstance(cv, str | os.PathLike) else cv
    given = [each for each in (fit, cv) if each is not None]
    fits = [each for each in given if isinstance(each, Fit)]
    validations = [each for each in given if isinstance(each, CrossValidation)]
    if not given or len(fits) > 1 or len(validations) > 1 or len(fits) + len(validations) < len(given):
        raise ValueError("A report needs a fit, a cross-validation, or one of each. Give fit= or cv=.")
    cv = validations[0] if validations else None
    return fits[0] if fits else validations[0].fit, cv


def _shown(command: str | Sequence[str] | None) -> str | None:
    """The command without the passwords and tokens that its URLs may hold, since the page is passed on."""
    if command is None:
        return None
    line = command if isinstance(command, str) else shlex.join(command)
    return _URL.sub(lambda url: redact(url[0]), line)


def _fit_parts(found: Findings) -> dict[str, Any]:
    if (fit := found.fit) is None:
        return {}
    return {
        "blocks": block_names(fit, None),
        "sparse": selects_features(fit),
        "cards": cards(fit, found),
        "components": summary.component_table(fit),
        "extras": [(about, Table.of(table.rename(columns=_heading))) for about, table in method_tables(fit).values()],
        "inputs": provenance.input_table(fit),
        "preparation": fit.run.arguments.get("data", {}),
        "dropped": Table.of(fit.dropped.rename(columns=str.capitalize), names=3, most=15),
        "crossed": _crossed(fit, found),
        "code": provenance.repeating_code(fit, found.cv),
    }


def _crossed(fit: Fit, found: Findings) -> Table | None:
    """The size of each cluster, and its samples in each class."""
    if found.clusters is None:
        return None
    codes = inputs.classes_of(inputs.one_annotation(fit.sample_ids, found.clusters)).codes
    counts = pd.Series(codes % (codes.max() + 2)).value_counts().sort_index().to_frame("Samples")
    if found.groups is not None and found.groups.name in found.labels and found.groups.nunique() <= _MOST_CROSSED:
        classes = inputs.classes_of(found.groups)
        both = pd.crosstab(codes % (codes.max() + 2), classes.codes).drop(columns=-1, errors="ignore")
        counts = pd.concat([counts, both.set_axis(classes.names, axis=1)], axis=1)
    names = ["unassigned" if code > codes.max() else str(code + 1) for code in counts.index]
    counts.insert(0, "Cluster", names, allow_duplicates=True)
    return Table.of(counts)


def _cv_parts(cv: CrossValidation | None) -> dict[str, Any]:
    if cv is None:
        return {}
    heading, findings = summary.cv_findings(cv)
    prediction = None if cv.prediction is None else cv.prediction.rename(columns={"n_components": "components"})
    return {
        "cv_heading": heading,
        # The page has the table that this points Python users to.
        "cv_findings": [(sentence.replace(": see .swaps", ""), under) for sentence, under in findings],
        "prediction": None if prediction is None else Table.of(prediction.rename(columns=_heading)),
        "swaps": Table.of(cv.swaps.rename(columns=_heading), names=2, most=10),
    }


def _heading(name: str) -> str:
    return name[:1].upper() + name[1:].replace("_", " ")
