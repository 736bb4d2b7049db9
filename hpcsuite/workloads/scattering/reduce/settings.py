"""The keys of a reduce job."""

from dataclasses import dataclass, field, fields
from typing import Annotated, Literal, TypeAlias

from hpcsuite.io.given_array import GivenArray
from hpcsuite.job import Angle, Bounds, Count, InputArray, InputPaths, SettingError, Wavevector
from hpcsuite.messages import either
from hpcsuite.workloads.scattering.gisaxs.instrument.beam import HC, Energy, Wavelength
from hpcsuite.workloads.scattering.gisaxs.instrument.detectors import Flat, ResponseSettings
from hpcsuite.workloads.scattering.gisaxs.instrument.stored_image import StoredImage

MAX_CUTS = 100
MAX_BINS = 1 << 15

Coordinate: TypeAlias = Literal["qy", "qr", "qz", "q", "chi"]
COORDINATES: tuple[Coordinate, ...] = ("qy", "qr", "qz", "q", "chi")  # in the order of kernels/tables.cpp
UNITS = {"qy": "1/nm", "qr": "1/nm", "qz": "1/nm", "q": "1/nm", "chi": "deg"}
ACROSS: dict[Coordinate, tuple[Coordinate, ...]] = {
    "qy": ("qz",), "qr": ("qz",), "qz": ("qy", "qr"), "q": ("chi",), "chi": ("q",),
}  # fmt: skip
"""For each direction of a cut, the coordinates that can give its place."""

BinCount: TypeAlias = Annotated[int, Bounds(at_least=1, at_most=MAX_BINS)]
Incidence: TypeAlias = Annotated[Angle, Bounds(at_least=-90, at_most=90)]
Positive: TypeAlias = Annotated[float, Bounds(above=0)]


@dataclass(frozen=True, kw_only=True)
class Entry:
    """A number that each frame's file has: in a line of its header, or in an HDF5 dataset."""

    entry: str


@dataclass(frozen=True, kw_only=True)
class Sweep:
    """Angles in even steps from the first frame to the last."""

    first: Incidence
    last: Incidence


@dataclass(frozen=True, kw_only=True)
class Beam:
    wavelength: Wavelength | None = None
    energy: Energy | None = None
    alpha_i: Incidence | Annotated[tuple[Incidence, ...], Count(at_least=1)] | Sweep | Entry
    polarization: (
        Literal["horizontal", "vertical", "unpolarized"] | Annotated[float, Bounds(at_least=0, at_most=1)] | None
    ) = None

    def __post_init__(self) -> None:
        if self.wavelength and self.energy:
            raise SettingError("energy", "says the same as wavelength; give only one of them")
        if not (self.wavelength or self.energy):
            raise SettingError("wavelength", lambda spell: f"is missing; give it, or {spell('energy')}")

    @property
    def wavelength_in_nm(self) -> float:
        return self.wavelength or HC / (self.energy or 0)


@dataclass(frozen=True, kw_only=True)
class Sample:
    tilt: Annotated[Angle, Bounds(at_least=-180, at_most=180)] = 0.0


@dataclass(frozen=True, kw_only=True)
class Range:
    """`min` and `max` are the outer edges of the bins. What is left out follows from the detector."""

    min: Wavevector | None = None
    max: Wavevector | None = None
    bins: BinCount | None = None

    def __post_init__(self) -> None:
        if self.min is not None and self.max is not None and self.max <= self.min:
            raise SettingError("max", f"must exceed min, but is {self.max:g} against {self.min:g}")


@dataclass(frozen=True, kw_only=True)
class Map:
    qy: Range | Literal["auto"] | None = None
    qr: Range | Literal["auto"] | None = None
    qz: Range | Literal["auto"] | None = None
    errors: bool | None = None

    def __post_init__(self) -> None:
        if self.qy and self.qr:
            raise SettingError("qr", lambda spell: f"and {spell('qy')} are both the horizontal axis; give one of them")


@dataclass(frozen=True, kw_only=True)
class Cut(Range):
    """A coordinate of the subclass gives the middle of a band, and `width` is its whole width."""

    along: Coordinate | None = None
    width: Annotated[Wavevector, Bounds(above=0)] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        places = [name for name in COORDINATES if getattr(self, name, None) is not None]
        if len(places) > 1:
            raise SettingError(places[1], f"and {places[0]} both give the place of a cut; make two cuts")
        if not places and self.along in (None, "chi"):
            raise SettingError("", "needs a place, such as q" + ("" if self.along else "z, or the key along"))
        if not places and self.width is not None:
            raise SettingError("", f"has a width but no place; give {either(ACROSS[self.along or 'qz'])}")
        if places and self.along and places[0] not in ACROSS[self.along]:
            raise SettingError("", f"runs along {self.along}, so its place must be {either(ACROSS[self.along])}")

    @property
    def across(self) -> Coordinate | None:
        return next((name for name in COORDINATES if getattr(self, name, None) is not None), None)


@dataclass(frozen=True, kw_only=True)
class StraightCut(Cut):
    qy: Wavevector | None = None
    qr: Wavevector | None = None
    qz: Wavevector | None = None


@dataclass(frozen=True, kw_only=True)
class Sector(Cut):
    chi: Annotated[Angle, Bounds(at_least=-360, at_most=360)]
    width: Annotated[Angle, Bounds(above=0, at_most=360)] | None = None


@dataclass(frozen=True, kw_only=True)
class Ring(Cut):
    q: Annotated[Wavevector, Bounds(above=0)]
    min: Angle | None = None
    max: Angle | None = None


@dataclass(frozen=True, kw_only=True)
class Settings:
    frames: InputPaths | GivenArray
    dataset: str | None = None
    beam: Beam
    sample: Sample = field(default_factory=Sample)
    detector: Flat
    flip: bool = False
    array_origin: Literal["top", "bottom"] | None = None
    mask: InputArray | StoredImage | None = None
    dark: InputArray | StoredImage | None = None
    flat: InputArray | StoredImage | None = None
    monitor: Positive | Annotated[tuple[Positive, ...], Count(at_least=1)] | Entry | None = None
    gain: Positive | None = None  # what one photon adds to a value; or as each frame shows
    per_second: bool = False
    solid_angle: bool = True
    subtracted: bool | None = None
    keep_hot_pixels: bool = False
    map: Map | bool = True
    cuts: Annotated[tuple[StraightCut | Sector | Ring, ...], Count(at_most=MAX_CUTS)] = ()

    def __post_init__(self) -> None:
        for key in fields(ResponseSettings):
            if getattr(self.detector, key.name) != key.default:
                raise SettingError(f"detector.{key.name}", "is for simulated images; leave it out")
        if self.map is False and not self.cuts:
            raise SettingError("cuts", "is missing, and without a map there would be nothing to compute")
