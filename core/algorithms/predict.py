"""A finished job's model, applied to other rows."""

from typing import ClassVar, Literal

from core.algorithms.base import IDENTITY, About, Algorithm, Fit, Frame, Shape
from core.distances.space import Space
from core.run import Run


class Predict(Algorithm):
    """Label this data with a finished job's model."""

    about: ClassVar[About] = About(
        use_when="You want an earlier job's clusters for more new rows than its /predict route takes.",
        cost="One search per row, among the centers or among the earlier job's rows.",
        paper="None: nothing is fitted.",
        weights=True,
        float32=True,
    )

    name: Literal["predict"] = "predict"
    job: str
    """The id of a job that succeeded. Its features, preparation and distance apply."""

    def seconds(self, shape: Shape) -> float:
        return 2e-8 * shape.n_rows * shape.n_features

    def fit(self, space: Space, run: Run, frame: Frame = IDENTITY) -> Fit:
        raise TypeError("The model belongs to another job, so the pipeline applies it.")
