"""Round trips, rounding against Python's float, and damaged files."""

import csv
import io
import random
from decimal import Decimal

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from moss_ooc.blocks.sample_table import read_sample_table
from moss_ooc.blocks.text import open_text
from moss_ooc.blocks.text.floats import read_number
from tests.text.helpers import READERS, use_reader, values_of
from tests.text.test_matrices import EXPORTS, FORMS

pytestmark = pytest.mark.filterwarnings("ignore::moss_ooc.messages.MossWarning")


def compiled_float(text):
    value, end = read_number(np.frombuffer(f"{text}\n".encode(), np.uint8), 0, ord("."))
    assert end == len(text)
    return value


@pytest.mark.parametrize("style", ["{!r}", "{:.15g}", "{:.18e}", "{:.6g}"])
def test_up_to_19_digits_are_rounded_correctly_without_help(style):
    rng = np.random.default_rng(0)
    numbers = np.concatenate([rng.normal(size=5000), rng.uniform(1, 9, 5000) * 10.0 ** rng.integers(-307, 307, 5000)])
    texts = [style.format(number) for number in numbers.tolist()]

    assert list(map(compiled_float, texts)) == list(map(float, texts))


def test_halfway_cases_are_rounded_to_even_or_handed_back():
    rng = np.random.default_rng(1)
    for low in (rng.uniform(1, 2, 3000) * 2.0 ** rng.integers(45, 75, 3000)).tolist():
        text = str((Decimal(low) + Decimal(float(np.nextafter(low, np.inf)))) / 2)
        value = compiled_float(text)
        assert value == float(text) or (np.isnan(value) and len(text) > 19), text


@given(st.from_regex(r"[-+]?[0-9]{1,25}(\.[0-9]{0,25})?([eE][-+]?[0-9]{1,3})?", fullmatch=True))
def test_any_decimal_is_right_or_handed_back(text):
    value = compiled_float(text)

    assert value == float(text) or np.isnan(value)


LABELS = st.text('abé漢 ,;\t"\n#-.01', max_size=6).map(lambda middle: f"q{middle}q")


@st.composite
def tables(draw):
    rows, columns = (draw(st.lists(LABELS, min_size=2, max_size=6, unique=True)) for _ in range(2))
    row = st.lists(st.floats(allow_infinity=False), min_size=len(columns), max_size=len(columns))
    return rows, columns, draw(st.lists(row, min_size=len(rows), max_size=len(rows)))


@given(
    table=tables(),
    sep=st.sampled_from(",;\t"),
    decimal=st.sampled_from(".,"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    line_end=st.sampled_from(["\n", "\r\n"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    by_sample=st.booleans(),
)
def test_tables_come_back_exactly(tmp_path_factory, table, sep, decimal, quoting, line_end, encoding, by_sample):
    rows, columns, values = table
    text = io.StringIO()
    writer = csv.writer(text, delimiter=sep, quoting=quoting, lineterminator=line_end)
    writer.writerow(["id", *columns])
    writer.writerows(
        [label, *(repr(x).replace(".", decimal) for x in row)] for label, row in zip(rows, values, strict=True)
    )
    path = tmp_path_factory.mktemp("round") / "table.csv"
    path.write_bytes(text.getvalue().encode(encoding))

    for name in READERS:
        with use_reader(name):
            block = open_text(path, orientation="samples_in_rows" if by_sample else "features_in_rows", decimal=decimal)
        labels = block.sample_ids.tolist(), block.feature_ids.tolist()
        assert labels == ((rows, columns) if by_sample else (columns, rows))
        assert_array_equal(values_of(block) if by_sample else values_of(block).T, values)


SEEDS = [form.encode() if isinstance(form, str) else form for form in (*FORMS.values(), *EXPORTS.values())]
SPLINTERS = [*(bytes([byte]) for byte in b'\n\r\t,;" #!.-+e07\0\xff'), b'""', b"NA", b"\xc2\xa0", b"", b"", b""]


def damaged(seed):
    rng = random.Random(seed)
    content = rng.choice(SEEDS)
    for _ in range(rng.randint(1, 4)):
        at = rng.randrange(len(content) + 1)
        content = content[:at] + rng.choice(SPLINTERS) + content[at + rng.choice([0, 0, 1, 1, 3, 30]) :]
    return content


def outcome(read, path):
    try:
        return read(path)
    except ValueError as error:
        assert str(error).startswith(str(path)), error
        return "refused"


def contents(path):
    block = open_text(path)
    return block.sample_labels.tolist(), block.feature_labels.tolist(), repr(values_of(block).tolist())


def check_damaged(path):
    """Nothing crashes, and the compiled loop reads what Python reads."""
    outcome(read_sample_table, path)
    plain = outcome(contents, path)
    with use_reader("compiled"):
        assert outcome(contents, path) == plain


def test_damaged_files_are_read_alike_or_refused(write):
    for seed in range(300):
        check_damaged(write(damaged(seed)))
