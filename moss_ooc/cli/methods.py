"""The options of the methods, checked against the signature of the one that is chosen."""

from __future__ import annotations

import inspect
from argparse import Namespace
from collections.abc import Callable
from typing import Any

import moss_ooc
from moss_ooc.cli import values
from moss_ooc.cli.parsing import Group, Option, UsageError
from moss_ooc.cli.selecting import SIDES, selections
from moss_ooc.methods import METHODS

CHOICE = Option("--method", "NAME", f"{', '.join(METHODS)}. Default: pca.", values.one_of(*METHODS))
SEED = Option("--seed", "N", "Of everything that is random. Default: 0.", values.at_least(0), "rng")
ARGUMENTS = Group(
    "method",
    Option(
        "--components", "N", "Default: 5 for most methods, or as many as the data allow.", values.count, "n_components"
    ),
    Option("--response", "BLOCK", "pls, lrr: the block to predict from the others."),
    Option("--predictor-rank", "N", "pls, lrr, lda: principal components that stand for the predictors.", values.count),
    Option("--via", "NAME", "lda: pls (the default), pca or lrr.", values.one_of("pls", "pca", "lrr")),
    Option("--per-block", None, "pca, pls, lrr, lda: also decompose each block on its own."),
    Option(
        "--pcs",
        "N",
        "pc_cca: principal components of each block, or rna=10,snp=5. Default: 10.",
        values.by_block(values.count),
        "n_pcs",
    ),
    Option(
        "--penalties",
        "BOUND",
        "sparse_mcca: L1 bound, or rna=4,snp=9. Default: tuned.",
        values.by_block(values.positive),
    ),
    Option(
        "--permutations",
        "N",
        "sparse_mcca: permutations that tune the bounds. Default: 10.",
        values.count,
        "n_permutations",
    ),
    Option("--ranks", "N", "ajive: rank of each block's signal, or rna=20,snp=5.", values.by_block(values.count)),
    Option("--joint-rank", "N", "ajive: Default: estimated.", values.at_least(0)),
    Option("--tol", "X", "Relative tolerance at which the iteration stops.", values.positive),
)
METHOD = Group("method", CHOICE, *ARGUMENTS, SEED)


def chosen_method(args: Namespace) -> tuple[Callable[..., Any], dict[str, Any]]:
    """The function, and its keywords but for the labels and the seed. Nothing is read."""
    name, keywords = args.method or "pca", ARGUMENTS.given(args) | selections(args)
    flags = {option.name: option.flag for option in (*ARGUMENTS, *SIDES)} | {"labels": "--labels"}
    for keyword in keywords:
        check_takes(name, keyword, flags[keyword])
    given = {*keywords, *(["labels"] if args.labels else [])}
    for keyword, parameter in list(parameters(name).items())[1:]:
        if parameter.default is parameter.empty and keyword not in given:
            raise UsageError(f"--method {name} needs {flags[keyword]}. Add it.")
    if "penalties" in keywords and "n_permutations" in keywords:
        raise UsageError("--permutations tunes the bounds, which --penalties gives. Leave one of them out.")
    return getattr(moss_ooc, name), keywords


def check_takes(method: str, keyword: str, flag: str) -> None:
    if keyword not in parameters(method):
        takers = [other for other in METHODS if keyword in parameters(other)]
        raise UsageError(f"--method {method} does not take {flag}, which is for {', '.join(takers)}.")


def parameters(method: str) -> dict[str, inspect.Parameter]:
    return dict(inspect.signature(getattr(moss_ooc, method)).parameters)
