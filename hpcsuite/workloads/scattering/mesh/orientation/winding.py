"""Gathering faces into shells in which neighbours run along their common edge in opposite directions."""

import numpy as np

from hpcsuite.workloads.scattering.mesh.arrays import first
from hpcsuite.workloads.scattering.mesh.edges import Edges
from hpcsuite.workloads.scattering.mesh.faults import MeshFault
from hpcsuite.workloads.scattering.mesh.orientation.components import connect
from hpcsuite.workloads.scattering.mesh.orientation.junctions import join_patches, loose_sides
from hpcsuite.workloads.scattering.mesh.orientation.shells import Winding
from hpcsuite.workloads.scattering.mesh.polygons import Polygons


def wind_consistently(polygons: Polygons, edges: Edges) -> Winding:
    """Edges of two faces join them into patches. Patches that are not yet closed are joined where more faces meet."""
    sides = edges.starts[edges.sizes == 2]
    a, b = edges.face[sides], edges.face[sides + 1]
    patches = connect(polygons.areas, a, b, edges.rising[sides] == edges.rising[sides + 1])
    if patches.broken.any():
        raise MeshFault(
            "the surface is not orientable: no winding gives it an inside and an outside",
            polygons.place(int(a[first(patches.broken)])),
        )
    loose = loose_sides(edges, patches)
    if len(loose.face):
        return join_patches(polygons, edges, patches, loose)
    return Winding(patches.label, patches.turned, np.zeros(patches.label.max() + 1, bool))
