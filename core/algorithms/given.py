"""A clustering made elsewhere, to be scored and profiled."""

from typing import Annotated, ClassVar, Literal

from pydantic import Field, StrictBool, StrictFloat, StrictInt

from core.algorithms.base import IDENTITY, About, Algorithm, Fit, Frame, Shape
from core.distances.space import Space
from core.run import Run

Int64 = Annotated[StrictInt, Field(gt=-(2**63), lt=2**63)]
LabelList = Annotated[list[Int64 | str | StrictBool | StrictFloat | None], Field(fail_fast=True)]


class Given(Algorithm):
    """Score and profile a clustering made elsewhere."""

    about: ClassVar[About] = About(
        use_when="You have labels already, and want their metrics and traits, or to predict from them.",
        cost="One pass over the rows, then the metrics.",
        paper="None: nothing is fitted.",
        weights=True,
        float32=True,
    )

    name: Literal["given"] = "given"
    labels: str | LabelList
    """A column's name, or a label for each row. Only -1 and a blank are noise."""

    def seconds(self, shape: Shape) -> float:
        return 1e-7 * shape.n_rows

    def memory(self, shape: Shape) -> float:
        return 50 * shape.n_rows

    def fit(self, space: Space, run: Run, frame: Frame = IDENTITY) -> Fit:
        raise TypeError("The labels come with the table, so the pipeline reads them.")
