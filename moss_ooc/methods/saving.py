"""A fit as the groups of a Zarr store, and back."""

from __future__ import annotations

import json
import os
from dataclasses import asdict, fields
from typing import TYPE_CHECKING, Any

import numpy as np

from moss_ooc.blocks.block import as_text
from moss_ooc.methods.groups import Groups, Reader, decode_values, encode_values, group_reader, write_groups
from moss_ooc.methods.model import BlockModel, Run
from moss_ooc.prepare.covariates import Adjustment
from moss_ooc.prepare.statistics import FeatureStats

if TYPE_CHECKING:
    import xarray as xr

    from moss_ooc.methods.fit import Fit


def save(fit: Fit, path: str | os.PathLike[str], overwrite: bool, storage_options: Any) -> None:
    write_groups(fit_groups(fit), path, "fit", overwrite, storage_options)


def load(fit_type: type[Fit], path: str | os.PathLike[str], storage_options: Any) -> Fit:
    return read_fit(fit_type, group_reader(path, "fit", storage_options))


def fit_groups(fit: Fit, prefix: str = "", *, with_models: bool = True) -> Groups:
    """The groups of a fit by their paths. Its dense start shares its block models."""
    import xarray as xr

    details, detail_groups = encode_values(fit.details, f"{prefix}details/")
    description = {
        "method": fit.method,
        "response": fit.response,
        "notes": fit.notes,
        "run": asdict(fit.run),
        "details": details,
        "has_dense": fit.dense_start is not None,
    }
    arrays = ("scores", "block_scores", "sample_loadings", "singular_values", "explained_variance")
    root = xr.Dataset(
        {name: getattr(fit, name) for name in arrays}, attrs={"fit": json.dumps(description, default=_listed)}
    )
    groups = {prefix.rstrip("/"): root}
    for number, (name, model) in enumerate(fit.models.items()):
        group = xr.Dataset({"loadings": (("feature", "component"), fit.vectors[name])}, attrs={"block": name})
        if name in fit.q_values:
            group["q_values"] = ("feature", "component"), fit.q_values[name]
        groups[f"{prefix}blocks/{number}"] = _with_model(group, model) if with_models else group
    dense = fit_groups(fit.dense_start, f"{prefix}dense/", with_models=False) if fit.dense_start else {}
    return groups | detail_groups | dense


def read_fit(fit_type: type[Fit], read: Reader, prefix: str = "", models: dict[str, BlockModel] | None = None) -> Fit:
    root = read(prefix.rstrip("/"))
    description = json.loads(root.attrs["fit"])
    groups = {str(name): read(f"{prefix}blocks/{number}") for number, name in enumerate(root["block"].values)}
    models = models or {name: _read_model(group) for name, group in groups.items()}
    return fit_type(
        method=description["method"],
        sample_ids=as_text(root["sample"].values),
        models=models,
        vectors={name: group["loadings"].values for name, group in groups.items()},
        parts=root["block_scores"].values,
        left=root["sample_loadings"].values,
        values=root["singular_values"].values,
        shares=root["explained_variance"].values,
        run=Run(**description["run"]),
        notes=description["notes"],
        response=description["response"],
        q_values={name: group["q_values"].values for name, group in groups.items() if "q_values" in group},
        details=decode_values(description["details"], read, f"{prefix}details/"),
        dense_start=read_fit(fit_type, read, f"{prefix}dense/", models) if description["has_dense"] else None,
    )


def _listed(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    raise TypeError(f"A {type(value).__name__} in a fit's details cannot be saved. Use arrays, tables or plain values.")


def _with_model(group: xr.Dataset, model: BlockModel) -> xr.Dataset:
    for name, values in model.stats.arrays().items():
        group[name] = ("feature", "covariate")[: values.ndim], values
    group["present"] = "sample", model.present.astype(np.int8)
    group.attrs |= {"origin": model.origin, "weight": model.weight}
    if model.feature_ids is not None:
        group.coords["feature"] = model.feature_ids.astype(object)
    if model.alleles is not None:
        group["alleles"] = ("feature", "allele"), model.alleles.astype(object)
    if model.adjustment is not None:
        group["term_means"] = "term", model.adjustment.means
        group["to_basis"] = ("term", "covariate"), model.adjustment.to_basis
        group.attrs["terms"] = json.dumps(model.adjustment.terms)
    return group


def _read_model(group: xr.Dataset) -> BlockModel:
    adjustment = None
    if "terms" in group.attrs:
        terms = [tuple(term) for term in json.loads(group.attrs["terms"])]
        adjustment = Adjustment(terms, group["term_means"].values, group["to_basis"].values)
    return BlockModel(
        origin=group.attrs["origin"],
        feature_ids=as_text(group["feature"].values) if "feature" in group.coords else None,
        alleles=as_text(group["alleles"].values.ravel()).reshape(-1, 2) if "alleles" in group else None,
        stats=FeatureStats(*(group[field.name].values for field in fields(FeatureStats))),
        weight=group.attrs["weight"],
        adjustment=adjustment,
        present=group["present"].values.astype(bool),
    )
