"""Runs jobs in the core alone, with their stored parts passed through bytes as a store would."""

import json

import numpy as np
import pytest

from core import pipeline
from core.arrays import Packed
from core.assessment import assess
from core.errors import CoveyError
from core.finished import Finished
from core.spec import JobSpec
from core.table import Table


def table_of(data):
    """A dict is named columns; anything else is a matrix."""
    if isinstance(data, Table):
        return data
    return Table.of_columns(data) if isinstance(data, dict) else Table.of_matrix(data)


def kmeans(k, **parameters):
    return {"name": "kmeans", "k": k, **parameters}


def given(labels):
    return {"name": "given", "labels": labels if isinstance(labels, str) else np.asarray(labels).tolist()}


def blobs(centers, sizes, spread=0.3, seed=0):
    """The rows, and the blob of each."""
    truth = np.repeat(np.arange(len(centers)), sizes)
    means = np.array(centers, float)[truth]
    return means + spread * np.random.default_rng(seed).normal(size=means.shape), truth


class Job:
    def __init__(self, data, algorithm, earlier=None, cut_from=None, **fields):
        self.table = table_of(data)
        spec = JobSpec.model_validate({"algorithm": algorithm, **fields})
        earlier = earlier and earlier.finished
        assess(spec, self.table.profile, earlier)
        outcome = pipeline.run(spec, self.table, earlier=earlier, cut_from=cut_from)
        self.spec = json.loads(json.dumps(outcome.spec))
        self.labels = outcome.labels.tolist()
        self.result = json.loads(outcome.result.model_dump_json())
        self.stored = {name: _through_bytes(packed) for name, packed in outcome.stored.items()}
        self.finished = Finished(self.stored.__getitem__, lambda: self.table)

    def __getitem__(self, field):
        return self.result[field]

    @property
    def warnings(self):
        return {warning["code"]: warning["message"] for warning in self["warnings"]}

    @property
    def points(self):
        return self.finished.fitted_rows.space.points

    def predict(self, data):
        return json.loads(self.finished.predict(table_of(data)).model_dump_json())

    def rows(self, start=0, stop=10**9, **options):
        return {column.name: column.cells() for column in self.finished.rows(start, stop, **options)}


def _through_bytes(packed):
    arrays = {
        name: np.frombuffer(bytearray(array.tobytes()), array.dtype.str).reshape(array.shape)
        for name, array in packed.arrays.items()
    }
    return Packed(json.loads(json.dumps(packed.meta, allow_nan=False)), arrays)


def refusal(data, algorithm, earlier=None, **fields):
    """The error given at submission, from the profile alone."""
    spec = JobSpec.model_validate({"algorithm": algorithm, **fields})
    with pytest.raises(CoveyError) as caught:
        assess(spec, table_of(data).profile, earlier and earlier.finished)
    return caught.value
