import json
import subprocess
import sys

import numpy as np
import pytest

from core.arrays import Packed
from core.errors import CoveyError
from core.table import Column, Table
from core.table.table import side_by_side

RANDOM = np.random.default_rng(0)


def profile_of(cells, name="value"):
    return Table.of_columns({name: cells}).profile.columns[0]


def test_a_float32_matrix_is_never_copied():
    rows = RANDOM.random((50, 3), np.float32)
    table = Table.unpack(Table.of_matrix(rows).pack())
    assert table.matrix.dtype == np.float32
    assert np.shares_memory(table.matrix, rows)


def test_a_flat_list_is_one_column():
    assert Table.of_matrix([1, 2, 3]).matrix.tolist() == [[1], [2], [3]]


@pytest.mark.parametrize("rows", [[], [[]], np.empty((0, 3))])
def test_empty_data_is_refused(rows):
    with pytest.raises(CoveyError) as refusal:
        Table.of_matrix(rows)
    assert refusal.value.code == "empty_data"


@pytest.mark.parametrize("n_rows", [30, 9001])
def test_a_matrix_profile_places_each_fault(n_rows):
    rows = RANDOM.normal(size=(n_rows, 3))
    rows[5], rows[7, 0], rows[-1, 1] = 0, np.nan, -np.inf
    profile = Table.of_matrix(rows).profile
    first, second, third = profile.columns
    assert (first.n_missing, first.first_missing, first.n_bad) == (1, 7, 0)
    assert [(cell.row, cell.value) for cell in second.bad_cells] == [(n_rows - 1, "-inf")]
    assert (first.min, second.min) == (np.nanmin(rows[:, 0]), rows[:-1, 1].min())
    assert (third.min, third.max) == (rows[:, 2].min(), rows[:, 2].max())
    assert profile.first_zero_row == 5


def test_columns_come_back_from_their_stored_form_as_typed():
    cells = {
        "long": [1234567890123456789, None, 1234567890123456788],
        "count": [1, None, 3],
        "size": [0.5, 2.0, None],
        "code": ["007", "猫", None],
        "member": [True, None, False],
        "vector": [[1.0, 2.0], [0.0, 0.0], [3.0, 4.0]],
    }
    meta, arrays = Table.of_columns(cells).pack()
    table = Table.unpack(Packed(json.loads(json.dumps(meta, allow_nan=False)), arrays))
    assert repr({column.name: column.cells() for column in table.columns}) == repr(cells)
    assert (table.profile.column("vector").width, table.profile.column("vector").first_zero_row) == (2, 1)


def test_columns_are_stacked_into_rows():
    first, second = RANDOM.random((2, 600_000))
    stacked = side_by_side([second, first])
    assert stacked.flags.c_contiguous
    assert np.array_equal(stacked, np.column_stack([second, first]))


def test_any_column_gives_levels():
    codes, levels = Column.of("region", [3.0, None, 1.5, 3.0]).categories()
    assert (codes.tolist(), levels) == ([1, -1, 0, 1], ["1.5", "3"])


@pytest.mark.parametrize(
    ("name", "cells", "expected"),
    [
        ("n", list(range(20)), "counter"),
        ("n", [*range(1, 9), *range(1, 13), *range(1, 6)], "counter"),
        ("n", [1, 2, 3] * 10, "counter"),
        ("n", list(range(20, 0, -1)), "counter"),
        ("n", [1, 2, 3], None),
        ("n", [0, 1] * 20, None),
        ("n", RANDOM.integers(1, 4, 200).tolist(), None),
        ("n", (RANDOM.permutation(300) + 1000).tolist(), "id"),
        ("income", RANDOM.choice(10**6, 300, replace=False).tolist(), None),
        ("CustomerID", [17, 5, 17], "id"),
        ("Order No.", [170, 52, 9], "id"),
        ("humid", [17, 5, 17], None),
        ("n", [f"u{row}" for row in range(20)], "id"),
        ("n", ["a", "b"] * 10, None),
        ("n", [4, None, 4], "constant"),
    ],
)
def test_columns_that_describe_no_row_are_recognised(name, cells, expected):
    assert profile_of(cells, name).looks_like == expected


def test_distinct_numbers_are_counted_past_the_first_rows_and_up_to_a_cap():
    assert profile_of([0] * 9000 + [1, 2]).n_distinct == 3
    assert profile_of(RANDOM.random(9000)).n_distinct == 1000


def test_names_match_whatever_their_case_and_spaces_unless_two_would():
    profile = Table.of_columns({"Body Mass": [1], "a": [1], "A": [1], "a b": [1], "AB": [1]}).profile
    assert profile.column(" body_mass").name == "Body Mass"
    assert profile.column("A").name == "A"
    with pytest.raises(CoveyError, match="could mean 'a b' or 'AB'"):
        profile.column("ab")
    with pytest.raises(CoveyError, match="Did you mean 'Body Mass'"):
        profile.column("body mas")


def test_workers_need_no_arrow():
    script = "import sys, core.table; print('pyarrow' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"
