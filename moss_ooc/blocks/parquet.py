"""A wide table in a Parquet file, read by columns and row groups."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from moss_ooc.blocks.block import Block, as_text
from moss_ooc.blocks.frames import index_ids
from moss_ooc.blocks.labels import labelled
from moss_ooc.blocks.raw import check_unchanged, file_stamp
from moss_ooc.blocks.source import Source
from moss_ooc.blocks.spans import check_shape, fingerprint_of, overlaps
from moss_ooc.blocks.text.matching import KnownSamples
from moss_ooc.blocks.text.orientation import rows_are_samples
from moss_ooc.blocks.text.reporting import Notes, naming
from moss_ooc.messages import examples, require

_ID_NAME = re.compile(r"(.*[ _.])?(id|iid|eid)|sample|sampleid|index", re.IGNORECASE)
_COLUMNS_PER_READ = 256


class ParquetTable:
    """The labels of a table, and its columns of numbers."""

    def __init__(self, path: str | os.PathLike[str], id_column: str | None = None, drop_columns: Any = ()) -> None:
        self.origin, self.path = os.fspath(path), os.path.abspath(path)
        self.stamp, self.metadata = file_stamp(self.path), None
        self.metadata, schema = self.use(lambda file: (file.metadata, file.schema_arrow))
        dropped = [drop_columns] if isinstance(drop_columns, str) else list(drop_columns)
        if unknown := {*dropped, *([id_column] if id_column else [])} - set(schema.names):
            raise ValueError(f"{self.origin} has no column {examples(unknown)}. It has {examples(schema.names)}.")
        if len(set(schema.names)) < len(schema.names):
            raise ValueError(f"{self.origin} has several columns with one name. Give each a name of its own.")
        types = {field.name: _float_type(field.type) for field in schema if field.name not in dropped}
        index = (schema.pandas_metadata or {}).get("index_columns", [])
        self.id_columns = [id_column] if id_column else [name for name in index if isinstance(name, str)]
        first = next((name for name in types if name not in index), None)
        # pandas also saves the meaningless index of a filtered frame.
        unnamed = all(name.startswith("__index_level") and types.get(name) for name in self.id_columns)
        if first is not None and unnamed and (types[first] is None or _ID_NAME.fullmatch(first)):
            self.id_columns = [first]
        self.columns = [name for name in types if name not in self.id_columns and name not in index]
        if text := [name for name in self.columns if types[name] is None]:
            raise ValueError(
                f"{self.origin}: column {examples(text)} does not hold numbers. Name the IDs with id_column=, and "
                "leave annotations out with drop_columns=."
            )
        check_shape((self.metadata.num_rows, len(self.columns)), self.origin)
        self.dtype = np.result_type(*{types[name] for name in self.columns})
        self._range = next((entry for entry in index if isinstance(entry, dict)), None)

    def row_labels(self) -> np.ndarray | None:
        import pandas as pd

        if self.id_columns:
            table = self.use(lambda file: file.read(self.id_columns))
            return index_ids(table.to_pandas(ignore_metadata=True).set_index(self.id_columns).index)
        if self._range is None:
            return None
        return index_ids(pd.RangeIndex(**{key: self._range[key] for key in ("start", "stop", "step", "name")}))

    def use(self, request: Any) -> Any:
        parquet = require("pyarrow.parquet", "parquet", f"Reading {self.origin}")
        check_unchanged(self.path, self.stamp)
        try:
            with parquet.ParquetFile(self.path, metadata=self.metadata, page_checksum_verification=True) as file:
                return request(file)
        except (OSError, ValueError) as error:
            raise ValueError(f"{self.origin} cannot be read as a Parquet table of numbers: {error}") from error


def _float_type(kind: Any) -> Any:
    """The float that holds a column with its nulls, or None if it is not numbers."""
    from pyarrow import types

    if types.is_floating(kind):
        return np.float32 if kind.bit_width <= 32 else np.float64
    if types.is_integer(kind) or types.is_boolean(kind):
        return np.float32 if kind.bit_width <= 16 else np.float64
    return np.float32 if types.is_null(kind) else np.float64 if types.is_decimal(kind) else None


class ParquetSource(Source):
    needs_staging = True
    read_copies = 2.0

    def __init__(self, table: ParquetTable, samples_in_rows: bool) -> None:
        self.table, self.samples_in_rows, self.dtype = table, samples_in_rows, table.dtype
        metadata: Any = table.metadata
        self._groups = np.cumsum([0, *(metadata.row_group(group).num_rows for group in range(metadata.num_row_groups))])
        shape, edges = (metadata.num_rows, len(table.columns)), (np.unique(self._groups), None)
        self.shape = shape[::-1] if samples_in_rows else shape
        self.feature_edges, self.sample_edges = edges[::-1] if samples_in_rows else edges

    def read(self, features: slice, samples: slice, *, verify: bool = True) -> np.ndarray:
        rows, columns = (samples, features) if self.samples_in_rows else (features, samples)
        names, wanted = self.table.columns[columns], range(self._groups[-1])[rows]
        out = np.empty((len(names), len(wanted)), self.dtype)

        def fill(file: Any) -> None:
            for group, within, placed in overlaps(self._groups, wanted):
                # Whole row groups are decoded, so few columns are taken at a time.
                step = max(1, min(_COLUMNS_PER_READ, 2**21 // max(1, int(np.diff(self._groups[group : group + 2])[0]))))
                for start in range(0, len(names), step):
                    part = file.read_row_group(group, names[start : start + step], use_threads=False)
                    for line, name in enumerate(names[start : start + step], start):
                        out[line, placed] = part[name][within].cast(self.dtype.name).to_numpy()

        self.table.use(fill)
        return out if self.samples_in_rows else out.T

    def fingerprint(self) -> str:
        return fingerprint_of(self.table.path, file_stamp(self.table.path), self.table.columns, self.samples_in_rows)


def open_parquet(
    path: str | os.PathLike[str], orientation: str | None, known_samples: Iterable[object] | None, **options: Any
) -> Block:
    table, notes = ParquetTable(path, **options), Notes()
    rows, columns = table.row_labels(), as_text(table.columns)
    if orientation is None:
        with naming(table.origin):
            by_sample = rows_are_samples("".join(table.id_columns), rows, columns, KnownSamples(known_samples), notes)
    else:
        by_sample = orientation == "samples_in_rows"
    samples, features = (rows, columns) if by_sample else (columns, rows)
    block = labelled(ParquetSource(table, by_sample), samples, features, table.origin)
    return replace(block, notes=notes.publish(table.origin) + block.notes)
