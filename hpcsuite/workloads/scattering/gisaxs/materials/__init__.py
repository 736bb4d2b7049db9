"""Materials as a job gives them, and their refractive indices."""

from hpcsuite.workloads.scattering.gisaxs.materials.index import HC, susceptibilities
from hpcsuite.workloads.scattering.gisaxs.materials.settings import Compound, Material, OpticalConstants

__all__ = ["HC", "Compound", "Material", "OpticalConstants", "susceptibilities"]
