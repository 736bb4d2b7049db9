"""Fits a gisaxs job to measured images."""
