"""A shell is a closed, consistently wound surface: the boundary of a body or of a cavity."""

from dataclasses import dataclass

import numpy as np

from hpcsuite.workloads.scattering.mesh.arrays import Floats, Indices, Mask, dot, sums
from hpcsuite.workloads.scattering.mesh.polygons import Polygons

# A shell is flat if rounding could account for its mean thickness.
FLAT_PER_SIZE = 1e-9
FLAT_PER_COORDINATE = 4 * np.finfo(np.float64).eps


@dataclass(frozen=True)
class Winding:
    shell: Indices  # for each face
    turned: Mask  # for each face: turn it to agree with its shell
    is_wall: Mask  # for each shell: is it only the two sides of a wall between touching bodies?
    overlaps: bool = False


@dataclass(frozen=True)
class Shells:
    polygons: Polygons
    winding: Winding
    volumes: Floats  # negative for a shell that faces inward, zero for a flat one
    thickness: Floats  # volume over area


def first_faces(group: Indices) -> Indices:
    faces = np.full(group.max() + 1, len(group) - 1)
    np.minimum.at(faces, group, np.arange(len(group)))
    return faces


def signed_volumes(polygons: Polygons, group: Indices, turned: Mask) -> Floats:
    """The volume in each closed group of faces, summed about a point of its own so that no digits cancel."""
    apexes = polygons.vertices.take(polygons.corners[polygons.starts], axis=0)
    apexes -= apexes[first_faces(group)].take(group, axis=0)
    cones = dot(apexes, polygons.area_vectors) / 3
    return sums(group, np.where(turned, -cones, cones))


def measure_shells(polygons: Polygons, winding: Winding) -> Shells:
    volumes = signed_volumes(polygons, winding.shell, winding.turned)
    areas = sums(winding.shell, polygons.areas)
    thickness = np.abs(volumes) / np.where(areas > 0, areas, 1.0)
    positions = polygons.vertices[polygons.corners[polygons.starts[first_faces(winding.shell)]]]
    rounding = FLAT_PER_SIZE * np.sqrt(areas) + FLAT_PER_COORDINATE * np.abs(positions).max(axis=1)
    volumes[(thickness <= rounding) | winding.is_wall] = 0
    return Shells(polygons, winding, volumes, thickness)
