"""Edges at which four or more faces meet, as between voxels.

Going round such an edge, material and void alternate, and so do the directions of the faces. Two faces in the same
place are the sides of a wall: they must oppose each other, and say nothing about the rest.
"""

from dataclasses import dataclass

import numpy as np

from hpcsuite.result.ragged import joined_ranges
from hpcsuite.workloads.scattering.mesh.arrays import Floats, Indices, Mask, dot, first, runs, sums, unit
from hpcsuite.workloads.scattering.mesh.edges import Edges
from hpcsuite.workloads.scattering.mesh.faults import MeshFault
from hpcsuite.workloads.scattering.mesh.orientation.components import Components, connect
from hpcsuite.workloads.scattering.mesh.orientation.shells import Winding, signed_volumes
from hpcsuite.workloads.scattering.mesh.polygons import Polygons

SAME_ANGLE = 1e-3  # radians; wide enough for single-precision files
WALL_THICKNESS = 1e-4  # as a fraction of the wall's size
SAME_VOLUME = 1e-5
REPEATED = "this face belongs to a surface that is in the file twice: remove one copy"


@dataclass(frozen=True)
class Sides:
    """Sides of faces at junctions, sorted by edge."""

    edge: Indices
    face: Indices
    rising: Mask  # once the face agrees with its patch


def loose_sides(edges: Edges, patches: Components) -> Sides:
    """The sides at junctions of those patches that are not closed by themselves."""
    junctions = np.flatnonzero(edges.sizes > 2)
    sides = joined_ranges(edges.starts[junctions], edges.sizes[junctions])
    edge, face = np.repeat(junctions, edges.sizes[junctions]), edges.face[sides]
    rising = edges.rising[sides] ^ patches.turned[face]
    patch = patches.label[face]
    _, meeting = np.unique(edge << 32 | patch, return_inverse=True)
    loose = (sums(patch, _unbalanced(meeting, rising)) > 0)[patch]
    return Sides(edge[loose], face[loose], rising[loose])


def join_patches(polygons: Polygons, edges: Edges, patches: Components, sides: Sides) -> Winding:
    areas = sums(patches.label, polygons.areas)
    patch = patches.label[sides.face]
    a, b, unpaired = _neighbours(sides.edge, _angles(polygons, edges, patches, sides))
    joined = connect(areas, patch[a], patch[b], sides.rising[a] == sides.rising[b])
    shell, turned = joined.label[patches.label], joined.turned[patches.label] ^ patches.turned
    volumes = np.abs(signed_volumes(polygons, shell, turned))
    at_side = joined.label[patch]
    is_wall = np.zeros(len(volumes), bool)
    is_wall[at_side] = True
    is_wall[at_side[unpaired]] = False
    is_wall &= volumes < WALL_THICKNESS * sums(joined.label, areas) ** 1.5

    # Alternation fails where bodies overlap: it would carve one out of the other. There the file's winding stands.
    same_edge = np.flatnonzero(sides.edge[1:] == sides.edge[:-1])
    cluster = connect(volumes, at_side[same_edge], at_side[same_edge + 1], np.zeros(len(same_edge), bool)).label
    as_written = np.abs(signed_volumes(polygons, cluster[shell], patches.turned))
    as_joined = sums(cluster, np.where(is_wall, 0.0, volumes))
    closed = sums(cluster[at_side], _unbalanced(sides.edge, sides.rising), len(as_written)) == 0
    broken = sums(cluster[at_side[a]], joined.broken, len(as_written)) > 0
    changed = sums(cluster[joined.label], joined.turned) > 0
    overlapping = closed & (broken | (changed & (as_joined < (1 - SAME_VOLUME) * as_written)))
    for wrong, cause in (
        (broken & ~closed, "the winding is inconsistent where bodies touch, and cannot be repaired"),
        (overlapping & (as_joined == 0), REPEATED),
    ):
        if wrong.any():
            raise MeshFault(cause, polygons.place(first(wrong[cluster[shell]])))
    keep = overlapping[cluster]
    names, merged = np.unique(np.where(keep, len(keep) + cluster, np.arange(len(keep))), return_inverse=True)
    is_wall = np.append(is_wall, np.zeros_like(is_wall))[names]
    return Winding(merged[shell], np.where(keep[shell], patches.turned, turned), is_wall, bool(keep.any()))


def _unbalanced(group: Indices, rising: Mask) -> Mask:
    """For each side: does its group have more sides in one direction than in the other?"""
    return np.not_equal(sums(group, np.where(rising, 1.0, -1.0)), 0)[group]


def _angles(polygons: Polygons, edges: Edges, patches: Components, sides: Sides) -> Floats:
    """How far each face is turned about its edge from the first one there."""
    starts, sizes = runs(sides.edge)
    lower, higher = edges.ends[sides.edge[starts]].T
    along = unit(polygons.vertices[higher] - polygons.vertices[lower])
    # A normal is a quarter turn ahead of its face or behind it, by the direction of the side.
    signs = np.where(sides.rising ^ patches.turned[sides.face], 1.0, -1.0)
    normals = polygons.area_vectors.take(sides.face, axis=0)
    normals *= signs[:, None]
    zero = normals[starts]
    x = dot(normals, np.repeat(zero, sizes, axis=0))
    y = dot(normals, np.repeat(np.cross(along, zero), sizes, axis=0))
    return np.mod(np.arctan2(y, x) + SAME_ANGLE, 2 * np.pi)


def _neighbours(edge: Indices, angles: Floats) -> tuple[Indices, Indices, Indices]:
    """Pairs of sides that must run in opposite directions, and the sides that are not part of a wall."""
    order = np.argsort(8.0 * edge + angles, kind="stable")
    is_new = (np.diff(edge, prepend=-1) != 0) | (np.diff(angles[order], prepend=0.0) > SAME_ANGLE)
    starts, sizes = runs(np.cumsum(is_new))
    walls = joined_ranges(starts, sizes // 2, step=2)
    single = (starts + sizes - 1)[sizes % 2 == 1]
    same_edge = edge[single[1:]] == edge[single[:-1]]
    a, b = np.append(walls, single[:-1][same_edge]), np.append(walls + 1, single[1:][same_edge])
    return order[a], order[b], order[single]
