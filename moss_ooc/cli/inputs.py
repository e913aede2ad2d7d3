"""The blocks and sample tables that a command line names, each opened with the reader options meant for it."""

from __future__ import annotations

import re
from argparse import Namespace
from typing import TYPE_CHECKING, Any

from moss_ooc.cli import values
from moss_ooc.cli.console import Console
from moss_ooc.cli.parsing import Group, Option, UsageError, value_of
from moss_ooc.cli.reading import CATEGORICAL, NOT_OF_TABLES, VIEWS, IdFile, named_reader_group, text_options
from moss_ooc.messages import counted, examples

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd

    from moss_ooc.blocks.block import Block
    from moss_ooc.methods.fit import Fit
    from moss_ooc.prepare.omics import Omics

BLOCKS = Group(
    "data",
    Option(
        "--block",
        "NAME=PATH",
        "A matrix: a store, a table, .xlsx, .bed, .npy, Parquet, .h5ad, .h5mu or a 10x folder. Repeat it for each "
        'block. A quoted pattern such as "chr*.bed", or the same name twice, joins files into one block.',
        values.named,
        repeated=True,
    ),
    Option("--covariates", "FILE[:COLUMNS]", "Regress these out of every block. Default: all columns.", values.table),
    Option(
        "--join",
        "HOW",
        "inner (the default), or outer to keep samples that lack a block.",
        values.one_of("inner", "outer"),
    ),
)
PREPARATION = Group(
    "preparation",
    Option(
        "--scale",
        "yes|no",
        "Standardise features; also by block, as rna=no. Default: yes.",
        values.by_block(values.yes_or_no),
    ),
    Option(
        "--block-weights",
        "RULE",
        "variance (the default), mfa, none, or factors such as rna=2,snp=1.",
        values.by_block(values.positive, values.one_of("variance", "mfa", "none")),
    ),
    Option(
        "--max-missing", "SHARE", "Drop features with a larger share of missing values. Default: 0.2.", values.share
    ),
)
_NAMING_BLOCKS = (
    *("--response", "--scale", "--block-weights", "--pcs", "--penalties", "--ranks"),
    *("--select-features", "--select-responses", "--set-blocks"),
)
_PARQUET_TOO = ("id_column", "drop_columns")


class Inputs:
    """Checks names, paths and options when it is made, and reads nothing until it is asked."""

    def __init__(self, args: Namespace, console: Console) -> None:
        self._args = args
        self.tables = {name: value for name, value in vars(args).items() if isinstance(value, values.Table)}
        self.blocks: dict[str, list[str]] = {}
        self._options: dict[str, dict[str, Any]] = {name: {} for name in self.tables}
        for name, path in args.block or ():
            self._add_block(name, path)
        readers = named_reader_group()
        for option in readers:
            # A value for one input wins over a value for all.
            given = sorted(value_of(args, option.flag) or (), key=lambda pair: pair[0] is not None)
            if len({name for name, _ in given}) < len(given):
                raise UsageError(f"{option.flag} is given twice for the same input. Give it once; lists take commas.")
            for name, value in given:
                for target in self._targets(option, name):
                    self._options[target][option.name] = value
        console.by_input = [option.name for option in readers]
        console.inputs = {name: paths[0] for name, paths in self.blocks.items()}
        console.inputs |= {name: table.path for name, table in self.tables.items()}

    @property
    def paths(self) -> list[str]:
        lists = [value for own in self._options.values() for value in own.values() if isinstance(value, IdFile)]
        others: list[values.Table | IdFile] = [*self.tables.values(), *lists]
        return [path for paths in self.blocks.values() for path in paths] + [other.path for other in others]

    def check_block_names(self) -> None:
        """Before a large table is parsed for the sake of a misspelt name."""
        for flag in _NAMING_BLOCKS if self.blocks else ():
            value = value_of(self._args, flag)
            keys = [value] if flag == "--response" else value if isinstance(value, dict | list) else []
            if unknown := [key for key in keys if isinstance(key, str) and key not in self.blocks]:
                raise UsageError(
                    f"{flag} names {unknown[0]!r}, which is not a block. Use one of {examples(self.blocks, 12)}."
                )

    def omics(self, **defaults: Any) -> Omics:
        from moss_ooc.blocks.block import all_sample_ids
        from moss_ooc.prepare.omics import Omics

        if not self.blocks:
            raise UsageError("No block is given. Name at least one, as in --block rna=rna.csv.")
        blocks, keywords = self._open_blocks(), defaults | PREPARATION.given(self._args)
        if self._args.join:
            keywords["join"] = self._args.join
        notes = []
        if "covariates" in self.tables:
            keywords["covariates"] = table = self._read("covariates", all_sample_ids(blocks.values()))
            notes = list(table.attrs["notes"])
        data = Omics(blocks, **keywords)
        data.notes += notes
        return data

    def omics_like(self, fit: Fit) -> Omics:
        """The blocks, joined as the fit's were, and with the covariates that it was adjusted for."""
        fitted = fit.run.arguments["data"]
        if bool(fitted["covariates"]) != ("covariates" in self.tables):
            raise UsageError(
                f"The fit was adjusted for {examples(fitted['covariates'], 12)}. Give them with --covariates."
                if fitted["covariates"]
                else "The fit was not adjusted for covariates, so --covariates has no effect. Leave it out."
            )
        if fitted["covariates"] and self.tables["covariates"].columns is None:
            self.tables["covariates"] = self.tables["covariates"]._replace(columns=fitted["covariates"])
        return self.omics(join=fitted["join"])

    def table(self, name: str, sample_ids: np.ndarray | None) -> pd.DataFrame | None:
        return self._read(name, sample_ids) if name in self.tables else None

    def column(self, name: str, sample_ids: np.ndarray | None) -> pd.Series | None:
        """A table of which exactly one column is needed."""
        table = self.table(name, sample_ids)
        if table is not None and table.shape[1] != 1:
            raise UsageError(
                f"--{name} needs one column here, and has {counted(table.shape[1], 'column')} "
                f"({examples(table.columns, 8)}). Choose one, as in --{name} {self.tables[name].path}:COLUMN."
            )
        return None if table is None else table.iloc[:, 0]

    def _read(self, name: str, known: np.ndarray | None) -> pd.DataFrame:
        from moss_ooc.blocks.sample_table import read_sample_table

        path, columns = self.tables[name]
        table = read_sample_table(path, known_samples=known, columns=columns, **self._options[name])
        if not table.shape[1]:
            raise ValueError(f"{path} has no column beside the IDs. Add the values for --{name}.")
        # As categories, labels that look like numbers stay labels when the table is read again.
        for column in table.columns[table.dtypes == "object"]:
            table[column] = table[column].astype("category")
        return table

    def _add_block(self, name: str | None, path: str) -> None:
        from moss_ooc.blocks.files import expand
        from moss_ooc.blocks.location import Location

        paths = expand(path)
        if name is None and path.lower().endswith(".h5mu") and not self._args.modality:
            from moss_ooc.blocks.opening import open_blocks

            found = {modality: {"modality": modality} for modality in open_blocks(path)}
        else:
            found = {name or re.split(r"(?<=.)[.*?\[]", Location(path).name)[0]: {}}
        for own, options in found.items():
            if own in self.tables or (own in self.blocks and name is None):
                raise UsageError(f"Two inputs would be named {own!r}. Choose another name, as in --block NAME={path}.")
            self.blocks.setdefault(own, []).extend(paths)
            self._options.setdefault(own, options)

    def _targets(self, option: Option, name: str | None) -> list[str]:
        if name is not None and name not in self._options:
            raise UsageError(
                f"{option.flag} names {name!r}, which is not an input. Use one of {examples(self._options, 12)}."
            )
        everyone = self.tables if option.name == CATEGORICAL.name or not self.blocks else self.blocks
        targets = [own for own in ([name] if name else everyone) if self._takes(own, option.name)]
        if not targets:
            able = [own for own in self._options if self._takes(own, option.name)]
            advice = f"Name its input, as in {option.flag} {able[0]}=VALUE" if able else "Leave it out"
            meant = examples([name] if name else everyone, 12) or "any input"
            raise UsageError(f"{option.flag} does not apply to {meant}. {advice}.")
        return targets

    def _takes(self, name: str, keyword: str) -> bool:
        from moss_ooc.blocks.files import kind_of

        is_for_text = any(option.name == keyword for option in text_options())
        if name in self.tables:
            return keyword == CATEGORICAL.name or (is_for_text and keyword not in NOT_OF_TABLES)
        kind = kind_of(self.blocks[name][0])
        if is_for_text:
            return kind == "text" or (kind == "parquet" and keyword in _PARQUET_TOO)
        if keyword in ("layer", "modality"):
            return kind in ("zarr", "hdf5")
        if keyword in ("orientation", "transform"):
            return kind != "plink"
        return keyword != CATEGORICAL.name

    def _open_blocks(self) -> dict[str, Block]:
        """Blocks that are sure of their orientation go first, so that their sample IDs settle the others."""
        from moss_ooc.blocks.block import all_sample_ids
        from moss_ooc.blocks.files import kind_of
        from moss_ooc.blocks.location import is_url
        from moss_ooc.blocks.opening import open_blocks

        sources: dict[str, Any] = dict(self.blocks)
        waiting = {}
        for name, paths in self.blocks.items():
            options = {key: value for key, value in self._options[name].items() if key not in VIEWS}
            if is_url(paths[0]) and self._args.storage_options:
                options["storage_options"] = self._args.storage_options
            if options and "orientation" not in options and kind_of(paths[0]) in ("text", "parquet"):
                waiting[name] = sources.pop(name), options
            elif options:
                sources[name] = _open(name, paths, options)
        blocks = open_blocks(sources)
        for name, (paths, options) in waiting.items():
            blocks[name] = _open(name, paths, options | {"known_samples": all_sample_ids(blocks.values())})
        views = {name: {key: own[key] for key in VIEWS if key in own} for name, own in self._options.items()}
        return {name: _open(name, blocks[name], views[name]) for name in self.blocks}


def _open(name: str, source: Any, options: dict[str, Any]) -> Block:
    from moss_ooc.blocks.opening import open_block

    try:
        return open_block(source, **options)
    except ValueError as error:
        raise ValueError(f"Block {name!r}: {error}") from error
