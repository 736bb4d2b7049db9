"""Form factors in plain float64 and in mpmath, by other formulas than the kernels use."""

import itertools
import math
from pathlib import Path

import mpmath
import numpy as np


def off_corners(path):
    """[triangle, corner, axis] of a plain OFF file of triangles."""
    words = Path(path).read_text().split()
    end = 4 + 3 * int(words[1])
    return np.array(words[4:end], float).reshape(-1, 3)[np.array(words[end:], int).reshape(-1, 4)[:, 1:]]


def _area_vectors(corners):
    return np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]) / 2


def centroid_rule(corners, points):
    areas, centroids = _area_vectors(corners), corners.mean(1)
    return np.array([-1j * np.sum(areas @ q * np.expm1(1j * (centroids @ q))) / (q @ q) for q in points])


def exact_rule(corners, points):
    """Each triangle as a line integral around its edges, or where its phase hardly changes, as a power series."""
    areas = _area_vectors(corners)
    sizes = np.linalg.norm(areas, axis=1)
    corners, areas, sizes = corners[sizes > 0], areas[sizes > 0], sizes[sizes > 0]
    centroids = corners.mean(1)
    arms = corners - centroids[:, None]
    outward = np.cross(np.roll(arms, -1, 1) - arms, (areas / sizes[:, None])[:, None])
    normals = areas / sizes[:, None]

    def at(q):
        phases = arms @ q
        gentle = np.abs(phases).max(1) < 0.1
        mean = np.empty(len(phases), complex)
        mean[gentle] = _series(phases[gentle])
        start, end = phases[~gentle], np.roll(phases[~gentle], -1, 1)
        along_edges = outward[~gentle] @ q * np.sinc((end - start) / (2 * np.pi)) * np.exp(0.5j * (start + end))
        in_plane = (np.cross(normals[~gentle], q) ** 2).sum(1)
        mean[~gentle] = along_edges.sum(1) / (1j * in_plane * sizes[~gentle])
        return -1j * np.sum(areas @ q * np.exp(1j * (centroids @ q)) * mean) / (q @ q)

    return np.array([at(q) for q in points])


def _series(phases):
    # The mean of the k-th power of a linear function is 2 k! / (k + 2)! times a complete symmetric polynomial.
    a, b, c = phases.T
    one = two = three = np.ones(len(phases))
    total = np.ones(len(phases), complex)
    for k in range(1, 11):
        one = one * a
        two = two * b + one
        three = three * c + two
        total += 2 * 1j**k / math.factorial(k + 2) * three
    return total


def by_tetrahedra(corners, q):
    """A volume integral at 250 digits, for any q, complex too. A nudge separates phases that coincide."""
    with mpmath.workdps(250):
        nudge = [mpmath.mpf(10) ** -50 * mpmath.sqrt(k) for k in (2, 3, 5)]
        q = [mpmath.mpmathify(complex(component)) + small for component, small in zip(q, nudge, strict=True)]
        apex = corners.mean((0, 1)) + np.array([0.123, 0.234, 0.345])
        total = 0
        for triangle in corners:
            if len({tuple(corner) for corner in triangle}) < 3:
                continue
            points = [[mpmath.mpf(float(x)) for x in point] for point in (apex, *triangle)]
            phases = [1j * mpmath.fdot(q, point) for point in points]
            edges = mpmath.matrix([[x - x0 for x, x0 in zip(point, points[0], strict=True)] for point in points[1:]])
            total += mpmath.det(edges) * sum(
                mpmath.exp(phase) / mpmath.fprod(phase - other for j, other in enumerate(phases) if j != k)
                for k, phase in enumerate(phases)
            )
        return complex(total)


def box(sizes, points):
    """Standing on the origin."""
    return np.prod(sizes * np.sinc(points * sizes / (2 * np.pi)), axis=-1) * np.exp(0.5j * points[..., 2] * sizes[2])


def grid_points(axes):
    return np.stack(np.meshgrid(*axes, indexing="ij"), -1)


def relative_errors(values, expected, points):
    """In the L2 norm: plain, and weighted by |q|^2."""
    weights = (points**2).sum(-1)
    return tuple(np.linalg.norm(w * (values - expected)) / np.linalg.norm(w * expected) for w in (1, weights))


def box_corners(sizes, cuts=1):
    """A box standing on the origin, each face cut into cuts x cuts pairs of triangles."""
    steps = np.linspace(-0.5, 0.5, cuts + 1)
    triangles = []
    for axis, side in itertools.product(range(3), (-0.5, 0.5)):
        face = np.roll(grid_points([[side], steps, steps])[0], axis, -1)
        a, b, c, d = face[:-1, :-1], face[1:, :-1], face[1:, 1:], face[:-1, 1:]
        pairs = np.concatenate([np.stack(three, 2).reshape(-1, 3, 3) for three in ((a, b, c), (a, c, d))])
        triangles.append(pairs if side > 0 else pairs[:, ::-1])
    return (np.concatenate(triangles) + np.array([0, 0, 0.5])) * sizes


def write_off(path, corners):
    vertices, triangles = np.unique(corners.reshape(-1, 3), axis=0, return_inverse=True)
    with Path(path).open("w") as file:
        file.write(f"OFF\n{len(vertices)} {len(corners)} 0\n")
        np.savetxt(file, vertices, "%.17g")
        np.savetxt(file, triangles.reshape(-1, 3), "3 %d %d %d")
    return path
