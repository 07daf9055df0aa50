from sklearn.metrics import adjusted_rand_score

from tests.core.shapes import rings


def test_data_alone_gets_an_answer_whose_spec_repeats_it(api):
    rows, truth = rings(800)
    job = api.job(data=rows)
    assert adjusted_rand_score(truth, job["result"]["labels"]) == 1
    assert job["result"]["selection"]["reason"]
    again = api.result(**job["spec"] | {"data": rows})
    assert (again["labels"], again["selection"]) == (job["result"]["labels"], None)
