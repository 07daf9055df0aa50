"""Seeded, generated input: any of it gives a table or a clear refusal."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from core.errors import CoveyError
from service.readers import Limits, read_inline
from tests.service.files import FORMS, cells, saved


def seeded(examples):
    return settings(max_examples=examples, derandomize=True, deadline=None, database=None)


def assert_table_or_clear_refusal(action, *arguments, **options):
    try:
        table = action(*arguments, **options).table
    except CoveyError as error:
        assert not any(sign in error.detail for sign in ("/uploads", ".py", ".cc", "Traceback"))
        error.detail.encode()
    else:
        json.dumps(table.pack().meta, allow_nan=False, ensure_ascii=False).encode()
        assert {len(column.cells()) for column in table.columns} == {table.n_rows}


PIECES = [
    *',,,;\t"\n\n\n\r .-#[]{}e01a\0é',
    "NA",
    "1.5",
    "1,234",
    "Total",
    "kg",
    "inf",
    "1e999",
    "2020",
    "sep=",
]
OPTIONS = st.fixed_dictionaries(
    {},
    optional={
        "header": st.booleans(),
        "decimal": st.sampled_from(".,"),
        "delimiter": st.sampled_from(",; \\|"),
    },
)
JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.just(10**400) | st.floats() | st.sampled_from(PIECES),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["a", "A", "", "id"]), inner),
    max_leaves=8,
)


@seeded(500)
@given(st.lists(st.sampled_from(PIECES), max_size=30).map("".join), OPTIONS)
def test_any_text_gives_a_table_or_a_clear_refusal(read, text, options):
    assert_table_or_clear_refusal(read, text, **options)


@seeded(300)
@given(JSON_VALUES | st.lists(st.fixed_dictionaries({"a": JSON_VALUES}), max_size=4))
def test_any_json_gives_a_table_or_a_clear_refusal(read, value):
    assert_table_or_clear_refusal(read_inline, value, Limits())
    assert_table_or_clear_refusal(read, json.dumps(value))


@pytest.mark.parametrize(
    ("form", "rounds"),
    [
        ("german", 200),
        ("utf-16", 100),
        ("gzip", 50),
        ("ndjson", 100),
        ("parquet", 300),
        ("npy", 300),
        ("xlsx", 15),
    ],
)
def test_a_damaged_file_gives_a_table_or_a_clear_refusal(read, form, rounds):
    whole = FORMS.get(form) or saved(np.save, np.eye(2))
    random = np.random.default_rng(0)
    for _ in range(rounds):
        octets = np.frombuffer(whole.encode() if isinstance(whole, str) else whole, np.uint8).copy()
        places = random.integers(len(octets), size=random.integers(1, 4))
        octets[places] = random.integers(random.choice([128, 256]), size=len(places))
        assert_table_or_clear_refusal(read, octets.tobytes(), limits=Limits(max_bytes=10**7))


@seeded(150)
@given(
    st.lists(
        st.tuples(st.text('ab ,;"\né', max_size=6), st.floats(-1e12, 1e12), st.integers(-(10**9), 10**9)),
        min_size=1,
        max_size=8,
    ),
    st.sampled_from([(",", "."), (";", ","), ("\t", "."), ("|", ",")]),
)
def test_what_pandas_writes_is_read_back(read, rows, marks):
    frame = pd.DataFrame([(f"x{text}x", size, count) for text, size, count in rows], columns=["w", "v", "n"])
    text = frame.to_csv(index=False, sep=marks[0], decimal=marks[1])
    assert cells(read(text, decimal=marks[1], encoding="utf-8")) == frame.to_dict("list")
