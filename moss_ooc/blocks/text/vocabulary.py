"""Column names and ID patterns that the field's tools give a fixed meaning."""

from __future__ import annotations

import re


def key(name: object) -> str:
    """A column name without case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", str(name)).lower()


def _with_endings(stems: str) -> frozenset[str]:
    endings = ("", "s", "id", "ids", "name", "names", "no", "nr", "number", "code", "barcode")
    return frozenset(stem + ending for stem in stems.split() for ending in endings)


SAMPLE_IDS = _with_endings("sample specimen tumorsample aliquot cell") | {"iid", "eid", "feid", "barcode"}
# A person can give several samples, so these names come second.
PERSON_IDS = _with_endings("patient subject participant individual donor case person animal mouse")
# Xena writes "sample" above its genes, so that word says nothing about the rows.
SAMPLE_ROWS = (SAMPLE_IDS | PERSON_IDS) - {"sample", "samples"}
FEATURE_IDS = _with_endings(
    "gene feature protein transcript probeset snp variant marker metabolite analyte peptide cpg mirna otu ensembl"
) | {"hugosymbol", "genesymbol", "symbol", "idref", "ensemblgeneid", "rsid", "compositeelementref", "mz", "variable"}
# "Probe" is also German for sample.
ID_NAMES = SAMPLE_IDS | PERSON_IDS | FEATURE_IDS | _with_endings("probe id row") | {"name", "fid", "index", "unnamed0"}

CHROMOSOMES = frozenset({"chr", "chrom", "chromosome", "seqnames"})
ANNOTATIONS = frozenset(
    {"description", "gweight", "cytoband", "locusid", "strand", "unnamed0"}
    | CHROMOSOMES
    | _with_endings("entrez entrezgene ncbigene")
    | (FEATURE_IDS - {"mz", "protein", "proteins", "cpg", "genes", "variable", "marker"})
)
# These can be measurements of samples, so they count as annotation only in a table that describes features.
FEATURE_ANNOTATIONS = frozenset(
    {"start", "end", "stop", "pos", "position", "bp", "cm", "length", "width", "genelength", "effectivelength"}
    | {"chromstart", "chromend", "mapinfo", "ref", "alt", "counted", "rt", "retentiontime", "mz"}
)
PLINK_COLUMNS = ("fid", "iid", "sid", "pat", "mat", "sex", "phenotype")
MAXQUANT_FLAGS = ("reverse", "potentialcontaminant", "contaminant", "onlyidentifiedbysite")

SAMPLE_LABEL = re.compile(
    r"(?i:TCGA|TARGET|GTEX)[-._]|(?:GSM|[SED]RR|HG|NA)\d{5}|(?i:sample|patient|subject|s)[-._ ]?\d|[ACGT]{12}|.*\.bam$"
).match
FEATURE_LABEL = re.compile(
    r"ENS[A-Z]*[GTP]\d|(?:cg|rs|ILMN_|[NX]M_)\d{3}|hsa-|.*_at$|(?i:gene|feature|protein|snp)[-._ ]?\d"
).match
