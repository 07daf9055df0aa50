"""What a job says of each input row: the part that is stored, and the part that is recomputed."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from core.arrays import Array, Floats, Labels, Packed
from core.clustering import Clustering
from core.model import Model
from core.preparation.features import Features
from core.table import Column, Spelling, Table

ROLES = ("core", "border", "noise", "dropped")
_CORE, _BORDER, _NOISE, _DROPPED = range(len(ROLES))
_ROLE_NAMES = Spelling.of(ROLES)


def pack_rows(clustering: Clustering, silhouettes: Floats | None) -> Packed:
    """Only what neither the model nor the input can give again."""
    located, fit, n_rows = clustering.prepared.located, clustering.fit, len(clustering.labels)
    arrays: dict[str, Array] = {}
    if located.rows is not None:
        arrays["has_point"] = located.by_input_row(np.ones(len(located.space), bool), n_rows, False)
    if silhouettes is not None:
        measured = np.flatnonzero(~np.isnan(silhouettes))
        arrays |= {"silhouette_rows": located.input_rows(measured), "silhouettes": silhouettes[measured]}
    if fit.probability is not None and fit.rule != "posterior":
        arrays["probability"] = located.by_input_row(fit.probability, n_rows)
    if fit.is_core is not None or clustering.labels.min() < 0:
        arrays["roles"] = _roles(clustering)
    return Packed({}, arrays)


def _roles(clustering: Clustering) -> Array:
    """A clustered row has a role only where the algorithm tells core rows from border ones."""
    roles = np.full(len(clustering.labels), -1, np.int8)
    if (is_core := clustering.fit.is_core) is not None:
        roles[:] = _BORDER
        roles[clustering.prepared.located.by_input_row(is_core, len(roles), False)] = _CORE
    roles[clustering.labels < 0] = _NOISE
    roles[clustering.is_dropped] = _DROPPED
    return roles


def silhouettes_between(stored: Packed, start: int, stop: int) -> Floats | None:
    if (rows := stored.arrays.get("silhouette_rows")) is None:
        return None
    values, inside = np.full(stop - start, np.nan), slice(*np.searchsorted(rows, [start, stop]))
    values[rows[inside] - start] = stored.arrays["silhouettes"][inside]
    return values


def figure_columns(
    model: Model,
    stored: Packed,
    table: Table,
    features: Features,
    labels: Labels,
    start: int,
    memberships: bool,
) -> list[Column]:
    """The columns after `cluster`, for the rows from `start` on that `labels` (as positions) belong to."""
    count = len(labels)
    stop = start + count
    located = model.preparation.locate(table, features, np.arange(start, stop))
    assert located.rows is not None
    located = located._replace(rows=located.rows - start)
    figures: dict[str, Array | None] = dict.fromkeys(("distance", "silhouette", "probability"))
    if not model.preparation.similarities:
        figures["distance"] = located.by_input_row(
            model.distances(located.space, located.by_point(labels)), count
        )
    figures["silhouette"] = silhouettes_between(stored, start, stop)
    shares = np.empty((count, 0))
    if model.rule == "posterior":
        shares = located.by_input_row(model.memberships(located.space), count)
        with_noise = np.column_stack([shares, np.full(count, np.nan)])
        figures["probability"] = with_noise[np.arange(count), labels]
    elif "probability" in stored.arrays:
        figures["probability"] = stored.arrays["probability"][start:stop]
    columns = [Column(name, "number", values) for name, values in figures.items() if values is not None]
    if "roles" in stored.arrays:
        codes = stored.arrays["roles"][start:stop].astype(np.int32)
        columns.append(Column("role", "category", spelling=_ROLE_NAMES._replace(codes=codes)))
    if memberships:
        by_cluster = zip(model.ids.tolist(), np.ascontiguousarray(shares.T), strict=True)
        columns += [Column(f"p_{cluster}", "number", values) for cluster, values in by_cluster]
    return columns


def without_clashes(inputs: Sequence[Column], outputs: Sequence[Column]) -> list[Column]:
    """An input column that is named like an output becomes `input.NAME`."""
    clashing = {column.name for column in outputs}
    taken, renamed = clashing | {column.name for column in inputs}, []
    for column in inputs:
        name = column.name
        if name in clashing:
            while name in taken:
                name = f"input.{name}"
            taken.add(name)
        renamed.append(replace(column, name=name))
    return renamed
