"""The geometry of particles. Each body is an instance of a unit shape, which fills the cube from -1 to 1."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hpcsuite.job import SettingError
from hpcsuite.workloads.scattering.gisaxs.common import Floats, Indices
from hpcsuite.workloads.scattering.gisaxs.sample.patches import Patches
from hpcsuite.workloads.scattering.mesh.solid import Solid
from hpcsuite.workloads.scattering.shapes import forms

HOST_IS_LAYER = -1
"""The `host` of a body that displaces the material of whichever layer it lies in."""
MAX_SMALL_MESH = 64
"""A polyhedron with at most so many triangles is always summed directly."""
FLAT = 1e-9
"""Of a body's height: a face that rises by less is horizontal."""

_MAX_FACES = 5_000_000
_VERTICES_PER_BATCH = 1 << 20
_MIN_PATCHED_VERTICES = 8192  # fewer are searched faster without patches
_MAX_CONVEXITY_TESTS = 10_000_000  # pairs of a triangle and a vertex
_FLATNESS = 1e-5  # the rounding of a mesh file may bend a face by so much
_SOFT_END_REACH = 9  # in lengths
_COLUMNS = ("variants", "centres", "axes", "parameters", "factors", "repeats")


@dataclass(frozen=True, eq=False)
class Surface:
    """A closed surface of triangles. It keeps whatever takes a pass over them, since all sizes of a mesh share it."""

    vertices: Floats
    triangles: NDArray[np.int32]
    jumps: Floats | None = None  # how far the fraction of material falls through each triangle, unless that is 1

    @classmethod
    def of_corners(cls, corners: Floats, jumps: Floats | None) -> "Surface":
        return cls(corners.reshape(-1, 3), np.arange(3 * len(corners), dtype=np.int32).reshape(-1, 3), jumps)

    def records(self) -> Floats:
        """Each triangle as the kernels read it, [triangle, 4, 3]: area times normal, a corner, and its two edges."""
        records = np.empty((len(self.triangles), 4, 3))
        records[:, 1:] = self.vertices[self.triangles]
        records[:, 2:] -= records[:, 1:2]
        records[:, 0] = np.cross(records[:, 2], records[:, 3]) / 2
        if self.jumps is not None:
            records[:, 0] *= self.jumps[:, None]
        return records

    @cached_property
    def patches(self) -> Patches:
        return Patches.of(self.vertices, self.triangles, self.records())

    @cached_property
    def volumes_before(self) -> Floats:
        """[triangle + 1]: the volume that a range of triangles encloses is the difference between its ends."""
        normals, corners = self.records()[:, :2].swapaxes(0, 1)
        return np.append(0.0, np.cumsum((normals * corners).sum(1)) / 3)  # the divergence theorem

    @cached_property
    def centroid(self) -> Floats:
        normals, corners, first, second = self.records().swapaxes(0, 1)
        sizes = (normals * corners).sum(1)  # of the tetrahedra that join the triangles to the origin
        return np.asarray(sizes @ (3 * corners + first + second) / (4 * sizes.sum()))

    @cached_property
    def levels(self) -> tuple[Floats, Floats]:
        """The heights of the horizontal faces, and by how much the area of the sections changes at each."""
        heights = self.vertices[:, 2][self.triangles.T]
        is_flat = np.abs(heights[1:] - heights[0]).max(0) < FLAT
        jumps = None if self.jumps is None else self.jumps[is_flat]
        records = Surface(self.vertices, self.triangles[is_flat], jumps).records()
        levels, groups = np.unique(records[:, 1, 2].round(12), return_inverse=True)
        return levels, np.abs(np.bincount(groups, records[:, 0, 2]))

    def supports(self, slopes: Floats) -> Floats:
        """The largest slope . p among the vertices, for each row of `slopes`."""
        is_large = len(self.vertices) >= _MIN_PATCHED_VERTICES
        if is_large and (np.count_nonzero(slopes, axis=1) <= 1).all():
            return np.asarray((slopes[:, None] * self._bounds).sum(2).max(1))
        step = max(1, _VERTICES_PER_BATCH // len(self.vertices))
        batches = (slopes[first : first + step] for first in range(0, len(slopes), step))
        found = (self.patches.supports(batch) if is_large else (batch @ self.vertices.T).max(1) for batch in batches)
        return np.concatenate(list(found))

    @cached_property
    def _bounds(self) -> Floats:
        return np.array([self.vertices.min(0), self.vertices.max(0)])

    @cached_property
    def planes(self) -> Floats | None:
        """[face, 4]: each unit normal and its distance from the origin. None unless it is convex, and not too large."""
        if self.jumps is not None or len(self.triangles) * len(self.vertices) > _MAX_CONVEXITY_TESTS:
            return None
        normals, corners = self.records()[:, :2].swapaxes(0, 1)
        areas = np.linalg.norm(normals, axis=1)
        is_face = areas > 1e-10 * areas.max()
        normals = normals[is_face] / areas[is_face, None]
        planes = np.column_stack([normals, (normals * corners[is_face]).sum(1)])
        planes = planes[np.unique(planes.round(9), axis=0, return_index=True)[1]]
        return planes if ((self.vertices @ planes[:, :3].T).max(0) <= planes[:, 3] + _FLATNESS).all() else None


def in_unit_cube(solid: Solid) -> tuple[Surface, Floats, Floats]:
    """Stretches a body to fill the cube, so that a thin one loses no digits. Also gives its centre and half-sizes."""
    coordinates = np.ascontiguousarray(solid.vertices.T)
    low, high = coordinates.min(1), coordinates.max(1)
    centre, half = (low + high) / 2, (high - low) / 2
    half = np.maximum(half, 1e-12 * half.max())
    vertices = ((coordinates - centre[:, None]) / half[:, None]).T
    return Surface(vertices, solid.triangles), centre, half


@dataclass(frozen=True, eq=False)
class VoxelVolume:
    values: NDArray[Any]  # [z, y, x]: the fraction of each voxel that is material
    subtract_mean: bool

    @cached_property
    def slice_means(self) -> Floats:
        return np.asarray(self.values.mean((1, 2), dtype=float))

    @cached_property
    def offsets(self) -> Floats:
        """What is subtracted from each slice before it scatters."""
        return self.slice_means if self.subtract_mean else np.zeros(len(self.values))

    @cached_property
    def centroid(self) -> Floats:
        """The centre of the material in the cube."""
        profiles = [self.values.sum(others, dtype=float) for others in ((0, 1), (0, 2), (1, 2))]
        moments = [profile @ ((2 * np.arange(len(profile)) + 1) / len(profile) - 1) for profile in profiles]
        return np.asarray(np.array(moments) / (profiles[0].sum() or 1))

    @cached_property
    def outline(self) -> Surface:
        """The surface of all the voxels that hold any material."""
        return VoxelVolume(self.values != 0, False).surface

    def volume_below(self, heights: Floats) -> Floats:
        """The volume of material in the cube below each height. What is subtracted still counts, since it refracts."""
        sums = np.append(0, np.cumsum(self.slice_means)) * 8 / len(self.values)
        return np.asarray(np.interp(heights, np.linspace(-1, 1, len(sums)), sums))

    @cached_property
    def surface(self) -> Surface:
        """The faces between unlike voxels. A tilted volume has no horizontal slices, and is summed as this mesh."""
        corners, jumps = [], []
        faces = 0
        below = np.zeros(self.values.shape[1:])
        for z in range(len(self.values) + 1):
            plane = self.values[z] - self.offsets[z] if z < len(self.values) else np.zeros_like(below)
            in_plane = [-np.diff(plane, axis=axis, prepend=0, append=0) for axis in (1, 0)]
            for axis, jump in enumerate([*in_plane, below - plane]):
                y, x = np.nonzero(jump)
                faces += len(x)
                if faces > _MAX_FACES:
                    raise SettingError(
                        "",
                        f"tilts a voxel volume with more than {_MAX_FACES:,} faces between unlike voxels, which is "
                        "the limit; such a volume may be turned only about z, and can be no core and have none",
                    )
                first, second = np.eye(3)[[(axis + 1) % 3, (axis + 2) % 3]]
                square = np.array([0 * first, first, first + second, 0 * first, first + second, second])
                corners.append((np.stack([x, y, np.full(len(x), z)], 1)[:, None] + square).reshape(-1, 3, 3))
                jumps.append(np.repeat(jump[y, x], 2))
            below = plane
        voxel_size = 2 / np.array(self.values.shape[::-1])
        return Surface.of_corners(np.concatenate(corners) * voxel_size - 1, np.concatenate(jumps))


@dataclass(frozen=True)
class Instances:
    """Bodies of one unit shape and material. Each is the points centre + axes @ p, for p in the unit shape."""

    shape: str  # a function of kernels/forms.cu, or "voxels"
    geometry: Surface | VoxelVolume | None
    material: int
    host: int  # the material that the bodies displace
    variants: Indices  # [body]: the variant of the particle that each belongs to
    centres: Floats  # [body, 3], in nm
    axes: Floats  # [body, 3, 3], as columns, in nm
    parameters: Floats  # [body, 4]
    """Those of shapes/forms.py; or the lowest and highest p_z of voxels, where p is a point of the unit shape; or a
    polyhedron's range of triangles, and then the shares of a large one's height that are cut off below and above."""
    factors: Floats  # [body]: these multiply the amplitudes
    repeats: Floats  # [body, 3]: how often it is repeated along each vector of a 3D lattice
    is_moved: bool = False  # whether the heights already include the displacements of that lattice's sites

    def __len__(self) -> int:
        return len(self.variants)

    def __getitem__(self, index: NDArray[Any]) -> "Instances":
        return replace(self, **{name: getattr(self, name)[index] for name in _COLUMNS})

    @cached_property
    def upright(self) -> NDArray[np.bool_]:
        """Whether each body's first two axes are horizontal, to within rounding."""
        squares = self.axes[:, :, :2] ** 2
        return np.asarray((squares[:, 2] <= 1e-26 * (squares[:, 0] + squares[:, 1])).all(1))

    @cached_property
    def heights(self) -> tuple[Floats, Floats]:
        return self.span((0, 0, 1))

    @property
    def is_large_mesh(self) -> bool:
        """Whether each body has all the triangles of a surface that is worth a table; see dwba/slices.py."""
        if not isinstance(self.geometry, Surface) or len(self.geometry.triangles) <= MAX_SMALL_MESH:
            return False
        return bool((self.parameters[:, :2] == (0, len(self.geometry.triangles))).all())

    @property
    def has_soft_ends(self) -> bool:
        return self.shape in forms.RIDGES and bool(self.parameters[:, 3].any())

    def with_tails(self) -> "Instances":
        """Lengthens bodies with soft ends, to the distance over which their density is still correlated."""
        return replace(self, axes=self.axes * (_SOFT_END_REACH, 1, 1)) if self.has_soft_ends else self

    def span(self, direction: tuple[float, float, float]) -> tuple[Floats, Floats]:
        """The minimum and the maximum of direction . r in each uncut body, without its repeats."""
        backward, forward = self.supports(np.multiply.outer((-1.0, 1.0), direction)).T
        return -backward, forward

    def supports(self, directions: Floats) -> Floats:
        """The largest d . r in each uncut body, for directions d that are [direction, 3] or [body, direction, 3]."""
        middles = (directions @ self.centres[:, :, None])[:, :, 0]
        slopes = directions @ self.axes
        if not isinstance(self.geometry, Surface):
            return middles + forms.supports("box" if self.geometry else self.shape, self.parameters, slopes)
        return np.asarray(middles + self.geometry.supports(slopes.reshape(-1, 3)).reshape(middles.shape))

    def jacobians(self) -> Floats:
        """Each body's volume over that of its unit shape."""
        return np.asarray(np.abs(np.linalg.det(self.axes)))

    def volumes(self) -> Floats:
        first, second = self.parameters[:, 0], self.parameters[:, 1]
        if isinstance(self.geometry, Surface):
            sums = self.geometry.volumes_before
            unit_volumes = sums[second.astype(np.intp)] - sums[first.astype(np.intp)]
        elif isinstance(self.geometry, VoxelVolume):
            unit_volumes = self.geometry.volume_below(second) - self.geometry.volume_below(first)
        else:
            unit_volumes = forms.volumes(self.shape, self.parameters)
        return np.asarray(unit_volumes * self.jacobians())

    def centroids(self) -> Floats:
        """[body, 3]: the centre of volume of each uncut body, without its repeats."""
        if self.geometry:
            points = self.geometry.centroid
        else:
            points = forms.centroid_heights(self.shape, self.parameters)[:, None] * (0, 0, 1)
        return np.asarray(self.centres + (self.axes @ points[..., None])[..., 0])

    def moved(self, origins: Floats, axes: Floats) -> "Instances":
        """Takes each point r of a body to origin + axes @ r."""
        return replace(self, centres=origins + (axes @ self.centres[:, :, None])[:, :, 0], axes=axes @ self.axes)

    def hosts(self, layer_materials: Indices) -> Indices | int:
        """The material that each body displaces, given that of the layer in which it lies."""
        return layer_materials if self.host == HOST_IS_LAYER else self.host

    def as_polyhedra(self, surface: Surface) -> "Instances":
        parameters = np.tile([0.0, len(surface.triangles), 0, 0], (len(self), 1))
        return replace(self, shape="polyhedron", geometry=surface, parameters=parameters)


def centroids_of(bodies: list[Instances], variant_count: int) -> Floats:
    """[variant, 3]: the centre of each variant's volume. Cores lie within their shells, and add none."""
    moments = np.zeros((variant_count, 4))
    for group in bodies:
        if group.host == HOST_IS_LAYER:
            volumes = np.maximum(group.volumes(), 1e-100)  # a voxel volume may be empty
            np.add.at(moments, group.variants, np.insert(group.centroids(), 3, 1, axis=1) * volumes[:, None])
    return np.asarray(moments[:, :3] / moments[:, 3:])
