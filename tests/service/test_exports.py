import csv
import io

import numpy as np
import pyarrow.parquet as pq

from core.table import Column
from service import exports

CELLS = {
    "id": ["007", 'say "hi", twice\n', None],
    "long": [2**63 - 1, None, 5],
    "cluster": [0, -1, 2],
    "distance": [0.1, None, 1e-30],
    "member": [True, False, None],
    "vector": [[1.5, 2.0], [3.0, 4.0], [5.0, 6.0]],
}
COLUMNS = [Column.of(name, cells) for name, cells in CELLS.items()]


def batches(columns):
    return exports.batches_of(lambda *ends: [each.take(slice(*ends)) for each in columns], len(columns[0]))


def as_csv(columns):
    return list(csv.reader(io.StringIO(b"".join(exports.stream_csv(batches(columns))).decode(), newline="")))


def as_parquet(columns):
    return pq.read_table(io.BytesIO(b"".join(exports.stream_parquet(batches(columns))))).to_pydict()


def test_json_and_parquet_keep_every_cell():
    assert as_parquet(COLUMNS) == CELLS
    assert [list(row.values()) for row in exports.json_rows(COLUMNS)] == [
        list(row) for row in zip(*CELLS.values(), strict=True)
    ]


def test_csv_keeps_every_cell():
    assert as_csv(COLUMNS) == [
        list(CELLS),
        ["007", "9223372036854775807", "0", "0.1", "true", "[1.5, 2]"],
        ['say "hi", twice\n', "", "-1", "", "false", "[3, 4]"],
        ["", "5", "2", "1e-30", "", "[5, 6]"],
    ]


def test_formulas_stay_text_in_csv_headers_too():
    formulas = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\tx", " =1", '=HYPERLINK("a","b")']
    column = Column.of("=name", [*formulas, "-5", "a=b"])
    assert [row[0] for row in as_csv([column])] == [f"'{text}" for text in ["=name", *formulas]] + [
        "-5",
        "a=b",
    ]
    assert as_parquet([column]) == {"=name": [*formulas, "-5", "a=b"]}


def test_many_batches_make_one_file():
    wide = np.arange(3000 * 400, dtype=np.float32).reshape(3000, 400)
    wide[1] = np.nan
    columns = [Column.of("row", list(range(3000))), Column.of("vector", wide)]
    assert len(list(batches(columns))) > 1
    assert [row[0] for row in as_csv(columns)] == ["row", *map(str, range(3000))]
    assert as_parquet(columns)["vector"] == [wide[0].tolist(), None, *wide[2:].tolist()]
