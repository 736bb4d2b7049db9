"""The reflectivity of a whole batch of candidates at a curve's points, in two launches."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hpcsuite.backend import Array
from hpcsuite.framework.tiling import ceil_div, round_up
from hpcsuite.job import SettingError
from hpcsuite.workloads.scattering.gisaxs import programs
from hpcsuite.workloads.scattering.gisaxs.common import Floats
from hpcsuite.workloads.scattering.gisaxs.dwba.waves import LAYER_COST
from hpcsuite.workloads.scattering.gisaxs.fit.curves.curve import Curve
from hpcsuite.workloads.scattering.gisaxs.fit.curves.layer_tables import LayerTables
from hpcsuite.workloads.scattering.gisaxs.instrument.beam import Scan
from hpcsuite.workloads.scattering.gisaxs.instrument.pixels import PADDING
from hpcsuite.workloads.scattering.gisaxs.instrument.smearing import lobatto_rule, shared_cells
from hpcsuite.workloads.scattering.gisaxs.instrument.specular import QResolution, Specular, true_qz
from hpcsuite.workloads.scattering.gisaxs.sample.unit_shapes import UnitShapes
from hpcsuite.workloads.scattering.gisaxs.stages.reflectivity import ReflectivityOutput
from hpcsuite.workloads.scattering.workspace import Workspace

# The fields of the Beam in kernels/curves.cu.
_BEAM_KEYS = "beam.intensity", "detector.resolution.relative", "detector.resolution.absolute", "beam.divergence.alpha"
_OFFSET_KEY = "detector.two_theta_offset"
_OFFSET_SIGMAS = 16  # of the sharpest point: the span of the offsets that share their cells
_MAX_DIVERGENCE = 0.05  # degrees; up to this, a Gaussian in the angle is one in q
_MIN_RELATIVE_SIGMA = 1e-8  # stands for 0 at some points of a smeared curve
_KEPT_CELLS = 8
_LAYER_BYTES = 128  # in a table, with its copies
_POINT_BYTES = 64  # where each candidate has its own


class _Cells(NamedTuple):
    """On the device."""

    starts: Array
    widths: Array
    nodes: Array
    factors: Array  # the footprint's and the polarization's, at each node
    spans: Array  # [point, 2]: the first node under its Gaussian, and the end


def is_batched(curve: Curve, lower: Floats, upper: Floats) -> bool:
    """Whether ReflectivityBatches serves for parameters within these bounds."""
    job = curve.job
    divergence = Scan(job.settings.beam, job.settings.sample).divergence
    greatest = dict(zip((place.key for place in job.places), job.ranges(lower, upper)[1].tolist(), strict=True))
    if divergence.wavelength or divergence.samples or greatest.get(_BEAM_KEYS[-1], divergence.alpha) > _MAX_DIVERGENCE:
        return False
    return all(key in _BEAM_KEYS or not key.startswith("beam.") for key in greatest)


class ReflectivityBatches:
    """Neighbouring points share cells of q. A candidate's cells follow from its own resolution and offset."""

    def __init__(self, curve: Curve, workspace: Workspace) -> None:
        self._workspace = workspace
        self._job = curve.job
        self._tables = LayerTables(curve.job)
        settings = curve.job.settings
        assert isinstance(settings.detector, Specular)
        resolution = settings.detector.resolution or QResolution()
        self._scan = Scan(settings.beam, settings.sample)
        self._beam = np.array([1.0, resolution.relative, resolution.absolute, self._scan.divergence.alpha])
        self._columns = {_BEAM_KEYS.index(p.key): k for k, p in enumerate(curve.job.places) if p.key in _BEAM_KEYS}
        self._offset = settings.detector.two_theta_offset
        self._offset_column = next((k for k, p in enumerate(curve.job.places) if p.key == _OFFSET_KEY), None)
        self._wavelength = float(self._scan.wavelengths[0])
        self._backscattering = 4 * math.pi / self._wavelength
        self._q, dq = curve.points.q, curve.points.dq
        self._is_sharp = not (dq.any() or self._beam[1:].any() or self._columns.keys() - {0})
        self._dq = np.maximum(dq, _MIN_RELATIVE_SIGMA * self._q)
        self._slopes = np.radians(np.sqrt(np.maximum(self._backscattering**2 - self._q**2, 0)))  # for a degree
        upload = workspace.backend.upload
        self._on_device = {"q": upload(self._q), "dq": upload(self._dq), "slopes": upload(self._slopes)}
        self._padded_q = np.resize(self._q, round_up(len(self._q), PADDING))
        self._fixed_points = self._true_points(np.array([self._offset])) | {"pitch": 0}
        rule = lobatto_rule()
        self._lobatto = upload(np.vstack([rule.nodes, rule.weights, rule.to_series]))
        self._cells = lru_cache(_KEPT_CELLS)(self._make_cells)

    def bytes_per_candidate(self, precise: bool) -> int:
        return _LAYER_BYTES * self._tables.layer_count + _POINT_BYTES * len(self._q) * (self._offset_column is not None)

    def render(self, candidates: Floats, precise: bool, curves: Array) -> NDArray[np.bool_]:
        """Fills `curves`, [candidate, 1, point], and says whether each candidate makes a sample."""
        backend = self._workspace.backend
        numbers = self._job.numbers(candidates)
        tables, is_valid = self._tables(numbers)
        is_valid &= self._job.admits(numbers)
        beams = np.tile(self._beam, (len(candidates), 1))
        for field, column in self._columns.items():
            beams[:, field] = numbers[:, column] / (1 if field else self._scan.beam.intensity)
        offsets = (
            np.full(len(numbers), self._offset) if self._offset_column is None else numbers[:, self._offset_column]
        )
        if self._is_sharp:
            lanes = backend.lanes(np.float64)
            backend.module(programs.CURVES).launch(
                "reflect", len(tables) * ceil_div(len(self._q), lanes), layers=backend.upload(tables),
                layer_count=tables.shape[1], beams=backend.upload(beams), **self._points(offsets),
                points=len(self._q), curves=curves, grain=_grain(tables.shape[1] * lanes),
            )  # fmt: skip
            return is_valid
        rows = np.flatnonzero(is_valid)
        ceilings = np.where(beams[rows, 1:] > 0, np.ldexp(1.0, np.frexp(beams[rows, 1:])[1]), 0)
        octaves, members = np.unique(ceilings, axis=0, return_inverse=True)
        for number, octave in enumerate(octaves.tolist()):
            alike = rows[members == number]
            span = self._offset_span(tuple(octave))
            middles = np.round(offsets[alike] / span) * span if span else offsets[alike]
            for middle in np.unique(middles).tolist():
                cells = self._cells(tuple(octave), middle)
                group = alike[middles == middle]
                size = max(1, self._workspace.working_bytes // (8 * cells.nodes.size))
                for part in np.split(group, range(size, len(group), size)):
                    self._smear(cells, tables[part], beams[part], offsets[part], part, curves)
        return is_valid

    def _points(self, offsets: Floats) -> dict[str, Any]:
        return self._fixed_points if self._offset_column is None else self._true_points(offsets)

    def _true_points(self, offsets: Floats) -> dict[str, Any]:
        """For each offset, a row with the points' true q. A sharp curve also needs their photons."""
        centres = true_qz(self._padded_q, offsets[:, None], self._wavelength)
        upload = self._workspace.backend.upload
        points = {"centres": upload(centres), "pitch": len(self._padded_q)}
        return points | {"factors": upload(self._photons(centres))} if self._is_sharp else points

    def _smear(
        self, cells: _Cells, tables: Floats, beams: Floats, offsets: Floats, rows: NDArray[np.intp], curves: Array
    ) -> None:
        backend = self._workspace.backend
        module = backend.module(programs.CURVES)
        masses = backend.empty([len(rows), cells.nodes.size], np.float64)
        module.launch(
            "find_masses", len(rows) * cells.starts.size, layers=backend.upload(tables), layer_count=tables.shape[1],
            lobatto=self._lobatto, starts=cells.starts, widths=cells.widths, factors=cells.factors,
            cells=cells.starts.size, masses=masses, grain=_grain(tables.shape[1] * cells.nodes.shape[1]),
        )  # fmt: skip
        module.launch(
            "smear", len(rows) * len(self._q), masses=masses, nodes=cells.nodes, node_count=cells.nodes.size,
            beams=backend.upload(beams), **self._on_device, **self._points(offsets), spans=cells.spans,
            points=len(self._q), rows=backend.upload(rows.astype(np.int32)), curves=curves, grain=1 << 10,
        )  # fmt: skip

    def _sigmas(self, ceilings: tuple[float, ...], share: float) -> Floats:
        """For a resolution whose parts that vary are that share of these."""
        is_fitted = np.isin([1, 2, 3], list(self._columns))
        shapes = np.array([self._q, np.ones(len(self._q)), self._slopes])
        parts = np.where(is_fitted, share * np.array(ceilings), self._beam[1:])
        return np.asarray(np.sqrt(self._dq**2 + parts**2 @ shapes**2))

    def _offset_span(self, ceilings: tuple[float, ...]) -> float:
        """In degrees. It is 0 if the offset is fixed."""
        if self._offset_column is None:
            return 0.0
        return 2 * math.degrees(_OFFSET_SIGMAS * self._sigmas(ceilings, 0.5).min() / self._backscattering)

    def _make_cells(self, ceilings: tuple[float, ...], offset: float) -> _Cells:
        """For a resolution whose parts that vary lie in the octaves below these, and the span around that offset."""
        narrowest, widest = (self._sigmas(ceilings, share) for share in (0.5, 1))
        play = self._backscattering * math.radians(self._offset_span(ceilings)) / 4
        centres = true_qz(self._q, offset, self._wavelength)
        footprint = self._scan.beam.footprint
        kinks = [self._backscattering * footprint.beam_height / footprint.sample_length] if footprint else []
        starts, widths, spans = shared_cells(centres, narrowest, widest, play, kinks)
        nodes = starts[:, None] + widths[:, None] * lobatto_rule().nodes
        arrays: Any = starts, widths, nodes, self._photons(nodes), (spans * nodes.shape[1]).astype(np.int32)
        return _Cells(*map(self._workspace.backend.upload, arrays))

    def _photons(self, q: Floats) -> Floats:
        return self._scan.photons_for_reflection(np.minimum(q / self._backscattering, 1))


class SingleReflectivities:
    """Each candidate by itself, as a simulation does it. That takes any beam."""

    def __init__(self, curve: Curve, workspace: Workspace, check_stop: Callable[[], None]) -> None:
        self._curve = curve
        self._workspace = workspace
        self._check_stop = check_stop
        self._unit_shapes = UnitShapes()

    def bytes_per_candidate(self, precise: bool) -> int:
        return 0

    def render(self, candidates: Floats, precise: bool, curves: Array) -> NDArray[np.bool_]:
        is_valid = self._curve.job.admits(self._curve.job.numbers(candidates))
        values = np.zeros(curves.shape)
        for row in np.flatnonzero(is_valid).tolist():
            try:
                output = ReflectivityOutput.of(self._curve.ideal(candidates[row]), self._unit_shapes)
                values[row] = output.measure(self._workspace, self._check_stop, 0, range(values.shape[-1]))
            except SettingError:
                is_valid[row] = False
        backend = self._workspace.backend
        backend.module(programs.CURVES).launch("copy_values", values.size, values=backend.upload(values), target=curves)
        return is_valid


def _grain(steps: int) -> int:
    """The items that are worth a thread, if each crosses so many layers."""
    return 1 + programs.MIN_THREAD_COST // (LAYER_COST * steps)
