"""Surface meshes, read from OBJ, STL, PLY or OFF files and turned into closed, outward-facing solids."""

from hpcsuite.workloads.scattering.mesh.solid import Solid, read_solid

__all__ = ["Solid", "read_solid"]
