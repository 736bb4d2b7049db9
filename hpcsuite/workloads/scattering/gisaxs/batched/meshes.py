"""Meshes and voxel volumes as bodies of a batch, whose sections come from tables; see kernels/batched/meshes.h.

The transforms of a shape's thin slabs are found once, and serve every size, height, cut and rotation about z. For each
batch the device projects them onto the Gauss nodes of the pieces. The amplitudes are good to about 1e-3, for a search.
"""

import math
from collections.abc import Callable
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from hpcsuite.backend import Array
from hpcsuite.job.places import Place
from hpcsuite.result.ragged import joined_ranges
from hpcsuite.workloads.scattering.gisaxs import programs
from hpcsuite.workloads.scattering.gisaxs.batched.batch import Batch, NotBatchedError, replaced
from hpcsuite.workloads.scattering.gisaxs.batched.bodies import Tabulated
from hpcsuite.workloads.scattering.gisaxs.batched.pieces import TabulatedPieces
from hpcsuite.workloads.scattering.gisaxs.batched.variants import gauss_rules
from hpcsuite.workloads.scattering.gisaxs.common import Floats, Indices
from hpcsuite.workloads.scattering.gisaxs.dwba.panels import Panel, Panels, half_width_for
from hpcsuite.workloads.scattering.gisaxs.dwba.slab_moments import Pose, SlabMoments, tilts_of
from hpcsuite.workloads.scattering.gisaxs.dwba.slices import VoxelSlices
from hpcsuite.workloads.scattering.gisaxs.sample.geometry import Surface, VoxelVolume
from hpcsuite.workloads.scattering.gisaxs.sample.height_profiles import volume_below
from hpcsuite.workloads.scattering.gisaxs.sample.unit_shapes import UnitShapes, instances_of
from hpcsuite.workloads.scattering.gisaxs.sample.voxels import Voxels
from hpcsuite.workloads.scattering.shapes.bodies import rotation_matrix
from hpcsuite.workloads.scattering.shapes.settings import Mesh, Rotation
from hpcsuite.workloads.scattering.workspace import Workspace

_TOLERANCE = 1e-4  # of the interpolation in the plane
_HALF_WIDTH = half_width_for(_TOLERANCE, programs.PANEL_NODES[False])
_MARGIN = 1.1  # on the bounds of q, which are sampled
_MIN_BAND = 32  # of q_z times the half-height; most sizes then share their slabs


class _Shape(NamedTuple):
    source: Pose | VoxelVolume
    centre: Floats  # x and y, in half-sizes
    volumes: Floats  # below VOLUME_LEVELS even heights in the unit cube


class _Table(NamedTuple):
    """The sections of the pieces of one shape that need the same panels."""

    shape: _Shape
    panels: Panels
    band: float
    rows: Floats  # a Row of kernels/batched/projection.cu for each

    @property
    def size(self) -> int:
        return self.panels.total * len(self.rows) * self.panels.node_count

    @property
    def slabs(self) -> int:
        source = self.shape.source
        return SlabMoments.up_to(source, self.band, False).slabs if isinstance(source, Pose) else len(source.values)


class Sections(NamedTuple):
    """What a batch's pieces need, before it is computed."""

    tables: list[_Table]
    places: Indices  # [piece, table or first row]

    def bytes(self, double: bool) -> int:
        return sum(table.size + len(table.rows) * table.slabs for table in self.tables) * (16 if double else 8)

    def arguments(self, workspace: Workspace, double: bool, check_stop: Callable[[], None]) -> dict[str, Array]:
        """The fields of the kernels' Meshes."""
        backend = workspace.backend
        firsts = [0, *accumulate(table.size for table in self.tables)]
        sections = backend.empty([max(1, firsts[-1])], np.complex128 if double else np.complex64)
        if not self.tables:  # the kernels read none of them
            unread = backend.empty([1, 1], np.float64), backend.empty([1, 2], np.int32)
            return {"tables": unread[0], "places": unread[1], "sections": sections}
        fields = []
        for table, first in zip(self.tables, firsts, strict=False):
            _project(table, workspace, double, check_stop, sections[first:])
            fields.append(np.concatenate([[first, len(table.rows)], table.shape.centre, table.panels.grid()]))
        places = backend.upload(self.places.astype(np.int32))
        return {"tables": backend.upload(np.array(fields)), "places": places, "sections": sections}


class Meshes:
    """The meshes and voxel volumes of a job. Their tilts must stay as they are."""

    def __init__(self, start: Batch, unit_shapes: UnitShapes) -> None:
        self._shapes: list[_Shape] = []
        self.settings = start.settings
        """The job with a Tabulated for each, and without the rotations that tilt it."""
        for number, structure in enumerate(start.settings.structures):
            for index, particle in enumerate(structure.particles):
                if isinstance(particle.shape, Mesh | Voxels):
                    steps = "structures", number, "particles", index
                    for key, value in self._tabulated(start.under(*steps), unit_shapes).items():
                        self.settings = replaced(self.settings, (*steps, key), value)

    def __len__(self) -> int:
        return len(self._shapes)

    def volumes(self, workspace: Workspace) -> Array:
        """[shape, level]"""
        values = [shape.volumes for shape in self._shapes] or [np.zeros(1)]
        return workspace.cache.get(self, lambda: workspace.backend.upload(np.array(values)))

    def sections(self, pieces: TabulatedPieces, count: int) -> Sections:
        """`count` is that of all the batch's pieces. What a piece gets depends on its own numbers alone."""
        places = np.zeros((count if len(pieces.numbers) else 1, 2), np.intp)
        if not len(pieces.numbers):
            return Sections([], places)
        x, y, z = _MARGIN * pieces.phases.T
        x = np.where(x > _HALF_WIDTH, 2 * np.ceil((x / _HALF_WIDTH - 1) / 2) + 1, _rungs(x / _HALF_WIDTH, 4, 1 / 16))
        needs = np.column_stack([pieces.shapes, x, np.ceil(y / _HALF_WIDTH / 2), _rungs(1.5 * z, 2, _MIN_BAND)])
        kinds, kind_of = np.unique(np.hstack([needs, pieces.ends.round(6), pieces.rules]), axis=0, return_inverse=True)
        shared, starts, table_of = np.unique(kinds[:, :4], axis=0, return_index=True, return_inverse=True)

        # Each kind has a row for each node of each panel of its Gauss rule.
        counts = kinds[:, 6:].prod(1).astype(np.intp)
        low, high, points, parts = kinds[:, 4:].repeat(counts, 0).T
        part, point = np.divmod(joined_ranges(0 * counts, counts), points)
        step = (high - low) / parts
        rows = np.column_stack([low + step * part, low + step * (part + 1), points, point])
        first_rows = np.cumsum(counts) - counts
        table_of, kind_of = table_of.ravel(), kind_of.ravel()
        places[pieces.numbers] = np.column_stack([table_of, first_rows - first_rows[starts][table_of]])[kind_of]
        tables = [
            _Table(self._shapes[int(shape)], _panels(x, y), band, own)
            for (shape, x, y, band), own in zip(shared.tolist(), np.split(rows, first_rows[starts[1:]]), strict=True)
        ]
        return Sections(tables, places)

    def _tabulated(self, particle: Batch, unit_shapes: UnitShapes) -> dict[str, Any]:
        """Adds a particle's shape, and gives the keys that change in it."""
        settings = particle.settings
        tilting = max((index + 1 for index, each in enumerate(settings.rotations) if each.axis != "z"), default=0)
        spread = (Place.of(settings, key).steps for key in settings.distributions)
        varied = {steps[:2] for steps in (*particle.columns, *spread)}
        fixed = {("shape", "threshold"), *(("rotations", index) for index in range(tilting))}
        if settings.shells or settings.core or varied & fixed:
            raise NotBatchedError

        shape = settings.shape
        sizes: dict[str, Any] = {"scale": shape.scale} if isinstance(shape, Mesh) else {"voxel_size": shape.voxel_size}
        only = np.zeros(1, np.intp)
        [body] = instances_of([unit_shapes.of(shape)], only, only)
        body = upright = body.moved(np.zeros((1, 3)), rotation_matrix(settings.rotations[:tilting])[None])
        source: Pose | VoxelVolume
        if isinstance(body.geometry, Surface):
            source = Pose(body.geometry, tuple(tilts_of(body)[0].tolist()))
            upright, size = source.upright(body), shape.scale
        elif body.geometry and not tilting:
            source, size = body.geometry, np.array(shape.spacing())
        else:
            raise NotBatchedError
        [low], [high] = body.heights
        heights = np.linspace(low, high, programs.VOLUME_LEVELS)
        volumes = volume_below(body, np.ones(1), heights) / upright.jacobians()
        axes, centre = upright.axes[0], upright.centres[0]
        self._shapes.append(_Shape(source, np.linalg.solve(axes, centre)[:2], volumes))
        tabulated = Tabulated(
            number=len(self._shapes) - 1, half_sizes=tuple((np.linalg.norm(axes, axis=0) / size).tolist()),
            middle=float(centre[2] / axes[2, 2]), turn=math.atan2(axes[1, 0], axes[0, 0]), **sizes,
        )  # fmt: skip
        level = (Rotation(axis="z", angle=0.0),) * tilting
        return {"shape": tabulated, "rotations": (*level, *settings.rotations[tilting:])}


def _rungs(values: Floats, ratio: float, least: float) -> Floats:
    """Rounds up to a power of the ratio."""
    return np.asarray(ratio ** np.ceil(np.log2(np.maximum(values, least)) / math.log2(ratio)))


def _panels(x: float, y: float) -> Panels:
    """`x` is in half-widths, and `y` in widths."""
    return Panels.of(_HALF_WIDTH, min(x, 1), (max(1, int(x)), max(1, int(y))), programs.PANEL_NODES[False], _TOLERANCE)


def _project(table: _Table, workspace: Workspace, double: bool, check_stop: Callable[[], None], out: Array) -> None:
    backend = workspace.backend
    real = np.float64 if double else np.float32
    module = backend.module(programs.batched_projection(double))
    count, nodes, slabs = len(table.rows), table.panels.node_count, table.slabs
    shared = {"rows": backend.upload(table.rows), "slabs": slabs, "weights": backend.empty([count, slabs, 2], real)}
    module.launch("weigh_slabs", count * slabs, **shared, rules=workspace.kept("rules", gauss_rules()), grain=256)
    for number in range(table.panels.total):
        panel = table.panels.panel(number)
        make = partial(_slab_sections, table, panel, workspace, out.dtype, check_stop)
        module.launch(
            "project_slabs", count * 2 * nodes // backend.lanes(real), **shared, nodes=nodes,
            table=workspace.tables.get((table.shape.source, slabs, panel, out.dtype), make),
            sections=out[number * count * nodes :], grain=256,
        )  # fmt: skip


def _slab_sections(
    table: _Table, panel: Panel, workspace: Workspace, dtype: np.dtype[Any], check_stop: Callable[[], None]
) -> Array:
    """[slab, mean or slope, node]"""
    backend = workspace.backend
    source, slabs = table.shape.source, table.slabs
    sections = np.zeros((slabs, 2, table.panels.node_count), dtype)
    if isinstance(source, Pose):
        moments = backend.download(SlabMoments(source, slabs, False).table(workspace, panel, check_stop))
        sections[:] = (moments[:, :2, 0] + 1j * moments[:, :2, 1]) * (slabs * np.array([[0.5], [1.5]]))
    else:
        for first, page in VoxelSlices(source, table.panels, False).pages(workspace, panel, range(slabs), check_stop):
            sections[first : first + len(page), 0] = backend.download(page) * (slabs / 2)
    return backend.upload(sections)
