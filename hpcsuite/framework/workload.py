"""The contract between the driver and a workload: a small core, and protocols that a workload may add."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Generic, Protocol, TypeAlias, TypeVar, runtime_checkable

from hpcsuite.backend import Program
from hpcsuite.framework.chunks import ChunkIndex, ChunkRef
from hpcsuite.framework.outputs import OutputFile
from hpcsuite.framework.stage import Stage
from hpcsuite.job import Job
from hpcsuite.result.contents import ArraySpec, DerivedArray, Metadata

Settings = TypeVar("Settings")
Plan = TypeVar("Plan")

DoneUnits: TypeAlias = Mapping[int, Mapping[int, Sequence[ChunkRef]]]
"""The chunks in a checkpoint, by the numbers of their stage and unit."""
Stages: TypeAlias = Generator[Stage, None, Metadata | Callable[[], Metadata]]


@dataclass(frozen=True)
class Resources:
    """What one rank has. A plan may depend on this, but never on the number of ranks."""

    on_gpu: bool
    cores: int = 0
    """The rank's share of its node's cores. 0 asks for no division of the work on their account."""
    budget: int = 0
    """The rank's share of its device's memory, in bytes."""
    pooled_budget: int = 0
    """That of all the ranks which can share memory with it; see `Context.shared`."""


class Workload(ABC, Generic[Settings, Plan]):
    """Rank 0 makes it, and calls `read_inputs` and `plan`. The other ranks get pickled copies."""

    name: ClassVar[str]
    """The job's `workload`, and the result's group."""
    settings_type: type[Settings]
    plan_type: type[Plan]
    """A dataclass that the job loader can decode, because the checkpoint stores it."""
    timed_steps: ClassVar[Sequence[str]] = ()
    """Each becomes an attribute STEP_seconds of the result: the time under `Context.timer`, or that of a stage."""
    late_modules: ClassVar[Sequence[str]] = ()
    """What `read_inputs` imports, while the device starts. The other ranks import them at the same time."""

    def __init__(self, job: Job) -> None:
        self.settings = job.decode(self.settings_type)

    @abstractmethod
    def read_inputs(self, job: Job) -> list[str]:
        """Reads and checks what every rank needs. Returns warnings for the user."""

    @abstractmethod
    def plan(self, resources: Resources) -> Plan:
        """Fixes the units. A resumed run must be able to compute them with any other resources."""

    @abstractmethod
    def describe(self, plan: Plan) -> dict[str, str]:
        """Returns the plan in words, by topic."""

    def arrays(self, plan: Plan) -> dict[str, ArraySpec]:
        """Returns the arrays whose shapes are known from the start. A stage may add others."""
        return {}

    @abstractmethod
    def stages(self, plan: Plan, chunk_index: ChunkIndex) -> Stages:
        """Runs on every rank. A `yield` returns when the stage is done and its chunks are in the index.

        It returns the result's metadata, or a function that makes it, which only rank 0 calls.
        """


AnyWorkload: TypeAlias = Workload[Any, Any]


@dataclass(frozen=True)
class ResourceEstimate:
    units: str
    memory: int
    """About how many bytes a rank uses when the budget is no constraint."""
    output: int
    """About how many bytes the result has."""


@runtime_checkable
class Estimates(Protocol):
    def estimate(self, plan: Any) -> ResourceEstimate:
        """Returns the sizes that `hpcsuite check` prints."""


@runtime_checkable
class Preloads(Protocol):
    def preload(self, plan: Any) -> Sequence[Program | str]:
        """Returns the programs that the stages will launch, and slow modules that they will import."""


@runtime_checkable
class DerivesArrays(Protocol):
    def derived_arrays(self) -> dict[str, DerivedArray]:
        """Returns the arrays that follow from the job alone, such as axes."""


@runtime_checkable
class WritesFiles(Protocol):
    def output_files(self) -> list[OutputFile]:
        """Returns the outputs other than the result. The driver names, checks and locks them."""


@runtime_checkable
class UsesScratch(Protocol):
    def use_scratch(self, folder: Callable[[], Path]) -> None:
        """Called before `read_inputs` in a run. `folder` names one that the workload may make, for this run alone."""


@runtime_checkable
class LocatesInputs(Protocol):
    """For inputs that are more than a finished file. Otherwise the driver watches the files that the job names."""

    def files_of(self, path: Path) -> list[Path] | None:
        """Returns the files that are read for an input, or None for a pipe."""

    def inputs_grow(self) -> bool:
        """Whether they are read while they are being written. Such a run starts afresh rather than resumes."""


@runtime_checkable
class MigratesSettings(Protocol):
    """For a workload whose defaults have changed, so that no checkpoint is finished by other rules than it began."""

    def migrated_settings(self, saved: dict[str, Any]) -> dict[str, Any] | None:
        """Returns the settings that mean today what those in a checkpoint of format 1 meant, or None if none do."""


@runtime_checkable
class MigratesStages(Protocol):
    """For a workload whose stages have changed, so that no unit of 0.1.0 is taken for one of another stage or rule."""

    def kept_stages(self, plan: Any, done: DoneUnits) -> int:
        """Returns how many of the first stages in a checkpoint of format 1 still hold. The rest are done again."""


@dataclass(frozen=True)
class Kernels:
    """A row of the table that `kernels()` returns in a workload's programs.py."""

    programs: Sequence[Program]
    gpu: bool = True
    host: bool = True
    precompile: bool = True
    """Whether `hpcsuite compile` builds them. The others are rare variants, which CI still compiles for the GPU."""
