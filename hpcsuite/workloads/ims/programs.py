"""The kernel programs of this workload, and the constants that they share with the Python code."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from hpcsuite.backend import Program, primitives
from hpcsuite.framework.workload import Kernels
from hpcsuite.workloads.ims.axes import STRIP
from hpcsuite.workloads.ims.spectra import MAX_LEVEL, MAX_POINTS

MARGIN = 16  # m/z cells that are filtered on each side of a block's own, to give its apexes neighbours
TILE_MASSES = 16  # m/z cells in a tile of the 4D search
TASK_ROWS = 62  # with a neighbour on each side, the rows of a task of the 4D search fill a 64-bit mask
ROWS_AT_ONCE = 4  # the time filter makes this many rows from each row that it loads
PARENT_REACH = 3.0  # the greatest distance from a 4D peak to its parent, in FWHM
MAX_BANDS = 4  # of time, that a search for isotopes or adducts looks into
MAX_CHARGE = 100
MAX_OWNERS = 4  # a fragment goes to at most this many precursors
PRECURSOR_BYTES = 48  # of `Precursor` in coelution.cu
NUMBER_BYTES = 24  # the longest number in an exported spectrum
AXIS_BUCKETS = 1024  # even parts of an axis, for each of which the gridding knows a knot
STRIPS_PER_ITEM = 32  # in the simulator
MIN_MEAN = 1e-4  # a simulated ion's tails end at this mean count


def _program(folder: str, name: str) -> Program:
    return Program(Path(__file__).parent / folder / "kernels" / name)


MZML_TAGS = _program("readers", "mzml_tags.cpp").define(MAX_POINTS=MAX_POINTS, MAX_LEVEL=MAX_LEVEL)
MZXML_TAGS = MZML_TAGS.define(MZXML=1)
MZML_ARRAYS = _program("readers", "mzml_arrays.cpp").define(SLACK_BYTES=1024)
TDF = _program("readers", "tdf.cpp")
ROWS = _program("readers", "rows.cpp")
GRIDDING = _program("grid", "gridding.cpp").define(BUCKETS=AXIS_BUCKETS)
WINDOWS = _program("store", "windows.cpp")
SEEDS = _program("detection", "seeds.cpp")
MEASURE = _program("detection", "measure.cu")
SIDE_LOBES = _program("detection", "side_lobes.cu")
TRACES = _program("traces", "traces.cu").define(STRIP=STRIP)
MAPS = _program("detection", "maps.cu")
LINK = _program("isotopes", "link.cu").define(MAX_BANDS=MAX_BANDS, PARENT_REACH=str(PARENT_REACH))
ENVELOPES = _program("isotopes", "envelopes.cu").define(MAX_BANDS=MAX_BANDS, MAX_CHARGE=MAX_CHARGE)
GROUPS = _program("isotopes", "groups.cu").define(MAX_BANDS=MAX_BANDS, MAX_CHARGE=MAX_CHARGE)
COLUMNS = _program("isotopes", "columns.cu").define(MAX_BANDS=MAX_BANDS)
COELUTION = _program("fragments", "coelution.cu").define(MAX_OWNERS=MAX_OWNERS, PRECURSOR_BYTES=PRECURSOR_BYTES)
ISOLATION = _program("fragments", "isolation.cpp")
SPECTRUM_CENTROIDS = _program("fragments", "centroids.cpp")
SPECTRUM_TEXT = _program("output", "spectrum_text.cpp").define(NUMBER_BYTES=NUMBER_BYTES)
GAPS = _program("samples", "gaps.cpp")
FRAMES = _program("simulate", "frames.cpp").define(
    STRIP=STRIP, STRIPS_PER_ITEM=STRIPS_PER_ITEM, MIN_MEAN=repr(MIN_MEAN)
)


@dataclass(frozen=True)
class DeviceLayout:
    """How a kind of device divides the detection. No result depends on it. Tuning files store the macros' names."""

    cells_per_item: int
    tile_drifts: int
    warp_size: int
    team_size: int

    @cached_property
    def plane(self) -> Program:
        return _program("detection", "plane.cu").define(STRETCH=self.cells_per_item, MARGIN=MARGIN)

    @cached_property
    def broad(self) -> Program:
        return _program("detection", "broad.cu").define(STRETCH=self.cells_per_item, MARGIN=MARGIN)

    @cached_property
    def volume(self) -> Program:
        tile = {"TILE_MASSES": TILE_MASSES, "TILE_DRIFTS": self.tile_drifts}
        return _program("detection", "volume.cu").define(**tile, CHUNK=TASK_ROWS, ROWS_AT_ONCE=ROWS_AT_ONCE)


GPU_LAYOUT = DeviceLayout(cells_per_item=1, tile_drifts=32, warp_size=32, team_size=128)
CPU_LAYOUT = DeviceLayout(cells_per_item=256, tile_drifts=16, warp_size=1, team_size=1)


def device_programs(on_gpu: bool) -> list[Program]:
    layout = GPU_LAYOUT if on_gpu else CPU_LAYOUT
    detecting = [layout.plane, layout.volume, layout.broad, MEASURE, SIDE_LOBES, TRACES, MAPS]
    return [*detecting, LINK, ENVELOPES, GROUPS, COLUMNS, *primitives.programs()]


def kernels() -> list[Kernels]:
    host_only = [SEEDS, MZML_TAGS, MZXML_TAGS, MZML_ARRAYS, TDF, ROWS, WINDOWS, GRIDDING, GAPS, FRAMES]
    host_only += [ISOLATION, SPECTRUM_CENTROIDS, SPECTRUM_TEXT]
    return [
        Kernels(device_programs(True), host=False),
        Kernels([*device_programs(False), *host_only], gpu=False),
        Kernels([COELUTION]),  # only a run with fragment streams loads it
    ]
