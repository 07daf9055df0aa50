"""Jobs that tests of the service share: a tiny one, and one that runs until it is stopped."""

import numpy as np

from tests.servers import eventually

POINTS = [[0, 2], [0, 0], [1.5, 0], [5, 0], [5, 2]]
TWO_MEANS = {"name": "kmeans", "k": 2}
SMALL = {"data": POINTS, "algorithm": TWO_MEANS}


def restarts(count):
    """On `noise()`, each restart takes a few tenths of a second."""
    return {"name": "kmeans", "k": 40, "n_init": count, "tol": 0}


def noise(n_rows=10_000):
    return np.random.default_rng(0).uniform(size=(n_rows, 8))


def start_endless(api, **spec):
    """The id of a job that is running on the main queue, with many minutes to go."""
    job_id = api.submit(dataset=api.upload(noise(50_000))["id"], algorithm=restarts(1000), **spec)
    eventually(lambda: api.status(job_id) != "queued")
    return job_id
