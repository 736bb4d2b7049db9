"""A grain's lattice: its vectors, and the order that they make."""

import math
from collections.abc import Sequence

import numpy as np

from hpcsuite.workloads.scattering.gisaxs.decks.context import Context, Plain
from hpcsuite.workloads.scattering.gisaxs.decks.tree import Block
from hpcsuite.workloads.scattering.gisaxs.surfaces import Floats

_HALF_ROOT_2, _HALF_ROOT_3, _CLOSE_PACKED = math.sqrt(1 / 2), math.sqrt(3 / 4), math.sqrt(2 / 3)
_HEXAGONAL = [(1, 0, 0), (0.5, _HALF_ROOT_3, 0)]
_VECTORS: dict[str, dict[str, Sequence[tuple[float, float, float]]]] = {
    "cubic": {
        "100": [(1, 0, 0), (0, 1, 0), (0, 0, 1)],
        "110": [(1, 0, 0), (0, 2 * _HALF_ROOT_2, 0), (0, _HALF_ROOT_2, _HALF_ROOT_2)],
    },
    "bcc": {
        "100": [(1, 0, 0), (0, 1, 0), (0.5, 0.5, 0.5)],
        "110": [(1, 0, 0), (0.5, _HALF_ROOT_2, 0), (0, _HALF_ROOT_2, _HALF_ROOT_2)],
    },
    "fcc": {
        "100": [(0, 0.5, 0.5), (0.5, 0, 0.5), (0.5, 0.5, 0)],
        "111": [*_HEXAGONAL, (1, _HALF_ROOT_3 * 2 / 3, _CLOSE_PACKED)],
    },
    "hex": {"": [*_HEXAGONAL, (0, 0, 1)]},
    "hcp": {"": [*_HEXAGONAL, (0.5, _HALF_ROOT_3 / 3, _CLOSE_PACKED)]},
}
_REMARKS = {
    ("fcc", "111"): "the planes of fcc 111 are 0.8165 apart, as in a true fcc lattice; HipGISAXS had 0.866",
    ("hcp", ""): "hcp has one site, as in HipGISAXS, so it stacks ABC; for true hcp, give a lattice_3d `cell: hcp`",
}


def unit_vectors_of(context: Context, grain: Block) -> Floats | None:
    """a, b and c as rows, before scaling; None if they cannot be known."""
    lattice = grain.block("lattice")
    if any(key in lattice for key in "abc"):
        axes = zip("abc", np.eye(3), strict=True)
        return np.array([lattice.numbers(key, 3) if key in lattice else axis for key, axis in axes])
    name = lattice.choice("type", (*_VECTORS, "fco"), "cubic")
    if name == "fco":
        context.note(lattice, "the fco lattice is left out, with all order: in HipGISAXS its b is parallel to its a")
        grain.skip("lattice", "scaling", "repetition", "repetitiondist")
        return None
    plane = "" if "" in _VECTORS[name] else lattice.choice("hkl", _VECTORS[name], "100")
    if remark := _REMARKS.get((name, plane)):
        context.note(lattice, remark)
    return np.array(_VECTORS[name][plane], float)


def order_of(grain: Block, vectors: Floats, counts: Sequence[int], powder: bool, is_round: bool) -> Plain:
    vectors, extra = _completed(grain, vectors, counts), {"powder": True} if powder else {}
    a, b, _ = vectors.tolist()
    # A 2D powder would leave its particles unturned.
    if counts[2] == 1 and abs(a[2]) + abs(b[2]) < 1e-12 and (is_round or not powder):
        xi, towards_b = math.degrees(math.atan2(a[1], a[0])), math.degrees(math.atan2(b[1], b[0]))
        sides = {"a": math.hypot(*a), "b": math.hypot(*b), "gamma": (towards_b - xi) % 180}  # -b gives the same rows
        return {"type": "finite_lattice", **sides, **({"xi": xi} if xi else {}), **_named(counts[:2]), **extra}
    return {"type": "lattice_3d", "vectors": vectors.round(12).tolist(), **_named(counts), **extra}


def is_symmetry(turn: Floats, vectors: Floats, counts: Sequence[int]) -> bool:
    """Whether the turn maps the lattice onto itself, if it had no end."""
    used = vectors[np.array(counts) > 1]
    steps = np.linalg.lstsq(used.T, turn @ used.T)[0].round()
    return bool(np.abs(used.T @ steps - turn @ used.T).max(initial=0) <= 1e-3 * np.abs(used).max(initial=0))


def _named(counts: Sequence[int]) -> Plain:
    return dict(zip(("n_a", "n_b", "n_c"), counts, strict=False))


def _completed(grain: Block, vectors: Floats, counts: Sequence[int]) -> Floats:
    """A vector that is never repeated may be anything, even 0, but ours must span a volume."""
    is_used = np.array(counts) > 1
    if not _are_independent(vectors[is_used]):
        raise grain.error("repeats along lattice vectors that are 0, parallel or in one plane")
    vectors = vectors.copy()
    for row in np.flatnonzero(~is_used):
        choices = (vectors[row], *np.eye(3))
        vectors[row] = next(own for own in choices if _are_independent(np.vstack([vectors[is_used], own])))
        is_used[row] = True
    return vectors


def _are_independent(rows: Floats) -> bool:
    lengths = np.linalg.norm(rows, axis=1, keepdims=True)
    return bool((lengths >= 1e-6).all() and np.linalg.det((rows / lengths) @ (rows / lengths).T) > 1e-11)
