"""The command `hpcsuite reduce`, which makes a reduce job from its flags."""

import re
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from hpcsuite.errors import InputError
from hpcsuite.framework.commands import Command, CommandJob, PlotOption, Runner, add_run_options
from hpcsuite.io.suffixes import COMPRESSED, PICTURES
from hpcsuite.messages import quoted
from hpcsuite.workloads.scattering.gisaxs.commands import beam_position_keys

_PLAIN_KEYS = (
    "dataset", "flip", "array_origin", "mask", "dark", "flat", "gain", "per_second", "subtracted", "keep_hot_pixels",
)  # fmt: skip
_GEOMETRY_KEYS = ("poni", "distance", "pixel_size")
_BEAM_KEYS = ("wavelength", "energy", "polarization")
_MAP_AXES = ("qy", "qr", "qz")


def _add_arguments(parser: ArgumentParser) -> None:
    parser._negative_number_matcher = re.compile(r"-[\d.]")  # so that -1:1 is a value
    add = parser.add_argument
    add("frames", nargs="+", metavar="FRAMES", help="detector files in their order, or a quoted pattern")
    add("-o", "--output", type=Path, metavar="OUT.h5", help="default: FIRST.reduced.h5, in the working folder")
    add("--text", type=Path, metavar="CUTS.txt", help="also write the cuts as text; a .zip has a file for each")
    add("--picture", type=Path, metavar="PICTURE.png", help="also draw the map and the cuts")
    add_run_options(parser)

    add = parser.add_argument_group("geometry").add_argument
    add("--poni", metavar="FILE", help="pyFAI's calibration")
    add(
        "--alpha-i",
        required=True,
        metavar="ANGLE",
        help="of incidence: one, a list A,B,..., FIRST:LAST, or a header's entry",
    )
    add("--tilt", metavar="ANGLE", help="of the sample about the beam")
    add("--wavelength", metavar="LENGTH", help="default: the .poni file's")
    add("--energy", metavar="ENERGY", help="in place of the wavelength")
    add("--distance", metavar="LENGTH", help="without --poni, along the direct beam; mm unless it has a unit")
    add("--pixel-size", metavar="LENGTH", help="without --poni; mm unless it has a unit")
    add("--beam-position", metavar="LEFT,TOP", help="without --poni, in pixels from these edges")

    add = parser.add_argument_group("the map and the cuts").add_argument
    for name in _MAP_AXES:
        add(f"--{name}", metavar="MIN:MAX:BINS", help=f"the map's {name} axis; any part may be left out")
    add("--no-map", action="store_true", help="compute only the cuts")
    add("--map-errors", choices=("true", "false"), help="default: true for up to 16 frames")
    add("--cut", action="append", default=[], metavar="KEY=VALUE,...", help="as in qz=0.6,width=0.05; may be repeated")

    add = parser.add_argument_group("the frames and their corrections").add_argument
    add("--dataset", metavar="NAME", help="of the frames in an HDF5 file")
    add("--flip", action="store_const", const=True, help="the files have row 0 at the bottom")
    add("--array-origin", choices=("top", "bottom"), help="where a NumPy file has row 0")
    add("--mask", metavar="FILE", help="not 0 where a pixel is left out")
    add("--dark", metavar="FILE", help="is subtracted from each frame")
    add("--flat", metavar="FILE", help="the pixels' relative efficiencies")
    add("--monitor", metavar="NUMBER", help="divides the frames: one, a list A,B,..., or a header's entry")
    add("--gain", metavar="NUMBER", help="what one photon adds to a pixel's value; default: as each frame shows")
    add("--per-second", action="store_const", const=True, help="divide by the exposure time in each file")
    add("--polarization", metavar="KIND", help="horizontal, vertical, unpolarized or the horizontal fraction")
    add("--no-solid-angle", action="store_true", help="do not correct for the pixels' solid angles")
    add("--subtracted", choices=("true", "false"), help="whether negative values are measured; default: as they look")
    add("--keep-hot-pixels", action="store_const", const=True, help="do not look for them")


def _reduce(arguments: Namespace, runner: Runner) -> None:
    from hpcsuite.framework.outputs import check_hdf5_name

    check_hdf5_name(arguments.output, "--text and --picture name other outputs")
    if arguments.text and not arguments.cut:
        raise InputError("--text writes the cuts, so give a --cut")
    if arguments.picture and arguments.picture.suffix.lower() not in PICTURES:
        raise InputError(f"{arguments.picture}: a picture needs a separate name, ending in .png, .pdf or .svg")
    keys, first = runner.on_root(_job_keys, arguments)
    flags = {key: f"--{key.replace('_', '-')}" for key in vars(arguments)} | {"frames": "FRAMES"}
    flags |= {"cuts": "--cut", "left": "--beam-position", "top": "--beam-position", "errors": "--map-errors"}
    flags |= {f"map.{name}.": f"--{name}:" for name in _MAP_AXES}
    for number, text in enumerate(arguments.cut):
        flags |= dict.fromkeys((f"cuts[{number}]", f"cuts[{number}]."), f"--cut {text}:")
    output = arguments.output or runner.on_root(_default_output, first)
    runner.write_hdf5(CommandJob(keys, flags), output, is_default=arguments.output is None)
    if arguments.text:
        runner.export(output, arguments.text)
    if arguments.picture:
        runner.plot(output, arguments.picture)


def _default_output(first: Path) -> Path:
    """Two folders may have frames of the same names, and the one's result must not replace the other's."""
    from hpcsuite.io.outputs import not_replaced
    from hpcsuite.result.reader import open_result

    name = Path(first.stem if first.suffix in COMPRESSED else first.name)
    output = Path(f"{name.stem}.reduced.h5")
    if output.is_file():
        with open_result(output) as file:
            source = file["reduce"].attrs["first_file"] if "reduce" in file else None
        if source != str(first):
            raise not_replaced(output, "is the result of other frames", "name the output with -o")
    return output


def _job_keys(arguments: Namespace) -> tuple[dict[str, Any], Path]:
    """Also returns the first file of frames."""
    from hpcsuite.job import Spelling, load_job
    from hpcsuite.workloads.scattering.reduce.workload import first_file

    def given(*names: str) -> dict[str, Any]:
        return {name: value for name in names if (value := getattr(arguments, name)) is not None}

    keys = {"workload": "reduce", "frames": arguments.frames, **given(*_PLAIN_KEYS)}
    job = load_job(keys, spelling=Spelling({"frames": "FRAMES"}))
    keys["detector"] = given(*_GEOMETRY_KEYS)
    if arguments.beam_position:
        keys["detector"]["beam_position"] = beam_position_keys(arguments.beam_position)
    if not (arguments.poni or (arguments.distance and arguments.pixel_size and arguments.beam_position)):
        raise InputError("the geometry is missing: give --poni, or --distance, --pixel-size and --beam-position")

    keys["beam"] = given(*_BEAM_KEYS) | {"alpha_i": _for_each_frame(arguments.alpha_i)}
    keys["sample"] = given("tilt")
    if arguments.monitor:
        keys["monitor"] = _for_each_frame(arguments.monitor)
    if arguments.no_solid_angle:
        keys["solid_angle"] = False
    axes: dict[str, Any] = {name: _range(name, text) for name, text in given(*_MAP_AXES).items()}
    if arguments.map_errors:
        axes["errors"] = arguments.map_errors == "true"
    if arguments.no_map and axes:
        raise InputError("--no-map clashes with the options of the map; a cut has its own min, max and bins")
    keys["map"] = axes or not arguments.no_map
    keys["cuts"] = list(map(_cut, arguments.cut))
    return keys, first_file(job)


def _for_each_frame(text: str) -> Any:
    if not re.match(r"\s*[-+.\d]", text):
        return {"entry": text}
    if ":" in text:
        return dict(zip(("first", "last"), text.split(":", 1), strict=True))
    return text.split(",") if "," in text else text


def _range(name: str, text: str) -> Any:
    parts = text.split(":")
    if len(parts) not in (2, 3):
        raise InputError(f"--{name} must be like -1:1 or -1:1:500, where any part may be left out, got {quoted(text)}")
    return {key: part for key, part in zip(("min", "max", "bins"), parts, strict=False) if part.strip()} or "auto"


def _cut(text: str) -> dict[str, str]:
    pairs = [pair.split("=") for pair in text.split(",")]
    if any(len(pair) != 2 for pair in pairs) or len(dict(pairs)) < len(pairs):
        raise InputError(f"--cut must be like qz=0.6,width=0.05, with each key once, got {quoted(text)}")
    return {key.strip(): value for key, value in pairs}


PLOT_OPTIONS = [
    PlotOption("units", "UNIT", "of q: 1/nm (default) or 1/A"),
    PlotOption("xlim", "MIN:MAX", "the limits of the map's horizontal axis; one may be left out"),
    PlotOption("ylim", "MIN:MAX", "those of its vertical axis"),
    PlotOption("clim", "MIN:MAX", "those of the intensity"),
    PlotOption("frame", "N", "draw this frame alone, counted from 0; default: the first map, and a waterfall of cuts"),
    PlotOption("cmap", "NAME", "one of Matplotlib's colour maps; default: magma"),
    PlotOption("width", "LENGTH", "of the figure, such as 86mm for one column; default: 178mm"),
]
_SUMMARY = "turn measured detector frames into maps in q and cuts"
_EXAMPLES = (
    "hpcsuite example reduce",
    "hpcsuite reduce frame_0.cbf --poni calibration.poni --alpha-i 0.4 --picture map.png",
    "hpcsuite reduce frame_*.cbf --poni calibration.poni --alpha-i 0.4 -o series.h5 \\",
    "  --cut qz=0.53,width=0.06 --text cuts.txt",
)
COMMANDS = [
    Command(
        "reduce", _SUMMARY, _reduce, _add_arguments, replaces_job_file=True, resumes=lambda _: True, examples=_EXAMPLES
    )
]
