"""Measured images and their masks, from detector, NumPy, HDF5 and text files."""

from hpcsuite.workloads.scattering.gisaxs.fit.measured.measurements import Measurements

__all__ = ["Measurements"]
