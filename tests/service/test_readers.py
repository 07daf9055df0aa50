"""Files as people save them. Expected values are written out, or are what pandas was given to save."""

import gzip
import json
import zipfile

import numpy as np
import openpyxl
import pyarrow as pa
import pytest

from service.readers import Limits, read_inline
from tests.service.files import (
    CLEAN,
    FORMS,
    PEOPLE,
    RECORDS,
    cells,
    messages,
    parquet,
    refusal,
    saved,
    xlsx,
)


@pytest.mark.parametrize("form", FORMS)
def test_every_form_reads_as_the_clean_file(read, form):
    reading = read(FORMS[form])
    assert cells(reading) == PEOPLE
    assert [column.type for column in reading.table.columns] == ["number", "category", "number", "number"]


def test_inline_objects_read_as_a_file_does(read):
    inline = read_inline(RECORDS, Limits())
    assert inline.table.profile == read(CLEAN).table.profile
    assert inline.warnings == read(CLEAN).warnings == []


@pytest.mark.parametrize(
    ("encoding", "names"),
    [
        ("cp1252", ["Besançon", "Orléans", "Nîmes", "Saint-Étienne", "Béziers"]),
        ("cp1251", ["Москва", "Новосибирск", "Екатеринбург", "Казань", "Челябинск"]),
        ("gbk", ["北京市", "上海市", "广州市", "深圳市", "成都市"]),
        ("utf-8", ["Łódź", "北京市", "Казань", "🐧", "Nîmes"]),
    ],
)
def test_code_pages_are_detected(read, encoding, names):
    text = "city,size\n" + "".join(f"{name},{size}.5\n" for size, name in enumerate(names))
    assert cells(read(text.encode(encoding)))["city"] == names


def test_an_accent_far_into_a_file_is_read(read):
    text = "city,size\n" + "Paris,1.5\n" * 150_000 + "Besançon,2\nOrléans,3\nSaint-Étienne,4\n"
    assert read(text.encode("cp1252")).table.column("city").categories()[1][1] == "Besançon"


def test_a_stated_encoding_wins(read):
    content = "city,size\nÄ,1\n".encode("cp1252")
    assert cells(read(content, "text/csv; charset=cp1251"))["city"] == ["Д"]
    assert cells(read(content, "text/csv; charset=cp1251", encoding="cp1252"))["city"] == ["Ä"]
    assert "`encoding`" in refusal(read, content, encoding="utf-8")


@pytest.mark.parametrize(
    ("written", "values"),
    [
        (["1'234.5", "(12.25)", "7.5-", "\N{MINUS SIGN}3.5", "１２"], [1234.5, -12.25, -7.5, -3.5, 12]),  # noqa: RUF001
        (["12,34,567", "1,000", "5"], [1234567, 1000, 5]),
        (["12 kg", "7.5kg", "3"], [12, 7.5, 3]),
        (["12,5 %", "7 %", "None"], [12.5, 7, np.nan]),
        (["1,234", "950", "12,000", "3,500"], [1234, 950, 12000, 3500]),
        (["1.234", "2.500", "0.125"], [1.234, 2.5, 0.125]),
    ],
)
def test_numbers_as_people_write_them(read, written, values):
    table = read("v\tw\n" + "".join(f"{cell}\tx\n" for cell in written)).table
    np.testing.assert_array_equal(table.column("v").numbers(), values)
    assert table.profile.column("v").n_bad == 0


@pytest.mark.parametrize("bad", ["about 5", "5 kg", "#DIV/0!", "inf", "1,5", "10²", "1.2.3"])
@pytest.mark.parametrize("row", [0, 2500])
def test_one_bad_cell_leaves_a_number_column_and_is_named(read, bad, row):
    sizes = [f"{size / 8}" for size in range(3000)]
    sizes[row] = bad
    reading = read("size\tkind\n" + "".join(f"{size}\tx\n" for size in sizes))
    column = reading.table.profile.column("size")
    assert (column.type, column.n_bad, column.n_missing, reading.table.n_rows) == ("number", 1, 0, 3000)
    assert f"row {row} has {bad!r}" in messages(reading)


def test_a_stored_number_keeps_its_value_among_decimal_commas():
    table = read_inline([{"v": "2,5"}, {"v": 1.234}, {"v": "3,75"}, {"v": 4}], Limits()).table
    assert table.column("v").numbers().tolist() == [2.5, 1.234, 3.75, 4]


@pytest.mark.parametrize(
    "written",
    [
        ["007", "7", "12"],
        ["1234567890123456789", "1234567890123456788", "5"],
        ["1.1", "1.10", "1.2"],
        ["+4917012345", "+4917012346", "+3361234567"],
        ["DE", "NA", "US"],
        ["None", "Mild", "Severe"],
        ["a1", "A1", "b2"],
    ],
)
def test_codes_come_through_as_typed(read, written):
    assert cells(read("v,w\n" + "".join(f"{cell},1\n" for cell in written)))["v"] == written


def test_long_integers_keep_their_digits(read):
    ids = [2**63 - 1, None, 2**63 - 2]
    assert cells(read(parquet({"v": ids})))["v"] == ids
    assert cells(read(json.dumps([{"v": each} for each in ids])))["v"] == ids


@pytest.mark.parametrize(
    ("name", "written", "expected"),
    [
        ("v", ["Yes", "no", "YES"], "boolean"),
        ("v", ["F", "M", "F"], "category"),
        ("v", ["2024-01-31", "31.01.2024", "1/31/24 9:30 PM", "31 Jan 2024", "2024-01-31T10:00:00Z"], "date"),
        ("Order date", ["45321", "45400"], "date"),
        ("created_at", ["1706659200", "1706745600"], "date"),
        ("time", ["45321", "45400"], "number"),
        ("v", [f"Called about order {order}" for order in range(12)], "text"),
        ("v", ["[0.5, 1e-3]", "[2, 3]"], "list"),
        ("v", ["[1, 2]", "[3]", "[4, 5, 6]"], "category"),
    ],
)
def test_column_types(read, name, written, expected):
    assert (
        read(f"{name}\tw\n" + "".join(f"{cell}\t1\n" for cell in written)).table.columns[0].type == expected
    )


def test_a_slip_in_a_level_is_mended_and_reported(read):
    reading = read("city,n\n" + "Orléans,1\n" * 5 + "orléans.,1\nOrle\u0301ans,1\n")
    assert set(cells(reading)["city"]) == {"Orléans"}
    assert "'orléans.' was read as 'Orléans'" in messages(reading)


@pytest.mark.parametrize(
    "content",
    [
        "1.5,2\n3,4.25\n",
        "1,5;2\n3;4,25\n",
        "Points\n\n1.5,2\n3,4.25\n",
        "  1.5   2\n  3     4.25\n",
        "[[1.5, 2], [3, 4.25]]",
        "[1.5, 2]\n[3, 4.25]\n",
        saved(np.savetxt, [[1.5, 2], [3, 4.25]]),
        saved(np.save, np.array([[1.5, 2], [3, 4.25]], ">f8", order="F")),
        xlsx(Data=[[1.5, 2], [3, 4.25]]),
    ],
    ids=lambda content: repr(content[:12]),
)
def test_numbers_without_names_are_a_matrix(read, content):
    assert read(content).table.matrix.tolist() == [[1.5, 2], [3, 4.25]]


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        ("1.5,cat\n2.5,dog\n", {}, {"x0": [1.5, 2.5], "x1": ["cat", "dog"]}),
        ("land,2019,2020\nPeru,1.5,2\n", {}, {"land": ["Peru"], "2019": [1.5], "2020": [2]}),
        ("0,1,2\n.5,1.5,2.5\n", {}, {"0": [0.5], "1": [1.5], "2": [2.5]}),
        (",a\n0,1.5\n4,2.5\n", {}, {"index": [0, 4], "a": [1.5, 2.5]}),
        ("a,a,\n1,2,3\n", {}, {"a": [1], "a_2": [2], "column_3": [3]}),
        ("a,b\nNA,NA\n1,2\n", {}, {"a": [None, 1], "b": [None, 2]}),
        ("sex,age\nm,\nf,3\n", {}, {"sex": ["m", "f"], "age": [None, 3]}),
        ('"a"\t"b"\n"x"\t1\t2\n"y"\t3\t4\n', {}, {"index": ["x", "y"], "a": [1, 3], "b": [2, 4]}),
        ("who,n\nAda,1\nBo,3\nTotal,4\nAverage,2\n", {}, {"who": ["Ada", "Bo"], "n": [1, 3]}),
        ("firm,n\nShell,5\nTotal,7\n", {}, {"firm": ["Shell", "Total"], "n": [5, 7]}),
        ("tag,n\n#1,5\n#2,\n", {}, {"tag": ["#1", "#2"], "n": [5, None]}),
        ('a,b\n"x\n\ny",1\n', {}, {"a": ["x\n\ny"], "b": [1]}),
        ('a,b\n"x,"" y, ""z",1\n', {}, {"a": ['x," y, "z'], "b": [1]}),
        ("7,8\n1,2\n", {"header": True}, {"7": [1], "8": [2]}),
        ("a,b\nc,d\n", {"header": False}, {"x0": ["a", "c"], "x1": ["b", "d"]}),
        ("a;b\n1.234;5\n", {"decimal": ","}, {"a": [1234], "b": [5]}),
        ("a;b\n1.234;5\n", {"decimal": "."}, {"a": [1.234], "b": [5]}),
        ("a\n1,5\n2,5\n", {"delimiter": ";"}, {"a": [1.5, 2.5]}),
        ('[{"a": {"b": 1, "c": {"d": 2}}}, {"a": null}]', {}, {"a.b": [1, None], "a.c.d": [2, None]}),
    ],
)
def test_layouts(read, content, options, expected):
    assert cells(read(content, **options)) == expected


@pytest.mark.parametrize(
    "kind", [pa.list_(pa.float32()), pa.large_list(pa.float32()), pa.list_(pa.float32(), 2)], ids=str
)
def test_a_parquet_list_column_stays_float32(read, kind):
    table = read(parquet({"id": ["a", "b", "c"], "v": pa.array([[1, 2], [3, 4], [5, 6]], kind)})).table
    assert table.column("v").numbers().dtype == np.float32
    assert table.column("v").numbers().tolist() == [[1, 2], [3, 4], [5, 6]]


def test_parquet_types(read):
    stored = {
        "when": pa.array([0, None], pa.date32()),
        "level": pa.array(["a", "b"]).dictionary_encode(),
        "price": pa.array(["1.250", None]).cast(pa.decimal128(6, 3)),
        "flag": [True, None],
        "place": [{"lat": 1.5}, None],
        "vector": [None, [1.0, 2.0]],
        "tags": [["a"], ["b", "c"]],
        "key": [b"\xff", b"\x00a"],
        "nothing": [None, None],
    }
    assert cells(read(parquet(stored))) == {
        "when": ["1970-01-01", None],
        "level": ["a", "b"],
        "price": [1.25, None],
        "flag": [True, None],
        "place.lat": [1.5, None],
        "vector": [None, [1, 2]],
        "tags": ['["a"]', '["b","c"]'],
        "key": ["ff", "0061"],
        "nothing": [None, None],
    }


def test_a_sheet_is_chosen_by_name_or_position(read):
    content = xlsx(May=[["a"], [1], [2]], June=[["a"], [3], [4]])
    assert "ambiguous_file: Several sheets hold data. Give `sheet`: one of 'May', 'June'" in refusal(
        read, content
    )
    assert cells(read(content, sheet="june")) == cells(read(content, sheet="2")) == {"a": [3, 4]}
    assert "no sheet 'July'" in refusal(read, content, sheet="July")


def zipped(file):
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("data.csv", CLEAN)


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        ("", {}, "empty_data"),
        ("a,b\n", {}, "empty_data"),
        ("[]", {}, "empty_data"),
        ("a;b\n1.234;5\n", {}, "ambiguous_file: In column 'a', 1.234 could be"),
        ("a\tb\n1,234\t5\n", {}, "`decimal=,`"),
        ("a\n1,5\n2,5\n", {}, "`delimiter=;`"),
        ("oops,2.5\n1,3.5\n2,4.5\n", {}, "`header=true`"),
        ("a,b\n1,2\n\n3\n4,5\n", {}, "invalid_data: Line 4 has 1 cell(s) where 2"),
        ("a,b\n1,2,3\n4,5,6\n", {}, "Line 2 has 3 cell(s) where 2"),
        ("1,2\n3,4,5\n6,7,8\n", {}, "Line 1 has 2 cell(s) where 3"),
        ("5\n3,4\n6,7\n", {}, "Line 1 has 1 cell(s) where 2"),
        ('a,b\n1,x\n2,"y\n3,z\n', {}, "never closed"),
        ("[[1, 2], [3]]", {}, "Row 1 has 1 value(s), but row 0 has 2"),
        ('[[1, 2], [3, "x"]]', {}, "Row 1, column 1 holds 'x'"),
        ('[{"a": 1}, [2]]', {}, "Row 1 is '[2]'"),
        ('[{"v": [1.5, 2]}, {"v": [1.5, 2]}, {"v": [3.5]}]', {}, "row 2 has a list of 1"),
        ('[{"v": [1.5, 2]}, {"v": [1.5, "x"]}]', {}, "the list in row 1"),
        ('{"a": 1}\n{"a": 2}\n{"a": 3,}', {}, "at line 3"),
        ('// rows\n{"a": 1, "b": 2}\n{"a": 2, "b": 3}', {}, "invalid_json"),
        (saved(np.save, np.array([{}, 1])), {}, "never unpickled"),
        (saved(np.save, np.zeros((2, 2, 2))), {}, "shape is (2, 2, 2)"),
        (saved(np.save, np.zeros(9))[:-8], {}, "cut short"),
        (FORMS["gzip"][:-9], {}, "cut short"),
        (FORMS["parquet"][:-9], {}, "cut short"),
        (FORMS["xlsx"][:-99], {}, "cut short"),
        (saved(zipped), {}, "unsupported_media_type"),
        ("<!DOCTYPE html><p>Sign in", {}, "unsupported_media_type"),
        (CLEAN, {"media_type": "application/x-npy"}, "declared as npy"),
        (CLEAN, {"sheet": "1"}, "`sheet` does not apply to CSV"),
        (CLEAN, {"encoding": "zlib"}, "no text encoding 'zlib'"),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_refusals_name_the_cause(read, content, options, expected):
    assert expected in refusal(read, content, **options)


@pytest.mark.parametrize("form", ["clean", "title", "json", "ndjson", "parquet", "xlsx", "npy"])
def test_limits_on_rows_and_columns_are_exact(read, form):
    content = FORMS.get(form) or saved(np.save, np.zeros((4, 4)))
    assert read(content, limits=Limits(max_rows=4, max_columns=4)).table.n_rows == 4
    assert "too_large: The data has over 3 rows" in refusal(read, content, limits=Limits(max_rows=3))
    assert "too_large: The data has 4 columns" in refusal(read, content, limits=Limits(max_columns=3))


def far_corners():
    workbook = openpyxl.Workbook()
    workbook.active["A1"] = workbook.active["XFD1048576"] = 1
    return saved(workbook.save)


@pytest.mark.parametrize(
    "make",
    [
        lambda: gzip.compress(b"0\n" * 1_000_000),
        lambda: parquet({"a": np.zeros(1_000_000)}),
        lambda: parquet({"a": pa.DictionaryArray.from_arrays(np.zeros(50_000, np.int32), ["x" * 100_000])}),
        lambda: xlsx(Data=[[f"{row}" + "x" * 30_000] for row in range(50)]),
        far_corners,
        lambda: json.dumps([{f"k{row}": 1} for row in range(2000)]),
        lambda: saved(
            np.lib.format.write_array_header_1_0,
            {"descr": "<f8", "fortran_order": False, "shape": (10**7, 999)},
        ),
    ],
    ids=["gzip", "parquet", "parquet text", "xlsx", "xlsx corners", "sparse json", "npy header"],
)
def test_a_small_file_that_unpacks_past_the_limit_is_refused(read, make):
    content = make()
    assert len(content) < 100_000
    assert refusal(read, content, limits=Limits(max_bytes=1_000_000)).startswith("too_large: Unpacked")


def test_deep_nesting_is_refused(read):
    nested = [{"a": {"b": {"c": 1}}}]
    for content in (json.dumps(nested), parquet(pa.Table.from_pylist(nested))):
        assert cells(read(content, limits=Limits(max_depth=3))) == {"a.b.c": [1]}
        assert "nested over 2 deep" in refusal(read, content, limits=Limits(max_depth=2))
    assert refusal(read, "[" * 100_000).startswith("invalid_json")
