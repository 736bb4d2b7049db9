"""Voxel volumes from NumPy, HDF5 and TIFF files."""

from hpcsuite.workloads.scattering.gisaxs.voxel_files.reading import read_voxels
from hpcsuite.workloads.scattering.gisaxs.voxel_files.settings import Voxels

__all__ = ["Voxels", "read_voxels"]
