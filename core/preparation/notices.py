"""Warnings about what preparation did to the data, or could do for it."""

from collections.abc import Collection, Sequence

import numpy as np

from core.arrays import Points
from core.preparation.features import Feature, Features
from core.run import Run
from core.table import Table

_HEAVY_SKEW = 2.0
_ROWS_TO_JUDGE = 20


def _listed(items: Sequence[str]) -> str:
    return ", ".join(items[:10]) + (f" and {len(items) - 10} more" if len(items) > 10 else "")


def scaled(run: Run) -> None:
    run.warn(
        "scaled",
        "Number columns were standardised, so that each counts equally whatever its unit. If they share "
        'one unit, set "preprocess": {"scale": "none"}.',
    )


def dropped(count: int, why: str, run: Run) -> None:
    if count:
        rows = "1 row was" if count == 1 else f"{count:,} rows were"
        run.warn("rows_dropped", f"{rows} left out and labelled -1, for having {why}.")


def imputed(names: Sequence[str], blanks: Sequence[int], run: Run) -> None:
    if places := [f"{count:,} in '{name}'" for name, count in zip(names, blanks, strict=True) if count]:
        run.warn(
            "imputed",
            f"Blanks were filled with the median, or the commonest level: {_listed(places)}. "
            'To leave such rows out instead, cluster with "preprocess": {"missing": "drop"}.',
        )


def skewed(features: Features, logged: Collection[str], sample: Points, run: Run) -> None:
    if len(sample) < _ROWS_TO_JUDGE:
        return
    is_judged = features.by_value([each.type == "number" and each.name not in logged for each in features])
    columns = np.array(sample[:, is_judged].T, np.float64, order="C")
    blanks = np.isnan(columns)
    counts = np.maximum(columns.shape[1] - blanks.sum(axis=1), 1)
    columns[blanks] = 0
    gaps = np.where(blanks, 0, columns - (columns.sum(axis=1) / counts)[:, None])
    squares = gaps * gaps
    is_heavy = (squares * gaps).sum(axis=1) / counts > _HEAVY_SKEW * (squares.sum(axis=1) / counts) ** 1.5
    plain: list[str] = []
    signed: list[str] = []
    for position, column in zip(np.flatnonzero(is_judged)[is_heavy], columns[is_heavy], strict=True):
        if len(np.unique(column)) > 2:  # a logarithm does nothing for a flag
            (signed if column.min() < 0 else plain).append(f"'{features.names[position]}'")
    advice = [
        (plain, "Name them in preprocess.log."),
        (signed, 'preprocess.log takes no negative values, but "outliers": "drop" does.'),
    ]
    for names, cure in advice:
        if names:
            fault = f"Heavily skewed, so a few large values may decide the clusters: {_listed(names)}."
            run.warn("skewed", f"{fault} {cure}")


def pooled_levels(feature: Feature, most: int, run: Run) -> None:
    if len(feature.levels) > most:
        run.warn(
            "approximation",
            f"'{feature.name}' has {len(feature.levels):,} levels, and all but the commonest {most} count as "
            "one. The gower distance tells them all apart.",
        )


def unseen_levels(features: Features, table: Table, run: Run) -> None:
    for feature in features.categories.values():
        if unseen := sorted(set(table.column(feature.name).categories()[1]) - set(feature.levels)):
            levels = _listed([f"'{level[:60]}'" for level in unseen])
            run.warn(
                "unseen_category",
                f"'{feature.name}' has levels that the model never saw, which match no cluster: {levels}.",
            )
