"""Replaces a surface that passes through itself by the boundary of all that it encloses.

Triangles are cut where they cross, and the pieces between empty space and material are kept. Manifold cannot do that:
it unites only bodies that are sound themselves.
"""

import numpy as np
from numpy.typing import NDArray

from hpcsuite.workloads.scattering.mesh.arrays import Floats, Indices, dot, length, runs
from hpcsuite.workloads.scattering.mesh.crossings import OBLIQUE_AXES, Miscount, miscounted_volume
from hpcsuite.workloads.scattering.mesh.polygons import MeshError
from hpcsuite.workloads.scattering.mesh.probes import BoxTree, classify, normals_of, ray_crossings

MAX_MISCOUNT = 1e-3  # of the volume
MAX_CROSSINGS = 1_000_000  # of two triangles, or of a piece and a triangle
_JITTER = 1e-7  # of the root of the area. It parts faces that are flush, so that no case is special
_ROUNDING = 1e-14  # of the extent
_MAX_GAP = 1e-7  # of the area


def outer_surface(vertices: Floats, triangles: Indices, miscount: Miscount) -> tuple[Floats, NDArray[np.int32]]:
    """The new vertices and triangles. The surface is closed, but neighbours need not share their vertices."""
    # A corner has six coordinates: jittered and oblique ones for all decisions, and the true ones for the result.
    area = length(normals_of(vertices[triangles])).sum() / 2
    jitter = np.random.default_rng(0).uniform(-1, 1, vertices.shape) * _JITTER * np.sqrt(area)
    working = (vertices - vertices[triangles[0, 0]] + jitter) @ OBLIQUE_AXES.T
    corners = np.hstack([working, vertices])[triangles]
    whole = working[triangles]
    tree = BoxTree(whole.min(1), whole.max(1))
    pieces, parents = _cut_at_crossings(corners, tree, miscount)

    # The winding numbers just before and just behind each piece, along the first axis.
    centres = pieces[..., :3].mean(1)
    ends = np.column_stack([np.full(len(centres), np.inf), centres[:, 1:]])
    beyond = np.zeros(len(pieces))
    for ray, box in tree.query(centres, ends):
        np.add.at(beyond, ray, ray_crossings(whole[box] - centres[ray, None]) * (box != parents[ray]))
    before = beyond + np.sign(normals_of(whole)[parents, 0])
    is_inverted = np.minimum(before, beyond) < 0
    pieces[is_inverted] = pieces[is_inverted, ::-1]
    kept = pieces[(before == 0) | (beyond == 0)]

    # Only the jittered pieces meet so closely that no ray slips between them.
    left = miscounted_volume(kept[..., :3].reshape(-1, 3), np.arange(3 * len(kept)).reshape(-1, 3))
    if length(normals_of(kept[..., :3]).sum(0)) > _MAX_GAP * area or (left and abs(left.share) > MAX_MISCOUNT):
        raise _refusal(miscount, "cutting it there leaves no closed surface")
    kept = kept[normals_of(kept[..., 3:]).any(1), :, 3:]
    points, numbers = np.unique(kept.reshape(-1, 3), axis=0, return_inverse=True)
    return points, numbers.reshape(-1, 3).astype(np.int32)


def _cut_at_crossings(corners: Floats, tree: BoxTree, miscount: Miscount) -> tuple[Floats, Indices]:
    """Pieces that no triangle passes through, and the triangle that each is part of."""
    whole = corners[..., :3]
    rounding = _ROUNDING * np.abs(whole).max()

    def crossing(pieces: Floats, pairs: Indices) -> Indices:
        crosses, _ = classify(pieces[pairs[0], :, :3], whole[pairs[1]], np.full(pairs.shape[1], rounding))
        return np.asarray(pairs[:, crosses])

    def check(count: int) -> None:
        if count > MAX_CROSSINGS:
            raise _refusal(miscount, f"its triangles cross more than the limit of {MAX_CROSSINGS:,} times")

    # 1. Pair each triangle with those that cross it, in a shuffled order, which keeps the pieces few.
    found, count = [np.empty((2, 0), np.int64)], 0
    for a, b in tree.query(whole.min(1), whole.max(1)):
        found.append(crossing(corners, np.stack([a, b])[:, a < b]))
        check(count := count + found[-1].shape[1])
    pairs = np.concatenate(found, axis=1)
    pairs = np.random.default_rng(0).permutation(np.hstack([pairs, pairs[::-1]]), axis=1)

    # 2. Cut each piece along its first partner. Its three parts inherit those of the others that still cross them.
    pieces, parents = corners, np.arange(len(corners))
    done = []
    while pairs.size:
        pairs = pairs[:, np.argsort(pairs[0], kind="stable")]
        starts, sizes = runs(pairs[0])
        cut, planes = pairs[:, starts]
        done.append((np.delete(pieces, cut, 0), np.delete(parents, cut)))
        pieces, parents = _split(pieces[cut], whole[planes]), np.tile(parents[cut], 3)
        owners, others = np.arange(len(cut)).repeat(sizes - 1), np.delete(pairs[1], starts)
        pairs = np.hstack([crossing(pieces, np.stack([owners + part * len(cut), others])) for part in range(3)])
        check(max(pairs.shape[1] // 2, (count := count + len(cut)) // 8))
    all_pieces, all_parents = zip(*done, (pieces, parents), strict=True)
    return np.concatenate(all_pieces), np.concatenate(all_parents)


def _split(pieces: Floats, planes: Floats) -> Floats:
    """The first part of each triangle, then the second and the third. All keep its winding."""
    heights = dot(pieces[..., :3] - planes[:, :1], normals_of(planes)[:, None])
    above = heights > 0
    alone = np.argmax(above != (above.sum(1) == 2)[:, None], axis=1)
    rows, order = np.arange(len(pieces)), (alone + np.arange(3)[:, None]) % 3
    (a, b, c), (at_a, at_b, at_c) = pieces[rows, order], heights[rows, order, None]
    on_ab, on_ac = a + (b - a) * (at_a / (at_a - at_b)), a + (c - a) * (at_a / (at_a - at_c))
    return np.concatenate([np.stack(part, 1) for part in ((a, on_ab, on_ac), (on_ab, b, c), (on_ab, c, on_ac))])


def _refusal(miscount: Miscount, cause: str) -> MeshError:
    place = ", ".join(f"{each:.6g}" for each in miscount.point)
    return MeshError(f"the surface passes through itself around ({place}), and {cause}: remesh it")
