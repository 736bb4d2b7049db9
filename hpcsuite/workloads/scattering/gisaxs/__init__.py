"""Grazing-incidence and transmission small-angle scattering, in the distorted wave Born approximation."""
