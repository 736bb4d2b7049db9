"""The keys of a job's `fit`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, ClassVar, Literal, TypeAlias, get_args

from hpcsuite.job import Angle, Bounds, Count, InputArray, Quantity, SettingError, Wavevector
from hpcsuite.messages import quoted
from hpcsuite.workloads.scattering.gisaxs.instrument.beam import Energy, Wavelength
from hpcsuite.workloads.scattering.gisaxs.instrument.detectors import Detector
from hpcsuite.workloads.scattering.gisaxs.instrument.specular import (
    AbsoluteSigma,
    RelativeSigma,
    Specular,
    TwoThetaOffset,
)
from hpcsuite.workloads.scattering.gisaxs.instrument.stored_image import StoredImage
from hpcsuite.workloads.scattering.gisaxs.sample.layers import Layer, Repeat, check_layers
from hpcsuite.workloads.scattering.gisaxs.sample.materials import Material
from hpcsuite.workloads.scattering.gisaxs.settings import NO_NEUTRON_ENERGY, Settings

MAX_PARAMETERS = 100
MAX_IMAGES = 100_000
MAX_AZIMUTHS = 10_000
MAX_CURVES = 10_000
MAX_CANDIDATES = 10_000_000
PixelIndex: TypeAlias = Annotated[int, Bounds(at_least=0)]
CurveType: TypeAlias = Literal["reflectivity", "saxs", "cut"]
CurveAxis: TypeAlias = Literal["q", "alpha_i", "two_theta"]
Candidates: TypeAlias = Annotated[int, Bounds(at_least=5, at_most=100_000)]
Generations: TypeAlias = Annotated[int, Bounds(at_least=1, at_most=100_000)]
Attempts: TypeAlias = Annotated[int, Bounds(at_least=1, at_most=100)]


@dataclass(frozen=True, kw_only=True)
class Range:
    """A bound that is text is a number with a unit."""

    min: float | str
    max: float | str


@dataclass(frozen=True, kw_only=True)
class Tie:
    """The number is `factor` times the sum of the named ones, plus `offset`."""

    tie: Annotated[tuple[str, ...], Count(at_least=1)]
    factor: float = 1.0
    offset: float = 0.0


@dataclass(frozen=True, kw_only=True)
class Rectangle:
    """The pixels within all the given spans. Rows and columns are counted from 0 as in the data's file."""

    rows: tuple[PixelIndex, PixelIndex] | None = None
    columns: tuple[PixelIndex, PixelIndex] | None = None
    qy: tuple[Wavevector, Wavevector] | None = None
    qz: tuple[Wavevector, Wavevector] | None = None
    qr: tuple[Wavevector, Wavevector] | None = None
    q: tuple[Wavevector, Wavevector] | None = None
    phi_f: tuple[Angle, Angle] | None = None
    alpha_f: tuple[Angle, Angle] | None = None

    def __post_init__(self) -> None:
        for key, ends in vars(self).items():
            if ends and ends[0] > ends[1]:
                order = "the lowest and the highest" if key in self.spans() else "the first and the last"
                raise SettingError(key, f"must be {order}, got {ends[0]} and {ends[1]}")

    def spans(self) -> dict[str, tuple[float, float]]:
        """Those of q and of angles."""
        return {key: ends for key, ends in vars(self).items() if ends and key not in ("rows", "columns")}


@dataclass(frozen=True, kw_only=True)
class BeamOverride:
    alpha_i: Annotated[Angle, Bounds(above=0, below=180)] | None = None
    wavelength: Wavelength | None = None
    energy: Energy | None = None

    def __post_init__(self) -> None:
        if self.wavelength and self.energy:
            raise SettingError("", "takes a wavelength or an energy, not both")


@dataclass(frozen=True, kw_only=True)
class AnglesOverride:
    rotation: Angle | None = None
    tilt: Angle | None = None


@dataclass(frozen=True, kw_only=True)
class DataFile:
    file: InputArray
    dataset: str | None = None
    mask: InputArray | StoredImage | None = None
    errors: InputArray | StoredImage | None = None
    exclude: tuple[Rectangle, ...] = ()
    beam: BeamOverride = field(default_factory=BeamOverride)
    sample: AnglesOverride = field(default_factory=AnglesOverride)


@dataclass(frozen=True, kw_only=True)
class CurveBeam(BeamOverride):
    radiation: Literal["xray", "neutron"] | None = None


@dataclass(frozen=True, kw_only=True)
class CurveResolution:
    """Standard deviations of q, which add in quadrature."""

    relative: RelativeSigma = 0.0
    absolute: AbsoluteSigma = 0.0


@dataclass(frozen=True, kw_only=True)
class CurveColumns:
    """Counted from 0."""

    q: PixelIndex
    value: PixelIndex
    error: PixelIndex | None = None
    dq: PixelIndex | None = None


@dataclass(frozen=True, kw_only=True)
class QInterval:
    min: Wavevector | None = None
    max: Wavevector | None = None

    def __post_init__(self) -> None:
        if self.min is not None and self.max is not None and self.max <= self.min:
            raise SettingError("max", f"must exceed min, but is {self.max:g} against {self.min:g}")


@dataclass(frozen=True, kw_only=True)
class Cut:
    """A band of an image. `at` and `width` are in q_y if it runs along q_z, and otherwise in q_z."""

    along: Literal["qy", "qz", "qr"]
    at: Annotated[Wavevector, Bounds(at_least=-1e4, at_most=1e4)]
    width: Annotated[Wavevector, Bounds(above=0), Bounds(at_most=1e4)]


@dataclass(frozen=True, kw_only=True)
class CurveFile:
    """What is left out is taken from the file, or else from the job."""

    file: InputArray
    data_set: str | None = None
    frame: PixelIndex | None = None
    type: CurveType | None = None
    cut: Cut | None = None
    columns: CurveColumns | None = None
    axis: CurveAxis | None = None
    q_unit: str | None = None
    dq: Literal["sigma", "fwhm", "ignore"] | None = None
    resolution: CurveResolution | None = None
    two_theta_offset: TwoThetaOffset | None = None
    region: QInterval = field(default_factory=QInterval)
    exclude: tuple[QInterval, ...] = ()
    azimuths: Annotated[int, Bounds(at_least=1, at_most=MAX_AZIMUTHS)] | None = None
    scale: Annotated[float, Bounds(above=0)] | None = None
    background: Annotated[float, Bounds(at_least=0)] | None = None
    beam: CurveBeam = field(default_factory=CurveBeam)
    sample: AnglesOverride = field(default_factory=AnglesOverride)
    layers: Annotated[tuple[Layer | Repeat, ...], Count(at_least=1)] | None = None
    materials: Mapping[str, Material] = field(default_factory=dict)  # by the dotted key of what has the material

    def __post_init__(self) -> None:
        if self.cut and self.type not in (None, "cut"):
            raise SettingError("cut", f"cannot be given for a curve of the type {self.type}")
        if self.q_unit is not None and not q_factor(self.q_unit):
            raise SettingError("q_unit", f"must be a unit of q, such as 1/A or 1/nm, got {quoted(self.q_unit)}")


def q_factor(unit: str) -> float | None:
    """So many 1/nm are one of that unit."""
    quantity: Quantity = get_args(Wavevector)[1]
    return quantity.factor(unit)


@dataclass(frozen=True, kw_only=True)
class _PopulationMethod:
    population: Candidates | None = None
    generations: Generations = 200
    attempts: Attempts = 5


@dataclass(frozen=True, kw_only=True)
class Evolution(_PopulationMethod):
    type: ClassVar[str] = "differential_evolution"


@dataclass(frozen=True, kw_only=True)
class Swarm(_PopulationMethod):
    type: ClassVar[str] = "particle_swarm"
    inertia: Annotated[float, Bounds(at_least=0, at_most=1)] = 0.73
    own_pull: Annotated[float, Bounds(at_least=0, at_most=4)] = 1.5
    social_pull: Annotated[float, Bounds(at_least=0, at_most=4)] = 1.5


@dataclass(frozen=True, kw_only=True)
class GridScan:
    type: ClassVar[str] = "grid"
    points: Annotated[tuple[int, ...], Count(at_least=1), Bounds(at_least=2, at_most=MAX_CANDIDATES)] = (11,)


@dataclass(frozen=True, kw_only=True)
class Local:
    type: ClassVar[str] = "local"


@dataclass(frozen=True, kw_only=True)
class Sampling:
    effective_samples: Annotated[int, Bounds(at_least=100, at_most=100_000)] = 2000
    max_models: Annotated[int, Bounds(at_least=1000, at_most=MAX_CANDIDATES)] = 300_000


Method: TypeAlias = Evolution | Swarm | GridScan | Local
METHODS: dict[str, type[Method]] = {method.type: method for method in (Evolution, Swarm, GridScan, Local)}
MethodName: TypeAlias = Literal["differential_evolution", "particle_swarm", "grid", "local"]
CostName: TypeAlias = Literal["poisson", "chi_square", "log"]


@dataclass(frozen=True, kw_only=True)
class Fit:
    data: Annotated[tuple[InputArray | DataFile, ...], Count(at_most=MAX_IMAGES)] = ()
    curves: Annotated[tuple[InputArray | CurveFile, ...], Count(at_most=MAX_CURVES)] = ()
    series: bool = False  # whether each image or curve is fitted by itself
    mask: InputArray | StoredImage | None = None
    errors: InputArray | StoredImage | None = None
    exclude: tuple[Rectangle, ...] = ()
    region: Rectangle | None = None
    flip: bool = False
    array_origin: Literal["top", "bottom"] | None = None  # where NumPy arrays have row 0
    subtracted: bool | None = None  # whether negative pixels are data; or as they look
    keep_outliers: bool = False
    parameters: Annotated[Mapping[str, Range | Tie], Count(at_most=MAX_PARAMETERS)]
    method: MethodName | Method = "differential_evolution"
    posterior: bool | Sampling = False
    seed: Annotated[int, Bounds(at_least=0)] = 0
    cost: CostName | None = None  # or as suits each image
    scale: Annotated[float, Bounds(above=0)] | None = None  # this and the background are solved for, unless given
    background: Annotated[float, Bounds(at_least=0)] | None = None

    def __post_init__(self) -> None:
        if not self.data and not self.curves:
            raise SettingError("data", "is missing; give images here, or curves")
        if self.series and self.data and self.curves:
            raise SettingError("series", "takes images or curves, not both")
        for key in () if self.data else ("mask", "errors", "exclude", "region", "flip", "array_origin", "subtracted"):
            if getattr(self, key):
                hint = f"; give each curve its own {key}" if key in ("exclude", "region") else ""
                raise SettingError(key, f"is for images, and there are none{hint}")
        has_errors = self.errors or any(isinstance(item, DataFile) and item.errors for item in self.data)
        if has_errors and self.cost not in (None, "chi_square"):
            raise SettingError("cost", f"is {self.cost}, which makes no use of errors; leave one of them out")

    def file(self, source: int) -> DataFile:
        item = self.data[source]
        return item if isinstance(item, DataFile) else DataFile(file=item)

    def curve(self, source: int) -> CurveFile:
        item = self.curves[source]
        return item if isinstance(item, CurveFile) else CurveFile(file=item)

    @property
    def sampling(self) -> Sampling | None:
        return Sampling() if self.posterior is True else self.posterior or None

    @property
    def search(self) -> Method:
        return METHODS[self.method]() if isinstance(self.method, str) else self.method


@dataclass(frozen=True, kw_only=True)
class FitSettings(Settings):
    """Curves need no detector. Each makes a job of its own, which is checked then."""

    detector: Detector = field(default_factory=Specular)
    fit: Fit

    def __post_init__(self) -> None:
        if not self.fit.data:
            check_layers(self.layers)
            return
        if isinstance(self.detector, Specular):
            found = "is missing" if self.detector == Specular() else "is specular"
            raise SettingError("detector", f"{found}, but fit.data needs a detector of images; see also fit.curves")
        super().__post_init__()
        for index, item in enumerate(self.fit.data if self.beam.radiation == "neutron" else ()):
            if isinstance(item, DataFile) and item.beam.energy:
                raise SettingError(f"fit.data.{index}.beam.energy", NO_NEUTRON_ENERGY)
