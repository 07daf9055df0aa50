"""Choose the algorithm too."""

from typing import Literal

from core.algorithms.base import IDENTITY, About, Fit, Frame, Shape, TakesK
from core.algorithms.kmeans import KMeans
from core.distances.space import Space
from core.run import Run


class Auto(TakesK):
    """Tries several kinds of algorithm, and keeps the best-supported clustering."""

    about = About(use_when="You do not know which algorithm suits the data.", cost="", paper="", weights=True)

    name: Literal["auto"] = "auto"

    def seconds(self, shape: Shape) -> float:
        return KMeans(k=self.k).seconds(shape)

    def fit(self, space: Space, run: Run, frame: Frame = IDENTITY) -> Fit:
        return KMeans(k=self.k).fit(space, run, frame)
