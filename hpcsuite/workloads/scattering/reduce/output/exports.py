"""Exports the cuts as text, and the maps as EDF."""

import zipfile
from typing import IO, BinaryIO, cast

import h5py
import numpy as np

from hpcsuite.framework.outputs import Export
from hpcsuite.messages import one_line
from hpcsuite.result.numerals import integers, scientific
from hpcsuite.result.table import write_spelt_rows
from hpcsuite.workloads.scattering.gisaxs.instrument.coverage import stored_coverage
from hpcsuite.workloads.scattering.reduce.output.layout import axis_names, cuts_of
from hpcsuite.workloads.scattering.reduce.settings import UNITS

_DECIMALS = 6
_POINTS_AT_ONCE = 1 << 16


def _write_text(group: h5py.Group, stream: BinaryIO) -> None:
    """One cut of one frame is a curve that a fit reads. More are one long table."""
    cuts = cuts_of(group)
    frames = len(group["frames/name"])
    if len(cuts) == frames == 1:
        _write_curve(group, cuts[0], 0, stream)
        return
    for number, cut in enumerate(cuts):
        stream.write(f"# cut {number}: {', '.join(f'{key} {value}' for key, value in _place(cut).items())}\n".encode())
    stream.write(b"cut\tframe\tposition\tintensity\terror\n")
    for number, cut in enumerate(cuts):
        step = max(1, _POINTS_AT_ONCE // cut["intensity"].shape[1])
        for first in range(0, frames, step):
            _write_points(cut, slice(first, first + step), stream, number)


def _write_zip(group: h5py.Group, stream: BinaryIO) -> None:
    frames = len(group["frames/name"])
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for number, cut in enumerate(cuts_of(group)):
            for frame in range(frames):
                with archive.open(f"cut_{number}_frame_{frame:0{len(str(frames - 1))}}.txt", "w") as member:
                    _write_curve(group, cut, frame, member)


def _write_curve(group: h5py.Group, cut: h5py.Group, frame: int, stream: IO[bytes]) -> None:
    along = cut.attrs["along"]
    notes = {
        "frame": one_line(group["frames/name"].asstr()[frame]),
        "wavelength": f"{group.attrs['wavelength']:.10g} nm",
        "alpha_i": f"{group['frames/alpha_i'][frame]:.10g} deg",
        "tilt": f"{group.attrs['tilt']:.10g} deg",
    }
    if group.attrs.get("polarization_corrected"):
        notes["polarization"] = "corrected"
    if coverage := stored_coverage(cut, frame):
        notes["coverage"] = coverage.to_text()
    notes |= _place(cut)
    lines = [f"# {key}: {value}\n" for key, value in notes.items()]
    lines.append(f"# {along} ({UNITS[along]})\tintensity ({cut['intensity'].attrs['units']})\terror\n")
    stream.write("".join(lines).encode())
    _write_points(cut, slice(frame, frame + 1), cast(BinaryIO, stream))


def _place(cut: h5py.Group) -> dict[str, str]:
    unit = UNITS[cut.attrs["across"]]
    names = {key: cut.attrs[key] for key in ("along", "across")}
    return names | {key: f"{cut.attrs[key]:.10g} {unit}" for key in ("at", "width")}


def _write_points(cut: h5py.Group, frames: slice, stream: BinaryIO, number: int | None = None) -> None:
    """A point lies at the centroid of its pixels. Bins without pixels are left out."""
    values = [cut[name][frames].astype(np.float64) for name in ("centroid", "intensity", "intensity_errors")]
    rows, bins = np.nonzero(np.isfinite(values[1]))
    if len(rows):
        labels = [] if number is None else [integers(np.full(len(rows), number)), integers(rows + frames.start)]
        write_spelt_rows(stream, [*labels, *(scientific(each[rows, bins], _DECIMALS) for each in values)], "\t")


def _write_edf(group: h5py.Group, stream: BinaryIO) -> None:
    """Row 0 is at the top, as detectors have it."""
    from fabio.edfimage import EdfFrame

    view = group["map"]
    rows, columns = axis_names(view)
    ends = {"left": (columns, 0), "right": (columns, -1), "top": (rows, -1), "bottom": (rows, 0)}
    header = {f"{side}_{name}_per_nm": repr(float(view[name][at])) for side, (name, at) in ends.items()}
    for number, alpha_i in enumerate(group["frames/alpha_i"][...].tolist()):
        frame = EdfFrame(np.ascontiguousarray(view["intensity"][number][::-1]), header | {"alpha_i_deg": repr(alpha_i)})
        frame._index = number  # the public way to number frames is to hold them all in one EdfImage
        stream.write(frame.get_edf_block())


def _unless_cuts(group: h5py.Group) -> str | None:
    return None if cuts_of(group) else "has no cuts; export its map as edf"


def _unless_map(group: h5py.Group) -> str | None:
    return None if "map" in group else "has no map; export its cuts as tsv or zip"


EXPORTS = {
    "tsv": Export(_write_text, (".tsv", ".txt", ".dat"), objection=_unless_cuts),
    "zip": Export(_write_zip, (".zip",), is_binary=True, objection=_unless_cuts),
    "edf": Export(_write_edf, (".edf",), is_binary=True, objection=_unless_map),
}
