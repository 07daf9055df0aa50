"""Gives clusters that continue an earlier job's their old numbers."""

from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np
from scipy.sparse import coo_array, csr_array, eye_array, hstack
from scipy.sparse.csgraph import min_weight_full_bipartite_matching

from core.arrays import Array, Floats, Indices, Labels
from core.errors import CoveyError
from core.finished import Finished
from core.labels import NOISE
from core.metrics.evaluation import ClusterMetrics
from core.model import Model
from core.preparation.statistics import LevelCounts
from core.result import Alignment, Merge, Split
from core.run import Run
from core.table import Column, Profile, Table

_CONTINUES = 0.25  # of the smaller of two clusters, that they must share to be the same one
_PIECE = 0.1  # of a cluster, for a piece of it to count in a split or a merge
_ENOUGH_SHARED = 0.1  # of the smaller table; with fewer ids in common, predictions say more


class _Pairs(NamedTuple):
    """Rows that both jobs have a view on."""

    matched_on: Literal["ids", "predictions"]
    rows: Indices | slice
    earlier_labels: Labels


def align(
    model: Model, labels: Labels, table: Table, ids: Column | None, earlier: Finished, run: Run
) -> tuple[Model, Alignment]:
    """`labels` are positions, by input row. The model comes back with its new ids."""
    pairs, old_ids = _pair_rows(table, ids, earlier, run), earlier.model.ids
    shared = labels[pairs.rows]
    counts = LevelCounts.of(np.where(shared < 0, np.nan, shared), pairs.earlier_labels, None)
    old, new, overlap = counts
    # What each cluster would have among the paired rows, had they been drawn evenly.
    old_sizes = _shares(earlier.positions, len(old_ids)) * len(shared)
    new_sizes = _shares(labels, len(model.ids)) * len(shared)
    continues = overlap >= _CONTINUES * np.minimum(old_sizes[old], new_sizes[new])
    predecessor = _match(old[continues], new[continues], overlap[continues], len(old_ids), len(model.ids))
    is_new = predecessor < 0
    fresh = earlier.model.next_id + np.cumsum(is_new) - 1
    new_ids = np.where(is_new, fresh, np.append(old_ids, NOISE)[predecessor]).astype(np.int32)
    kept = new_ids[~is_new]
    alignment = Alignment(
        matched_on=pairs.matched_on,
        kept=sorted(kept.tolist()),
        new=new_ids[is_new].tolist(),
        gone=np.setdiff1d(old_ids, kept).tolist(),
        split=[
            Split(id=id, into=into) for id, into in _pieces(old_ids[old], new_ids[new], overlap, continues)
        ],
        merged=[Merge(id=id, of=of) for id, of in _pieces(new_ids[new], old_ids[old], overlap, continues)],
    )
    return replace(model, ids=new_ids, next_id=earlier.model.next_id + int(is_new.sum())), alignment


def check_alignment(profile: Profile, has_ids: bool, earlier: Finished) -> None:
    if not (has_ids and earlier.has_ids):
        _require_predictions(profile, earlier, "do not both have ids")


def spans_of(clusters: list[ClusterMetrics]) -> Floats:
    """Well past a cluster's own rows, and at least halfway to the next cluster."""
    return np.array(
        [
            np.inf if each.radius is None else max(3 * each.radius, (each.nearest_distance or np.inf) / 2)
            for each in clusters
        ]
    )


def _require_predictions(profile: Profile, earlier: Finished, why: str) -> None:
    try:
        earlier.check_prediction(profile)
    except CoveyError as fault:
        detail = (
            f"The two jobs {why}, so the earlier one must label these rows, and it cannot. {fault.detail} "
            "Give both jobs an id_column, or the same features."
        )
        raise CoveyError("unsupported_combination", detail, "/align_to") from None


def _pair_rows(table: Table, ids: Column | None, earlier: Finished, run: Run) -> _Pairs:
    why = "do not both have ids"
    if ids is not None and earlier.ids is not None:
        shared = _shared_rows(ids, earlier.ids)
        why = "have repeated ids" if shared is None else "share too few ids"
        if shared is not None and len(shared[0]):
            is_enough = len(shared[0]) >= _ENOUGH_SHARED * min(len(ids), len(earlier.ids))
            if is_enough or not _can_predict(table.profile, earlier):
                return _Pairs("ids", shared[0], earlier.positions[shared[1]])
        run.warn(
            "alignment", f"The two jobs {why}, so clusters were matched on the earlier job's predictions."
        )
    _require_predictions(table.profile, earlier, why)
    model = earlier.model
    located = model.preparation.locate(table, earlier.check_prediction(table.profile))
    labels = model.assign(located.space, lambda: earlier.fitted_rows, run).labels
    if model.spans is not None and len(model.ids):
        # The nearest cluster claims even a row that is nowhere near it.
        is_far = model.distances(located.space, labels) > model.spans[labels]
        labels = np.where(is_far, np.int32(NOISE), labels)
    return _Pairs("predictions", slice(None), located.by_input_row(labels, table.n_rows, NOISE))


def _can_predict(profile: Profile, earlier: Finished) -> bool:
    try:
        earlier.check_prediction(profile)
    except CoveyError:
        return False
    return True


def _shared_rows(ids: Column, earlier_ids: Column) -> tuple[Indices, Indices] | None:
    """The rows of each that have the same id, or None if an id repeats. A blank matches nothing."""
    if ids.spelling or earlier_ids.spelling:
        known: dict[str, int] = {}
        keys = [
            np.array([*(known.setdefault(text, len(known)) for text in texts), np.nan])[codes]
            for codes, texts in (ids.categories(), earlier_ids.categories())
        ]
    else:
        keys = [ids.numbers(), earlier_ids.numbers()]
    if any((np.diff(np.sort(each)) == 0).any() for each in keys):
        return None
    _, rows, earlier_rows = np.intersect1d(keys[0], keys[1], assume_unique=True, return_indices=True)
    return rows, earlier_rows


def _shares(labels: Labels, k: int) -> Floats:
    return np.bincount(labels + 1, minlength=k + 1)[1:] / len(labels)


def _match(old: Indices, new: Indices, overlap: Floats, n_old: int, n_new: int) -> Indices:
    """For each new cluster, the old one that it continues, or -1, so that the most rows keep their number."""
    if not len(overlap):
        return np.full(n_new, -1)
    # Each new cluster may also take a column of its own, worth no rows.
    gains = hstack([coo_array((overlap + 1, (new, old)), shape=(n_new, n_old)), eye_array(n_new)])
    matched = min_weight_full_bipartite_matching(csr_array(gains), maximize=True)[1]
    return np.where(matched < n_old, matched, -1).astype(np.int64)


def _pieces(wholes: Array, parts: Array, overlap: Floats, counts: Array) -> list[tuple[int, list[int]]]:
    """The wholes that have several parts, each a fair share of it and mostly drawn from it."""
    whole_sizes, part_sizes = (np.bincount(ids, overlap)[ids] for ids in (wholes, parts))
    is_piece = counts & (overlap >= _PIECE * whole_sizes) & (overlap > part_sizes / 2)
    found: dict[int, list[int]] = {}
    for whole, part in sorted(zip(wholes[is_piece].tolist(), parts[is_piece].tolist(), strict=True)):
        found.setdefault(whole, []).append(part)
    return [(whole, pieces) for whole, pieces in found.items() if len(pieces) > 1]
