"""PLINK 1 genotypes (.bed, .bim, .fam), read in place and left packed."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from moss_ooc.blocks.block import TEXT, Block
from moss_ooc.blocks.labels import labelled
from moss_ooc.blocks.raw import RawSource
from moss_ooc.blocks.spans import check_shape, stored_columns
from moss_ooc.blocks.views import View

_MAGIC, _VARIANT_MAJOR = b"\x6c\x1b", b"\x01"
_BATCH_CHARACTERS = 2**18
_LONGEST_LINE = 2**24


class BedSource(View):
    def __init__(self, path: Path, n_variants: int, n_samples: int) -> None:
        super().__init__(RawSource(path, np.uint8, (n_variants, -(-n_samples // 4)), False, offset=3))
        self.shape, self.packed, self.read_copies = (n_variants, n_samples), True, 1.0

    def read(self, features: slice, samples: slice, *, verify: bool = True) -> np.ndarray:
        return self.parts[0].read(features, self._bytes(samples))

    def read_rows(self, features: np.ndarray, samples: slice, *, verify: bool = True) -> np.ndarray:
        return self.parts[0].read_rows(features, self._bytes(samples))

    def fingerprint(self) -> str:
        return self.parts[0].fingerprint()

    def _bytes(self, samples: slice) -> slice:
        columns = stored_columns(self, samples)
        return slice(columns.start, columns.stop)


def open_plink(bed: Path) -> Block:
    with open(bed, "rb") as file:
        header = file.read(3)
    if header[:2] != _MAGIC:
        raise ValueError(
            f"{bed} is not a PLINK genotype file: it does not start as one. "
            "If it is a BED file of genome intervals, it holds no matrix; otherwise write it again with --make-bed."
        )
    if header[2:] not in (_VARIANT_MAJOR, b""):
        raise ValueError(f"{bed} is in PLINK's old sample-major layout. Write it again with plink --make-bed.")
    samples = [sample for fields, width in _batches(bed.with_suffix(".fam")) for sample in fields[1::width]]
    variants, alleles = _read_variants(bed.with_suffix(".bim"))
    check_shape((len(samples), len(variants)), str(bed))
    size, needed = bed.stat().st_size, 3 + len(variants) * -(-len(samples) // 4)
    if size != needed:
        raise ValueError(
            f"{bed} has {size:,} bytes, but the {len(samples):,} samples of its .fam and the {len(variants):,} "
            f"variants of its .bim need {needed:,}. It was cut short, or the three files do not belong together: "
            "copy them again."
        )
    return labelled(BedSource(bed, len(variants), len(samples)), samples, variants, str(bed), alleles=alleles)


def _read_variants(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """IDs, and alleles (variants, 2). A variant without an ID is called chromosome:position:allele 2:allele 1."""
    ids, alleles = [np.empty(0, TEXT)], [np.empty((0, 2), TEXT)]
    for fields, width in _batches(path):
        names = fields[1::width]
        if "." in names:
            for index in (index for index, name in enumerate(names) if name == "."):
                chromosome, _, _, position, first, second = fields[index * width : index * width + 6]
                names[index] = f"{chromosome}:{position}:{second}:{first}"
        ids.append(np.array(names, TEXT))
        alleles.append(np.array([fields[4::width], fields[5::width]], TEXT).T)
    return np.concatenate(ids), np.concatenate(alleles)


def _batches(path: Path) -> Iterator[tuple[list[str], int]]:
    """The fields of many lines at a time, and how many each line has."""
    if not path.is_file():
        raise FileNotFoundError(f"{path} is missing. A PLINK .bed needs its .bim and .fam beside it, under one name.")
    width = lines_before = 0
    with open(path, encoding="utf-8-sig", errors="backslashreplace") as file:
        while text := file.read(_BATCH_CHARACTERS):
            text += (rest := file.readline(_LONGEST_LINE))
            if len(rest) == _LONGEST_LINE:
                raise ValueError(f"{path} has a line past the limit of {_LONGEST_LINE:,} characters. Is it damaged?")
            fields, n_lines = text.split(), text.count("\n") + (not text.endswith("\n"))
            if fields:
                # Some programs add further phenotypes to a .fam.
                width = width or max(6, len(text.lstrip().partition("\n")[0].split()) * (path.suffix == ".fam"))
                if len(fields) != width * n_lines:
                    _check_lines(path, text, width, lines_before)
                yield fields, width
            lines_before += n_lines


def _check_lines(path: Path, text: str, width: int, lines_before: int) -> None:
    for number, line in enumerate(text.split("\n"), lines_before + 1):
        if len(line.split()) not in (0, width):
            raise ValueError(
                f"{path}: line {number:,} has {len(line.split())} fields instead of {width}. "
                "Check for a space inside an ID, or for a file that was cut short."
            )
