"""Finds the faces that must be flipped so that all normals point away from the material.

That depends on how the shells are nested: a shell at an odd depth bounds a cavity, and must face inward.
"""

from typing import NamedTuple

import numpy as np

from hpcsuite.messages import counted
from hpcsuite.workloads.scattering.mesh import winding
from hpcsuite.workloads.scattering.mesh.arrays import Floats, Indices, Mask, runs, sums
from hpcsuite.workloads.scattering.mesh.contacts import Contacts, ContactSearch, pair_keys
from hpcsuite.workloads.scattering.mesh.polygons import MeshError
from hpcsuite.workloads.scattering.mesh.probes import BoxTree, ShellTriangles, make_probes
from hpcsuite.workloads.scattering.mesh.seams import rounding_of
from hpcsuite.workloads.scattering.mesh.winding import REPEATED_SURFACE, Shells, connected_components

CLEARANCE = 1e-3  # of a shell's mean thickness: surfaces that pass each other by less only touch
VOLUME_TOLERANCE = 1e-8  # nested shells whose volumes differ by less than this fraction coincide
MAX_NESTED_PAIRS = 2_000_000


class Nesting(NamedTuple):
    effective: Mask  # for each shell: false if it is flat, or cancelled by a coincident one
    is_cavity: Mask
    inner: Indices  # for each pair of shells of which one lies within the other
    outer: Indices
    contacts: Contacts  # the other pairs that may share volume
    rounding: float  # of the coordinates


def orient(shells: Shells) -> tuple[Mask, Nesting, list[str]]:
    """Returns whether to flip each face, how the shells lie to each other, and warnings."""
    wound = shells.winding
    if not shells.volumes.any():
        raise MeshError("the mesh has zero volume: it is flat")
    nesting = _find_nesting(shells)
    if not nesting.effective.any():
        raise MeshError("the mesh has zero volume: each of its surfaces is there twice, facing both ways")

    warnings = []
    if wound.flipped.any():
        flipped = counted(int(wound.flipped.sum()), "face")
        warnings.append(f"the winding is inconsistent: flipped {flipped} of {len(wound.flipped)} to match the others")
    wrong = nesting.effective & ((shells.volumes < 0) != nesting.is_cavity)
    if np.array_equal(wrong, nesting.effective):
        warnings.append("the mesh is inside out: flipped it")
        wrong[:] = True
    else:
        if bodies := np.count_nonzero(wrong & ~nesting.is_cavity):
            warnings.append(f"flipped {counted(int(bodies), 'body', 'bodies')} that the file has inside out")
        if cavities := np.count_nonzero(wrong & nesting.is_cavity):
            nested = counted(int(cavities), "surface")
            warnings.append(f"flipped {nested} within a body to face inward: as a cavity, each was inside out")
    return wound.flipped ^ wrong[wound.shell], nesting, warnings


def _find_nesting(shells: Shells) -> Nesting:
    effective = shells.volumes != 0
    if np.count_nonzero(effective) == 1:
        none = np.empty(0, np.int64)
        return Nesting(effective, np.zeros_like(effective), none, none, Contacts(none, none, none > 0), 0.0)

    # Find the pairs whose bounding boxes are nested, and probe those.
    surfaces = ShellTriangles(shells, effective)
    clearance = CLEARANCE * shells.thickness
    solid = np.flatnonzero(effective)
    tree = BoxTree(surfaces.lower[solid], surfaces.upper[solid])
    lower, upper = surfaces.lower[solid] + clearance[solid, None], surfaces.upper[solid] - clearance[solid, None]
    sizes = np.abs(shells.volumes)
    # With the corners swapped, the search finds the boxes that contain a box, and not those that meet it.
    inner, outer = _smaller_first(tree, upper, lower, solid, sizes, MAX_NESTED_PAIRS)
    if len(inner) >= MAX_NESTED_PAIRS:
        raise MeshError(f"the mesh is past the limit of {MAX_NESTED_PAIRS:,} pairs of surfaces within one another")
    inside, outside = _compare(surfaces, inner, outer, clearance)

    # Drop the shells that coincide, and find the depths of the rest.
    inner, outer = inner[inside & ~outside], outer[inside & ~outside]
    coincide = sizes[inner] >= (1 - VOLUME_TOLERANCE) * sizes[outer]
    effective &= ~_cancelled(shells, inner[coincide], outer[coincide])
    nested = np.sort(pair_keys(inner, outer))
    kept = effective[inner] & effective[outer]
    inner, outer = inner[kept], outer[kept]

    # Any other two may overlap, and a buried body does.
    rounding = rounding_of(shells.polygons.vertices)
    rounding = min(rounding, float(clearance[solid].min()))  # short numbers that are exact only look rounded
    a, b, crosses = ContactSearch(surfaces, rounding).find(tree, solid, nested)
    kept = effective[a] & effective[b]
    is_crossed = np.isin(outer, np.stack([a, b])[:, kept & crosses])
    buried = _buried(shells, inner, outer, is_crossed, rounding)
    a, b = np.append(a[kept], inner[buried]), np.append(b[kept], outer[buried])
    contacts = Contacts(a, b, np.append(crosses[kept], buried[buried]))
    inner, outer = inner[~buried], outer[~buried]
    return Nesting(effective, _at_odd_depth(inner, outer, sizes), inner, outer, contacts, rounding)


def _smaller_first(
    tree: BoxTree, lower: Floats, upper: Floats, solid: Indices, sizes: Floats, enough: int
) -> tuple[Indices, Indices]:
    """The pairs (smaller, larger) of shells that a search finds, sorted. It stops once there are `enough`."""
    found = [np.empty(0, np.int64)]
    count = 0
    for query, box in tree.query(lower, upper):
        a, b = solid[query], solid[box]
        found.append((a << 32 | b)[(sizes[a] < sizes[b]) | ((sizes[a] == sizes[b]) & (a > b))])
        count += len(found[-1])
        if count >= enough:
            break
    keys = np.sort(np.concatenate(found))
    return keys >> 32, keys & 0xFFFFFFFF


def _compare(surfaces: ShellTriangles, inner: Indices, outer: Indices, clearance: Floats) -> tuple[Mask, Mask]:
    """For each pair: is some of the inner shell's volume within the outer one, and is some of it outside?"""
    if len(inner) == 0:
        return np.zeros(0, bool), np.zeros(0, bool)
    pair, points = make_probes(surfaces, inner, outer, clearance[inner])
    in_inner = surfaces.enclose(inner[pair], points)
    pair, points = pair[in_inner], points[in_inner]
    in_outer = surfaces.enclose(outer[pair], points)
    return sums(pair, in_outer, len(inner)) > 0, sums(pair, ~in_outer, len(inner)) > 0


def _buried(shells: Shells, inner: Indices, outer: Indices, is_crossed: Mask, rounding: float) -> Mask:
    """Whether the inner shell of each pair is a body that overlaps, rather than a cavity that faces the wrong way.

    It is if the outer shell `is_crossed` by another, as in a cluster, if the two share an edge, or if it passes through
    a wall between the bodies that make up the outer shell.
    """
    wound = shells.winding
    faces_alike = (shells.volumes[inner] > 0) == (shells.volumes[outer] > 0)
    is_buried: Mask = is_crossed | (wound.overlaps[inner] & wound.overlaps[outer])
    if faces_alike.any() and wound.is_wall.any():
        is_wanted = wound.is_wall.copy()
        is_wanted[inner[faces_alike]] = True
        surfaces = ShellTriangles(shells, is_wanted)
        walls, suspects = np.flatnonzero(wound.is_wall), np.unique(inner[faces_alike])
        tree = BoxTree(surfaces.lower[walls], surfaces.upper[walls])
        for query, box in tree.query(surfaces.lower[suspects], surfaces.upper[suspects]):
            crosses, _ = ContactSearch(surfaces, rounding).compare_triangles(suspects[query], walls[box])
            is_buried |= np.isin(inner, suspects[query[crosses]])
    return np.asarray(is_buried & faces_alike)


def _cancelled(shells: Shells, a: Indices, b: Indices) -> Mask:
    """Of shells that coincide, a cavity and the body that fills it cancel. Anything else is an error."""
    group = connected_components(shells.volumes, a, b).label
    coincides: Mask = (np.bincount(group) > 1)[group]
    repeated = coincides & (sums(group, np.sign(shells.volumes)) != 0)[group]
    if repeated.any():
        face = winding.first_faces(shells.winding.shell)[repeated].max()
        raise MeshError(REPEATED_SURFACE, shells.polygons.location(int(face)))
    return coincides


def _at_odd_depth(inner: Indices, outer: Indices, sizes: Floats) -> Mask:
    """Each shell is the opposite of the smallest one around it, which also holds where outer bodies overlap."""
    order = np.lexsort((sizes[outer], inner))
    closest = order[runs(inner[order])[0]]
    is_outermost = np.ones(len(sizes))
    is_outermost[inner] = 0
    # Only the outermost shell of each tree has weight, so it is the one that stays as it is.
    return connected_components(is_outermost, inner[closest], outer[closest], disagree=True).flipped
