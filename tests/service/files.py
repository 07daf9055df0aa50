"""One small table, in the forms that people save it in."""

import gzip
import io
import json

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from core.errors import CoveyError
from service.readers import Limits

PEOPLE = {
    "id": ["007", "012", "340", "055"],
    "city": ["Lyon", "Oslo, Norway", "Lyon", None],
    "income": [1234.5, 980.25, None, 20100.0],
    "visits": [3, 1, 4, 1],
}
CLEAN = 'id,city,income,visits\n007,Lyon,1234.5,3\n012,"Oslo, Norway",980.25,1\n340,Lyon,,4\n055,,20100,1\n'
GERMAN = "id;city;income;visits\n007;Lyon;1.234,5;3\n012;Oslo, Norway;980,25;1\n340;Lyon;;4\n055;;20.100;1\n"
HEADER, BODY = CLEAN.split("\n", 1)
DEFAULT_LIMITS = Limits()


def cells(reading):
    return {column.name: column.cells() for column in reading.table.columns}


def messages(reading):
    return " ".join(notice.message for notice in reading.warnings)


def refusal(action, *arguments, **options):
    with pytest.raises(CoveyError) as caught:
        action(*arguments, **options)
    return f"{caught.value.code}: {caught.value.detail}"


def saved(write, *arguments, **options):
    file = io.BytesIO()
    write(file, *arguments, **options)
    return file.getvalue()


def parquet(columns):
    return saved(lambda file: pq.write_table(pa.table(columns), file, compression="zstd"))


def xlsx(**sheets):
    workbook = openpyxl.Workbook()
    workbook.remove(workbook.active)
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(row)
    return saved(workbook.save)


ROWS = [list(PEOPLE), *zip(*PEOPLE.values(), strict=True)]
RECORDS = [dict(zip(PEOPLE, row, strict=True)) for row in ROWS[1:]]
FORMS = {
    "clean": CLEAN,
    "gzip": gzip.compress(CLEAN.encode()),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16 without a mark": CLEAN.encode("utf-16-be"),
    "windows lines": CLEAN.replace("\n", "\r\n"),
    "mac lines": CLEAN.replace("\n", "\r"),
    "german": GERMAN,
    "french": GERMAN.replace(".", "\u202f"),
    "tabs": GERMAN.replace(";", "\t"),
    "excel's hint": "sep=;\n" + GERMAN,
    "thousands": CLEAN.replace("1234.5", '"1,234.50"').replace("20100", '"20,100"'),
    "money": CLEAN.replace("1234.5", '"$1,234.50"').replace("20100", "$20100").replace("980", "$ 980"),
    "spaces": CLEAN.replace(",", " , ").replace("Oslo ,  ", "Oslo, "),
    "blank words": CLEAN.replace("Lyon,,", "Lyon,#N/A,").replace("055,,", "055,NA,"),
    "blank rows": f"\n{HEADER}\n\n,,,\n  \n{BODY},,,\n\n",
    "title": f"Our customers\nMay, 2024\n\n{CLEAN}",
    "padded title": f"Our customers,,,\nRows:,4,,\n,,,\n{CLEAN}",
    "comments": f"# exported today, at noon\n{CLEAN}# the end\n",
    "group names": f"Who,,What,\n{CLEAN}",
    "units": f"{HEADER}\n,,EUR,(per year)\n{BODY}",
    "totals and a note": CLEAN + "Total,,22314.75,9\n\nSource: our shop,,,\n",
    "trailing delimiter": CLEAN.replace("\n", ",\n"),
    "trailing delimiter below the header": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "two files joined": CLEAN.replace("340,", f"{HEADER}\n340,"),
    "json": json.dumps(RECORDS, indent=1),
    "json with NaN": json.dumps(RECORDS).replace('"income": null', '"income": NaN'),
    "json, wrapped": json.dumps({"count": 4, "items": RECORDS}),
    "json, by column": json.dumps(PEOPLE),
    "json, pandas": pd.DataFrame(PEOPLE).to_json(),
    "json, pandas split": pd.DataFrame(PEOPLE).to_json(orient="split"),
    "json, a key in capitals": json.dumps(RECORDS).replace('"visits": 4', '"Visits": 4'),
    "ndjson": "\n".join(map(json.dumps, RECORDS)),
    "parquet": parquet(PEOPLE),
    "xlsx": xlsx(Data=ROWS),
    "xlsx, dressed": xlsx(Notes=[["Read me"]], Data=[["Customers"], [], *ROWS, ["Total", None, 22314.75, 9]]),
}
