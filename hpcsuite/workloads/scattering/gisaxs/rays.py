"""A block of pixels on the device, as the kernels read it."""

from dataclasses import dataclass

from hpcsuite.backend import Array

PADDING = 16


@dataclass(frozen=True)
class Rays:
    """The arrays are float64. A row has `pitch` entries, a multiple of PADDING; those past `count` are finite."""

    count: int
    pitch: int
    q: Array
    """[3, pitch]: k_f - k_i without refraction, along the sample's axes, in 1/nm."""
    sines: Array
    """[pitch]: of the angle at which a ray leaves the surface. The last entry is the incident beam's, and positive."""
