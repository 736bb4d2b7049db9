"""A result's axes and attributes, which make it a NeXus file: an NXentry with an NXdata for the map and each cut."""

from typing import Any

import numpy as np

from hpcsuite.result.contents import Metadata
from hpcsuite.workloads.scattering.reduce.settings import UNITS
from hpcsuite.workloads.scattering.reduce.stages import GAINS, MASK, Reason, Reduction
from hpcsuite.workloads.scattering.reduce.views import View


def metadata_of(reduction: Reduction, notes: dict[str, int]) -> Metadata:
    series = reduction.series
    settings = series.settings
    units = "counts" + "/s" * settings.per_second + "/monitor" * (settings.monitor is not None)
    datasets = {
        "reduce/frames/name": np.array(list(map(series.label, range(len(series)))), object),
        "reduce/frames/alpha_i": reduction.angles,
        "reduce/frames/divisor": reduction.scales,
    }
    entry = {
        "NX_class": "NXentry",
        "default": reduction.views[0].name,
        "wavelength": reduction.geometry.wavelength,
        "tilt": reduction.geometry.tilt,
        "polarization_corrected": settings.beam.polarization is not None,
        "first_file": str(series.files[0]),
        "hot_pixels": notes["hot"],
    }
    attributes: dict[str, dict[str, Any]] = {
        "": {"default": "reduce"},
        "reduce": entry,
        "reduce/frames": {"NX_class": "NXcollection"},
        "reduce/frames/alpha_i": {"units": "deg"},
        GAINS: {"units": "1"},
        MASK: {
            "reasons": " ".join(reason.name.lower() for reason in Reason),
            "origin": "top" if series.starts_at_top else "bottom",
        },
    }
    metadata = Metadata(datasets, attributes)
    for view in reduction.views:
        metadata |= _data_group(view, len(series), units)
    return metadata


def _data_group(view: View, frames: int, units: str) -> Metadata:
    axes = [view.along] if view.is_cut else [view.across, view.along]
    names = ["frame", *(axis.name for axis in axes)]
    group: dict[str, Any] = {"NX_class": "NXdata", "signal": "intensity", "axes": names}
    group |= {f"{name}_indices": index for index, name in enumerate(names)}
    if view.is_cut:
        band = view.across
        group |= {"along": view.along.name, "across": band.name, "at": band.start + band.step / 2, "width": band.step}

    datasets: dict[str, Any] = {f"{view.group}/frame": np.arange(frames)}
    attributes: dict[str, dict[str, Any]] = {view.group: group}
    for name in view.arrays:
        attributes[name] = {"units": UNITS[view.along.name] if name.endswith("centroid") else units}
    if view.strips:
        spread, coverage = view.coverage_arrays
        attributes[spread] = {"units": UNITS[view.along.name]}
        attributes[coverage] = {"units": "1", "width": view.strips.end - view.strips.start}
    attributes[view.arrays[0]]["interpretation"] = "spectrum" if view.is_cut else "image"
    for axis in axes:
        datasets[f"{view.group}/{axis.name}"] = axis.centres()
        attributes[f"{view.group}/{axis.name}"] = {"units": UNITS[axis.name], "bin_width": axis.step}
    return Metadata(datasets, attributes)
