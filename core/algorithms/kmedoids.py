"""k-medoids: clusters about rows of the data, under any distance."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field

from core.algorithms.base import IDENTITY, About, Count, Fit, Frame, Shape, TakesK
from core.algorithms.checks import check_k, check_trace
from core.arrays import Array, Floats, Indices
from core.distances.blocks import nearest
from core.distances.space import Space
from core.distances.tiles import expanded
from core.labels import canonical
from core.medoids import classic
from core.medoids.search import Search, kept_candidates, sample_with
from core.medoids.swaps import Service
from core.run import Run
from core.schema import Output
from core.seeding import draw, seed_rows

RowNumbers = Annotated[list[Annotated[int, Field(ge=0, le=2**31 - 1, strict=True)]], Field(min_length=1)]

_MOST_SWAPS_SHOWN = 10_000  # in one round
_CLARA_SAMPLES = 5


class KMedoidsDetails(Output):
    medoids: list[int]
    """Row numbers."""
    total_deviation: float
    """The sum of the distances from each row to its medoid."""
    n_swaps: int
    """In the start that won."""
    sample_size: int | None = None
    """The rows that the search ran on, where that was not all of them."""


@dataclass
class _Outcome:
    medoids: Indices
    labels: Array
    deviation: float
    n_swaps: int
    history: list[Indices] = field(default_factory=list)
    """With `trace`: the medoids at the start and after each step."""
    costs: list[Floats] = field(default_factory=list)
    """With `trace` and PAM: those of all swaps from each state in `history`."""

    @classmethod
    def of(cls, service: Service, n_swaps: int, history: list[Indices]) -> "_Outcome":
        return cls(service.medoids, service.nearest, service.deviation, n_swaps, history)


class KMedoids(TakesK):
    """k rows that minimise the total distance from each row to its nearest one."""

    about = About(
        use_when="Centers that must be real rows; any distance, mixed columns included; outliers.",
        cost="Time rows squared x features, memory rows x k. With clara, time is linear in the rows too.",
        paper="Kaufman and Rousseeuw, Finding groups in data (1990); Schubert and Rousseeuw, Fast and eager "
        "k-medoids clustering (2021)",
        details=KMedoidsDetails,
        weights=True,
        examples=(
            {"k": 3},
            {"k": 3, "init": "random"},
            {"k": 3, "method": "pam"},
            {"k": 3, "method": "alternate"},
            {"k": 3, "method": "clara"},
        ),
    )

    name: Literal["kmedoids"] = "kmedoids"
    method: Literal["fasterpam", "pam", "alternate", "clara"] = "fasterpam"
    init: Literal["kmeans++", "build", "random"] | RowNumbers | None = None
    """How to start, or the row numbers of the starting medoids. Omitted: `build` for pam, else `kmeans++`."""
    n_init: Annotated[Count, Field(le=1000)] | None = None
    """Starts to try, or clara's samples; the lowest deviation wins. Omitted: more on smaller data."""
    refine: bool | None = None
    """With fasterpam: each later start is the best so far with some medoids moved. Omitted: on, unless `init`
    is given."""
    sample_size: Count | None = None
    """The rows in each of clara's samples. Omitted: 2,000, or 80 + 4k if that is more."""
    trace: bool = False
    """Add the artifact `trace`: the medoids after each step; and, with pam, `swaps`. At most 1,000 rows."""

    def finds_k(self) -> bool:
        return isinstance(self.init, list)

    @property
    def largest_k(self) -> int:
        return len(self.init) if isinstance(self.init, list) else super().largest_k

    def check(self, shape: Shape) -> None:
        k, rows = self.largest_k, shape.n_rows
        check_k(self, shape)
        check_trace(self, self.trace, shape)
        if isinstance(self.init, list) and len(set(self.init)) < k:
            self.refuse("init names a row twice: give different rows.", "init")
        if self.method != "fasterpam":
            self.refuse_unused({"refine": "it needs method fasterpam"})
        if self.method != "clara":
            self.refuse_unused({"sample_size": "it needs method clara"})
        if self.sample_size is not None and self.sample_size < min(k, rows):
            self.refuse(f"A sample must hold the medoids: make sample_size at least {k}.", "sample_size")
        if (self.n_init or 1) > 1 and not self._starts_differ:
            self.refuse("Every start would be the same: leave n_init out, or use a random init.", "n_init")
        if self.refine and self.n_init == 1:
            self.refuse("refine makes the later starts, so it needs an n_init over 1, or none.", "refine")
        if self.trace and self.method == "pam" and k * (rows - k) > _MOST_SWAPS_SHOWN:
            self.refuse(f"trace lists at most {_MOST_SWAPS_SHOWN} swaps a round: use fewer rows.", "trace")

    def memory(self, shape: Shape) -> float:
        rows, k = shape.n_rows, self.largest_k
        searched = min(rows, self._sample_size) if self.method == "clara" else rows
        matrix = min(searched, classic.KEPT_ROWS) ** 2 if self._init == "build" or self.method == "pam" else 0
        tables = {"pam": 5 * rows, "alternate": 3 * rows}.get(
            self.method, searched + 4 * min(searched, 40 * k)
        )
        stored = 8 * (matrix + searched * kept_candidates(searched, k) + k * tables)
        return stored + 8 * rows * shape.n_features * (2 if self.method == "clara" else 4) + 300 * rows

    def leaner(self, shape: Shape) -> str:
        return "a smaller k or sample_size" if self.method == "clara" else "kmedoids with method clara"

    def seconds(self, shape: Shape) -> float:
        rows, k, starts = shape.n_rows, self.largest_k, self._start_count(shape.n_rows)
        each = 6e-10 + 5e-11 * min(shape.n_features, 24 + shape.n_features / 3)
        if self.method == "clara":
            return (starts + 3) * each * (rows * k + 3 * min(rows, self._sample_size) ** 2)
        passes = {"fasterpam": 1.5, "pam": k * starts, "alternate": 8 * starts / k}[self.method]
        return (passes + k * (self._init == "build")) * each * rows**2 + starts * rows * kept_candidates(
            rows, k
        ) * 1e-9

    def fit(self, space: Space, run: Run, frame: Frame = IDENTITY) -> Fit:
        resolved = self._resolved(space)
        given = frame.to_space_rows(np.array(self.init, np.int64)) if isinstance(self.init, list) else None
        if given is not None and given.max() >= len(space):
            self.refuse(f"init names row {given.max()}, but the last row is {len(space) - 1}.", "init")
        methods = {"fasterpam": resolved._faster_pam, "clara": resolved._clara}
        outcome = methods.get(self.method, resolved._classic)(space, given, run)
        return resolved._as_fit(space, outcome, frame)

    def sweep(self, space: Space, run: Run, ks: Sequence[int]) -> Iterator[Fit]:
        if self.method != "fasterpam" or not self._refines:
            yield from super().sweep(space, run, ks)
            return
        # Each k grows out of the one before, and the kept distances serve them all.
        search, rng = Search(space, self._seed, refine=True), run.rng()
        service = Service.of(space, seed_rows(space, ks[0], "kmeans++", rng))
        for k in ks:
            while len(service.medoids) < k and service.deviation > 0:
                added = draw(service.first * service.weights, k - len(service.medoids), rng)
                service = Service.of(space, np.union1d(service.medoids, added))
            descent = search.run(service.medoids, self.n_init or 3, run.quiet(), finish=False)
            service, resolved = descent.service, self.having(k=k, trace=False)._resolved(space)
            yield resolved._as_fit(space, _Outcome.of(service, descent.n_swaps, []), IDENTITY)

    @property
    def _init(self) -> str | list[int]:
        return self.init or ("build" if self.method == "pam" else "kmeans++")

    @property
    def _refines(self) -> bool:
        return self.init is None and self.n_init != 1 if self.refine is None else self.refine

    @property
    def _starts_differ(self) -> bool:
        return self._init in ("kmeans++", "random") or self.method == "clara" or bool(self.refine)

    @property
    def _sample_size(self) -> int:
        return self.sample_size or max(2000, 80 + 4 * self.largest_k)

    def _start_count(self, rows: int) -> int:
        if self.n_init:
            return self.n_init
        if self.method == "clara":
            return _CLARA_SAMPLES if rows > self._sample_size else 1
        if self.method != "fasterpam" or not self._refines:
            return 1
        return int(
            np.clip(8e7 / (rows * kept_candidates(rows, self.largest_k)), 5, min(9 + 2 * self.largest_k, 41))
        )

    def _resolved(self, space: Space) -> Self:
        return self.having(
            k=self.largest_k,
            init=self._init,
            n_init=self._start_count(len(space)),
            refine=self._refines if self.method == "fasterpam" else None,
            sample_size=self._sample_size if self.method == "clara" else None,
        )

    def _seed(self, space: Space, rng: np.random.Generator, run: Run | None = None) -> Indices:
        if self.init == "build":
            return classic.build(classic.all_candidates(space), self.fixed_k, run or Run())
        return seed_rows(space, self.fixed_k, "random" if self.init == "random" else "kmeans++", rng)

    def _faster_pam(self, space: Space, given: Indices | None, run: Run) -> _Outcome:
        share = 0.8 if self.init == "build" else 0.0
        start = self._seed(space, run.rng(0), run.part(0, share)) if given is None else given
        descent = Search(space, self._seed, self._refines).run(start, self.n_init or 1, run.part(share, 1))
        return _Outcome.of(descent.service, descent.n_swaps, descent.history() if self.trace else [])

    def _classic(self, space: Space, given: Indices | None, run: Run) -> _Outcome:
        starts = self.n_init or 1
        candidates = classic.all_candidates(space) if self.method == "pam" else None

        def attempt(number: int) -> _Outcome:
            part = run.part(number / starts, (number + 1) / starts)
            start = self._seed(space, run.rng(number), part.part(0, 0.5)) if given is None else given
            history: list[Indices] = []
            costs: list[Floats] = []

            def record(service: Service) -> None:
                history.append(service.medoids.copy())
                part.progress(1 - 0.5 * len(start) / (len(start) + len(history)))

            if candidates is None:
                for service in classic.alternate_rounds(space, start):
                    record(service)
            else:
                service = Service.of(space, start)
                for round_costs in classic.pam_rounds(candidates, service):
                    record(service)
                    costs += [round_costs] * self.trace
            n_swaps = int(np.count_nonzero(np.diff(history, axis=0)))
            return _Outcome(service.medoids, service.nearest, service.deviation, n_swaps, history, costs)

        return min(map(attempt, range(starts)), key=lambda outcome: outcome.deviation)

    def _clara(self, space: Space, given: Indices | None, run: Run) -> _Outcome:
        """FasterPAM on samples, each judged on all rows, and each holding the best medoids so far."""
        samples, best = self.n_init or 1, None
        # Seeded on all rows, so that every sample holds k distinct ones, and the far-off groups.
        held = seed_rows(space, self.fixed_k, "kmeans++", run.rng()) if given is None else given
        history: list[Indices] = []
        for number in range(samples):
            rng = run.rng(number + 1)
            trial = Run(int(rng.integers(2**32)))
            sample, rows = sample_with(space, self._sample_size, held, trial)
            start = self._seed(sample, rng) if given is None else rows.searchsorted(held)
            descent = Search(sample, self._seed, refine=True).run(start, 3, trial)
            medoids = rows[descent.service.medoids]
            labels, deviation = _assign(space, medoids)
            if best is None or deviation < best.deviation:
                best, held = _Outcome(medoids, labels, deviation, descent.n_swaps, history), medoids
            history.append(medoids)
            run.progress((number + 1) / samples)
        assert best is not None
        return best

    def _as_fit(self, space: Space, outcome: _Outcome, frame: Frame) -> Fit:
        found = outcome.labels.astype(np.int32)
        found[outcome.medoids] = np.arange(len(outcome.medoids))
        labels, order = canonical(found)
        medoids = outcome.medoids[order]
        details = KMedoidsDetails(
            medoids=frame.to_input_rows(medoids).tolist(),
            total_deviation=outcome.deviation,
            n_swaps=outcome.n_swaps,
            sample_size=self.sample_size if len(space) > (self.sample_size or len(space)) else None,
        )
        artifacts = _traced(space, outcome, frame) if self.trace else {}
        return Fit(self, labels, center_rows=medoids, details=details, artifacts=artifacts, rule="center")


def _assign(space: Space, medoids: Indices) -> tuple[Array, float]:
    labels, reduced = nearest(space.take(medoids), space.points)
    return labels, float(expanded(space.measure, reduced) @ space.row_weights)


def _traced(space: Space, outcome: _Outcome, frame: Frame) -> dict[str, Any]:
    names = frame.to_input_rows(np.arange(len(space)))
    trace = [
        {"medoids": names[medoids], "total_deviation": _assign(space, medoids)[1]}
        for medoids in outcome.history
    ]
    swaps = [
        [
            {
                "remove": int(names[medoids[position]]),
                "add": int(names[row]),
                "cost": float(costs[position, row]),
            }
            for position, row in np.argwhere(costs < np.inf)
        ]
        for medoids, costs in zip(outcome.history, outcome.costs, strict=False)
    ]
    return {"trace": trace} | ({"swaps": swaps} if swaps else {})
