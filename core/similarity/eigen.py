"""The smallest eigenpairs of a graph's Laplacian.

Each component's eigenvalue 0 is known, and kept out of the search. Small and thin components are
factored. The others, whose factors would fill in, share one Chebyshev-filtered subspace iteration (Zhou
and Saad, 2007), which repeated eigenvalues do not trouble.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import scipy.linalg
from scipy.sparse import csr_array, eye_array
from scipy.sparse.csgraph import breadth_first_order
from scipy.sparse.linalg import ArpackError, LinearOperator, eigsh, splu

from core.arrays import Array, Floats, Indices, Labels, kernel_ready
from core.jit import lean_kernel
from core.labels import group_rows
from core.neighbours.index import aligned
from core.neighbours.lanes import LANES, load, multiply_add, spread, store
from core.run import Run
from core.threads import map_items, map_ranges, step_for

_DENSE_ROWS = 300
_THIN = 40  # a factor is cheap if the widest front, squared, is at most this many times the rows
_SHIFT = 1e-10
_GAIN = 1e4  # what one pass of the filter may amplify by, while the basis stays well conditioned
_TOLERANCE = 1e-4
_MAX_PRODUCTS = 6000


class Eigenpairs(NamedTuple):
    values: Floats
    vectors: Floats
    """As columns."""


def block_width(count: int) -> int:
    """The vectors that are iterated to find `count`: the spare ones speed the rest up."""
    return -(-(count + count // 8 + 8) // LANES) * LANES


def smallest_eigenpairs(
    laplacian: csr_array, components: Labels, null: Floats, count: int, run: Run
) -> Eigenpairs:
    """The `count` smallest after each component's 0, whose unit eigenvector is its stretch of `null`.

    The Laplacian's diagonal is at most 1, and so its eigenvalues at most 2.
    """
    rows, starts = group_rows(components, int(components.max()) + 1)
    parts = [part for part in np.split(rows, starts[1:-1]) if len(part) > 1]

    def factored(part: Indices, wanted: int) -> Eigenpairs | None:
        wanted, dense_rows = min(wanted, count, len(part) - 1), max(_DENSE_ROWS, 4 * block_width(count))
        return _factored(restricted(laplacian, part), null[part], wanted, dense_rows, run)

    # A component is first asked for a little over its share, and again only if all of that was low.
    outcomes = map_items(lambda part: factored(part, 3 + 5 * count * len(part) // (4 * len(null))), parts)
    solved = [(part, pairs) for part, pairs in zip(parts, outcomes, strict=True) if pairs]
    left = [part for part, pairs in zip(parts, outcomes, strict=True) if not pairs]
    if left:
        solved.append(_filtered_together(laplacian, null, left, count, run))
    found = np.sort(np.concatenate([pairs.values for _, pairs in solved]))
    cutoff = found[count - 1] if len(found) >= count else np.inf

    def completed(part: Indices, pairs: Eigenpairs) -> tuple[Indices, Eigenpairs]:
        if len(pairs.values) >= min(count, len(part) - 1) or pairs.values.max() >= cutoff:
            return part, pairs
        more = factored(part, count)
        return (part, more) if more else _filtered_together(laplacian, null, [part], count, run)

    return _smallest_of(map_items(lambda solution: completed(*solution), solved), len(null), count)


def _filtered_together(
    laplacian: csr_array, null: Floats, parts: list[Indices], count: int, run: Run
) -> tuple[Indices, Eigenpairs]:
    rows = np.concatenate(parts)
    nulls = scipy.linalg.block_diag(*(null[part, None] for part in parts))
    return rows, _filtered(restricted(laplacian, rows), nulls, count, run)


def _smallest_of(solved: list[tuple[Indices, Eigenpairs]], size: int, count: int) -> Eigenpairs:
    candidates = [
        (value, part, vector)
        for part, pairs in solved
        for value, vector in zip(pairs.values, pairs.vectors.T, strict=True)
    ]
    chosen = sorted(candidates, key=lambda candidate: candidate[0])[:count]
    vectors = np.zeros((size, len(chosen)))
    for column, (_, part, vector) in enumerate(chosen):
        vectors[part, column] = vector * np.sign(vector[np.abs(vector).argmax()])
    return Eigenpairs(np.maximum([value for value, _, _ in chosen], 0), vectors)


def restricted(laplacian: csr_array, rows: Indices) -> csr_array:
    """To whole components, so that their columns need only be renumbered."""
    if np.array_equal(rows, np.arange(laplacian.shape[0])):
        return laplacian
    part, numbers = laplacian[rows], np.empty(laplacian.shape[0], laplacian.indices.dtype)
    numbers[rows] = np.arange(len(rows))
    return csr_array((part.data, numbers[part.indices], part.indptr), shape=(len(rows), len(rows)))


def _factored(laplacian: csr_array, null: Floats, count: int, dense_rows: int, run: Run) -> Eigenpairs | None:
    """Of one component. None if the filter suits it better."""
    size = len(null)
    if size <= dense_rows:
        lifted = laplacian.toarray() + 3 * np.outer(null, null)
        values, vectors = np.linalg.eigh(lifted)
        return Eigenpairs(values[:count], vectors[:, :count])
    solve: Callable[[Floats], Floats]
    if size <= 12_000 and laplacian.nnz > size**2 / 16:
        dense = laplacian.toarray()
        dense.flat[:: size + 1] += _SHIFT
        factor = scipy.linalg.cho_factor(dense.T, overwrite_a=True, check_finite=False)
        solve = partial(scipy.linalg.cho_solve, factor, check_finite=False)
    elif _widest_front(laplacian) ** 2 <= _THIN * size:
        shifted = (laplacian + _SHIFT * eye_array(size, format="csr")).T
        symmetric = {"SymmetricMode": True}
        solve = splu(
            shifted, "MMD_AT_PLUS_A", diag_pivot_thresh=0, relax=4, panel_size=4, options=symmetric
        ).solve
    else:
        return None
    try:
        return _shift_inverted(solve, null, count, run.rng(size))
    except ArpackError:  # a crowd of equal eigenvalues
        return None


def _shift_inverted(
    solve: Callable[[Floats], Floats], null: Floats, count: int, rng: np.random.Generator
) -> Eigenpairs:
    """Lanczos on the inverse. It can miss a repeated eigenvalue, so what is left is searched again."""

    def largest(known: Floats, count: int, tol: float) -> tuple[Floats, Floats]:
        def apply(vector: Floats) -> Floats:
            solved = solve(vector - (known @ vector) @ known)
            return np.asarray(solved - (known @ solved) @ known)

        inverse = LinearOperator((len(null),) * 2, apply, dtype=np.float64)
        return eigsh(inverse, count, which="LA", ncv=2 * count + 8, tol=tol, maxiter=100, rng=rng)

    values, vectors = largest(null[None], count, 1e-7)
    while True:
        known, cutoff = np.vstack([null, vectors.T]), np.sort(values)[-count] * (1 + 1e-5)
        if largest(known, 1, 1e-2)[0][0] <= cutoff:
            return Eigenpairs(1 / values - _SHIFT, vectors)
        value, vector = largest(known, 1, 1e-7)
        values, vectors = np.append(values, value), np.hstack([vectors, vector])


def _widest_front(graph: csr_array) -> int:
    """The most rows at one depth of a breadth-first search: a separator that a factor could use."""
    order, parents = breadth_first_order(graph, 0)
    places = np.empty_like(order)
    places[order] = np.arange(len(order))
    parent_places, stop, widest = places[parents[order[1:]]], 1, 1
    while stop < len(order):
        start, stop = stop, 1 + int(parent_places.searchsorted(order.dtype.type(stop)))
        widest = max(widest, stop - start)
    return widest


def _filtered(laplacian: csr_array, nulls: Floats, count: int, run: Run) -> Eigenpairs:
    size, width = len(nulls), block_width(count)
    sparse = (
        kernel_ready(laplacian.indptr, np.int64),
        kernel_ready(laplacian.indices, np.int32),
        laplacian.data,
    )
    step = step_for(size, 2 * width * laplacian.nnz / size)

    def recur(vectors: Floats, scale: float, centre: float, fade: float, out: Floats) -> None:
        map_ranges(partial(_recur, *sparse, vectors, scale, centre, fade, out), size, step)

    def inner(first: Floats, second: Floats) -> Floats:
        blocks = map_ranges(lambda start, stop: first[start:stop].T @ second[start:stop], size, step)
        return np.asarray(np.sum(blocks, axis=0))

    basis, spare, products = aligned(size, width), aligned(size, width), 0
    basis[:] = run.rng(size).random((size, width)) - 0.5
    while True:
        basis -= nulls @ inner(nulls, basis)
        recur(basis, 1.0, 0.0, 0.0, spare)
        values, rotation = scipy.linalg.eigh(inner(basis, spare), inner(basis, basis))
        wanted = rotation[:, :count]
        residuals = spare @ wanted - basis @ (wanted * values[:count])
        error = np.sqrt(np.einsum("ij,ij->j", residuals, residuals).max()) / max(values[-1], _SHIFT)
        if error <= _TOLERANCE or products >= _MAX_PRODUCTS:
            break
        run.progress(float(np.clip(np.log(error) / np.log(_TOLERANCE), 0, 1)))
        # Damp all that lies between the basis's largest value and 2.
        low = float(np.clip(values[-1], _SHIFT, 1.5))
        centre, radius = 1 + low / 2, 1 - low / 2
        degree = int(np.clip(np.arccosh(_GAIN) / np.arccosh(centre / radius), 2, 300))
        np.matmul(basis, rotation, out=spare)
        recur(spare, 1 / radius, centre, 0.0, basis)
        for _ in range(degree - 1):
            recur(basis, 2 / radius, centre, 1.0, spare)
            basis, spare = spare, basis
        products += degree
    if error > _TOLERANCE:
        run.warn("not_converged", "The eigenvectors are only approximate: raise sigma or n_neighbors.")
    return Eigenpairs(values[:count], basis @ wanted)


@lean_kernel
def _recur(
    starts: Indices,
    columns: Array,
    entries: Floats,
    vectors: Floats,
    scale: float,
    centre: float,
    fade: float,
    out: Floats,
    start: int,
    stop: int,
) -> None:
    """Rows of out = scale (matrix - centre) vectors - fade out."""
    blocks = vectors.shape[1] // LANES
    for row in range(start, stop):
        for block in range(blocks):
            here = row * blocks + block
            total = spread(-centre) * load(vectors, here)
            for entry in range(starts[row], starts[row + 1]):
                total = multiply_add(entries[entry], load(vectors, columns[entry] * blocks + block), total)
            store(out, here, total * scale - load(out, here) * fade)
