import gzip

import pytest
from scipy import stats

import moss_ooc as mo
from tests.explore.examples import grouped

pytestmark = pytest.mark.filterwarnings("ignore::moss_ooc.messages.MossWarning")
GMT = "ESTROGEN\tearly, and late\tESR1\tGATA3\tTFF1\nCYCLE\t\tCCNB1\tCDK1\n"
SETS = {"ESTROGEN": ["ESR1", "GATA3", "TFF1"], "CYCLE": ["CCNB1", "CDK1"]}


@pytest.fixture
def fit():
    data = grouped(p=60)[0]
    data["rna"]["f0_59"] = 1.0
    return mo.pca(data, 1, select_features={"rna": 12, "protein": 5})


def test_p_values_are_fishers_against_the_measured_features(fit):
    sets = {f"from {first}": [f"F0_{j}" for j in range(first, first + 20)] for first in (0, 10, 30, 50, 57)}
    measured = {f"f0_{j}" for j in range(59)}
    chosen = set(fit.selected().query("block == 'rna'")["feature"])

    with pytest.warns(mo.MossWarning, match="'protein'"):
        table = mo.explore.enrichment(fit, sets)

    assert set(table["set"]) == set(sets) - {"from 57"}
    for row in table.itertuples():
        inside = {name.lower() for name in sets[row.set]} & measured
        counts = [[len(a & b) for b in (inside, measured - inside)] for a in (chosen, measured - chosen)]
        assert row.p_value == pytest.approx(stats.fisher_exact(counts, "greater").pvalue)
        assert set(filter(None, row.members.split(", "))) == chosen & inside
    raised = [p * 4 / rank for rank, p in enumerate(table["p_value"], 1)]
    assert table["q_value"].tolist() == pytest.approx([min(raised[rank:]) for rank in range(4)])


def test_probes_of_one_gene_count_once(fit):
    genes = {f"f0_{j}": f"G{j // 2}" for j in range(40)}
    row = mo.explore.enrichment(fit, {"first": [f"G{j}" for j in range(10)]}, genes=genes, blocks="rna").iloc[0]
    chosen = {genes[name] for name in fit.selected()["feature"] if name in genes}
    assert (row["background"], row["size"], row["selected"]) == (20, 10, len(chosen))


def test_other_ids_and_dense_fits_are_refused(fit):
    with pytest.raises(ValueError, match=r"'f0_0'.*'ESR1'.*genes="):
        mo.explore.enrichment(fit, SETS)
    with pytest.raises(ValueError, match="top="):
        mo.explore.enrichment(fit.dense, SETS)


@pytest.mark.parametrize(
    "content",
    [
        GMT.encode(),
        GMT.replace("\n", "\t\t\r\n").encode("utf-8-sig"),
        GMT.replace("\n", "\r").encode("utf-16"),
        gzip.compress(GMT.encode()),
        f"My sets\n# a\tb\tc\n\n{GMT}{GMT}".encode(),
        GMT.replace("\t", ";").encode(),
        GMT.replace("early, and late", '"early, and late"').replace("\t", ",").encode(),
        GMT.replace("ESR1", " ESR1,1.0 ").replace("CDK1", '"CDK1"\tCDK1').encode(),
    ],
)
def test_saved_forms_read_alike(content, tmp_path):
    (tmp_path / "sets.gmt").write_bytes(content)
    assert mo.explore.read_gmt(tmp_path / "sets.gmt") == SETS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no line has members"),
        ("A na ESR1 TFF1\n", "separated by tabs"),
        (GMT + "CYCLE\t\tMKI67\n", "line 3 gives the set 'CYCLE' again"),
        ("A\tESR1\tTFF1\tAR\nB\tTFF1\tESR1\n", "second column holds members"),
        ("\tna\tESR1\n", "no name"),
    ],
)
def test_doubtful_files_are_refused(content, message, tmp_path):
    (tmp_path / "sets.gmt").write_text(content)
    with pytest.raises(ValueError, match=message):
        mo.explore.read_gmt(tmp_path / "sets.gmt")
