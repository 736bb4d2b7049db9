"""Reads the cuts in a result of `hpcsuite reduce`: a curve for each cut and frame."""

from collections.abc import Iterator
from pathlib import Path

import h5py
import numpy as np

from hpcsuite.errors import InputError
from hpcsuite.io.hdf5 import open_hdf5
from hpcsuite.workloads.scattering.gisaxs.fit.curves.files import StoredCurve
from hpcsuite.workloads.scattering.gisaxs.fit.settings import MAX_CURVES
from hpcsuite.workloads.scattering.gisaxs.instrument.coverage import stored_coverage


def reduced_curves(path: Path) -> list[StoredCurve] | None:
    """None for any other file."""
    if not h5py.is_hdf5(path):
        return None
    with open_hdf5(path) as file:
        if "reduce/frames/alpha_i" not in file:
            return None
        entry = file["reduce"]
        names = sorted((name for name in entry if name.startswith("cut_")), key=lambda name: (len(name), name))
        if not names:
            raise InputError(f"{path}: has no cuts; reduce the frames again with some")
        if (frames := len(entry["frames/alpha_i"])) > MAX_CURVES:
            raise InputError(f"{path}: has {frames:,} frames, and a fit takes at most {MAX_CURVES:,} curves")
        return [curve for name in names for curve in _frames_of(entry, name)]


def _frames_of(entry: h5py.Group, name: str) -> Iterator[StoredCurve]:
    """With the notes that the header of an exported cut has."""
    cut = entry[name]
    unit = "deg" if cut.attrs["across"] == "chi" else "1/nm"
    notes = {key: str(cut.attrs[key]) for key in ("along", "across")}
    notes |= {key: f"{cut.attrs[key]} {unit}" for key in ("at", "width")}
    notes["wavelength"] = f"{entry.attrs['wavelength']} nm"
    notes["tilt"] = f"{entry.attrs['tilt']} deg"
    if entry.attrs.get("polarization_corrected"):
        notes["polarization"] = "corrected"
    columns = [cut[column][...].astype(np.float64) for column in ("centroid", "intensity", "intensity_errors")]
    angles = entry["frames/alpha_i"][...].tolist()
    for frame, (q, values, errors, alpha_i) in enumerate(zip(*columns, angles, strict=True)):
        has_pixels = np.isfinite(values)
        yield StoredCurve(
            q[has_pixels], values[has_pixels], errors[has_pixels], None, "q", 1.0, data_set=name,
            frame=frame if len(angles) > 1 else None, notes=notes | {"alpha_i": f"{alpha_i} deg"},
            coverage=stored_coverage(cut, frame),
        )  # fmt: skip
