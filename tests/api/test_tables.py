"""Tables, and what is asked of a finished job, over HTTP."""

import numpy as np
import pytest

from tests.servers import WAIT, expect

SHOPS = """shop,sales,staff,kind,opened,row
007,100,2,kiosk,2020-01-05,a
008,110,,kiosk,2020-02-05,b
009,120,3,kiosk,2020-03-05,c
010,900,20,market,2021-01-05,d
011,950,22,market,2021-02-05,e
012,,,market,2021-03-05,f
"""
TWO_MEANS = {"name": "kmeans", "k": 2}


def post(api, job, route, **body):
    return api.post(f"/v1/jobs/{job['id']}/{route}", json=body, headers=WAIT)


@pytest.fixture(scope="module")
def shops(api):
    """A job whose dataset is gone."""
    dataset = api.upload(SHOPS)["id"]
    job = api.job(dataset=dataset, algorithm=TWO_MEANS, id_column="Shop", exclude=["row"])
    api.delete(f"/v1/datasets/{dataset}").raise_for_status()
    return job


def test_a_table_needs_no_preparation(shops):
    result = shops["result"]
    assert result["labels"] == [0, 0, 0, 1, 1, -1]
    assert result["features"] == ["sales", "staff", "kind"]
    assert result["centers"] == [pytest.approx(row) for row in ([110, 5.5, "kiosk"], [925, 21, "market"])]
    assert {"scaled", "imputed", "rows_dropped"} <= {warning["code"] for warning in result["warnings"]}
    assert result["clusters"][0]["exemplars"][0] == {"row": 2, "id": "009"}


def test_rows_come_in_pages_with_ids_as_typed(api, shops):
    path = f"/v1/jobs/{shops['id']}/rows"
    first = expect(api.get(path, params={"limit": 4, "input": True}), 200)
    second = expect(api.get(path, params={"cursor": first["next_cursor"]}), 200)
    assert {"row": 0, "shop": "007", "cluster": 0, "input.row": "a"}.items() <= first["items"][0].items()
    assert [(row["row"], row["role"]) for row in second["items"]] == [(4, None), (5, "dropped")]
    assert api.get(path, params={"format": "csv"}).text.splitlines()[-1] == "5,012,-1,,,dropped"
    assert expect(api.get(path, params={"memberships": True}), 422)["code"] == "unsupported_combination"


def test_predict_at_once_and_as_a_job(api, shops):
    rows = [{"KIND": "mall", "staff": 25, "sales": 990}, {"KIND": "kiosk", "staff": None, "sales": 90}]
    answer = expect(post(api, shops, "predict", data=rows), 200)
    assert answer["labels"] == [1, 0]
    assert {warning["code"] for warning in answer["warnings"]} == {"imputed", "unseen_category"}
    result = api.result(data=rows, algorithm={"name": "predict", "job": shops["id"]})
    assert (result["labels"], result["centers"]) == ([1, 0], shops["result"]["centers"])
    assert expect(post(api, shops, "predict", data=[{"sales": 1}]), 422)["code"] == "unknown_column"


def test_numbers_survive_a_new_order_of_sizes(api, shops):
    grown = SHOPS + "013,940,21,market,2022-01-05,g\n014,930,19,market,2022-02-05,h\n"
    spec = {"algorithm": TWO_MEANS, "id_column": "shop", "exclude": ["row"], "align_to": shops["id"]}
    result = api.result(dataset=api.upload(grown)["id"], **spec)
    assert (result["labels"], result["cluster_ids"]) == ([0, 0, 0, 1, 1, -1, 1, 1], [1, 0])
    assert (result["alignment"]["matched_on"], result["alignment"]["kept"]) == ("ids", [0, 1])


def test_a_cut_keeps_the_preparation_and_can_predict(api):
    rows = [{"x": x} for x in (0, 1, None, 10, 12, 50)]
    tree = api.job(data=rows, algorithm={"name": "agglomerative", "k": 2}, ids=list("abcdef"))
    job = expect(post(api, tree, "cut", k=3), 201)
    assert job["result"]["labels"] == [0, 0, -1, 1, 1, 2]
    assert expect(post(api, job, "predict", data=[{"x": 40}, {"x": 9}]), 200)["labels"] == [2, 1]
    assert expect(api.get(f"/v1/jobs/{job['id']}/rows"), 200)["items"][3]["id"] == "d"
    assert expect(post(api, tree, "cut", k=7), 422)["code"] == "too_few_rows"


@pytest.mark.parametrize(
    ("data", "distance", "words"),
    [
        ([[0, 1], [2, 0]], "precomputed", "pair (0, 1)"),
        ([[0, np.nan], [1, 0]], "precomputed", "pair (0, 1)"),
        ([[1, 2], [3, 3]], "correlation", "Row 1 is constant"),
        ([{"a": 1, "b": 2}, {"a": 0, "b": 0}], "cosine", "Row 1 is all zeros"),
        (
            [{"a": "1.5"}, {"a": "2"}, {"a": "3"}, {"a": "4 kg"}],
            "euclidean",
            "Row 3, column 'a' holds '4 kg'",
        ),
    ],
)
def test_bad_inline_data_is_refused_naming_the_place(api, data, distance, words):
    problem = api.refusal(data=data, distance=distance, algorithm={"name": "kmedoids", "k": 1})
    assert words in problem["detail"]
