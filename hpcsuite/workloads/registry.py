"""The workloads by name. Each is a package, whose parts are imported only when a command needs them.

| Module | Has |
|---|---|
| workload | `create(job)`, which makes the `Workload`; if that is not its class, also the `JOB_FORM` |
| programs | `kernels()`, the table of its kernels |
| output.plot | optionally `draw(group, figure, **options)` |
| output.exports | optionally `EXPORTS`, the formats by name, the default first |
| commands | optionally `COMMANDS`, a list of its `Command`s, and these for the commands that all workloads share: |
| | `PLOT_OPTIONS`, the `PlotOption`s that its `draw` takes |
| | `draw_file(path, figure, **options)`, by which `hpcsuite plot` draws a file that is no result |
| | `TEXT_FORMAT`, which tells how to find and compare the text outputs of finished runs |
| | `describe_file(path)`, which recognises a file of this workload that was given as a result |
| | `fill_cache()`, which `hpcsuite compile` calls |
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hpcsuite.framework.workload import Kernels, Workload
    from hpcsuite.job import Job

WORKLOADS = {
    "formfactor": "hpcsuite.workloads.scattering.formfactor",
    "gisaxs": "hpcsuite.workloads.scattering.gisaxs",
    "ims": "hpcsuite.workloads.ims",
    "lcs": "hpcsuite.workloads.lcs",
    "map": "hpcsuite.workloads.map",
    "mem": "hpcsuite.workloads.mem",
    "reduce": "hpcsuite.workloads.scattering.reduce",
    "search": "hpcsuite.workloads.lcs.search",
}
_FIELDS = {
    "X-ray and neutron scattering": ("reduce", "gisaxs", "formfactor"),
    "Sequence search": ("search", "lcs"),
    "Genome comparison": ("mem",),
    "Read mapping": ("map",),
    "Mass spectrometry": ("ims",),
}


def workloads_by_field() -> dict[str, tuple[str, ...]]:
    """The headings under which the help and the list of examples show the workloads."""
    others = tuple(name for name in WORKLOADS if not any(name in names for names in _FIELDS.values()))
    return _FIELDS | ({"Other fields": others} if others else {})


def part_of(workload: str, module: str, name: str) -> Any:
    """Returns None if the workload has no such part."""
    path = f"{WORKLOADS[workload]}.{module}"
    try:
        return getattr(importlib.import_module(path), name, None)
    except ModuleNotFoundError as error:
        if not f"{path}.".startswith(f"{error.name}."):
            raise
        return None


def create_workload(job: "Job") -> "Workload[Any, Any]":
    workload: Workload[Any, Any] = part_of(job.workload(WORKLOADS), "workload", "create")(job)
    return workload


def import_workload(name: str) -> None:
    part_of(name, "workload", "create")


def kernels_of(workload: str) -> "list[Kernels]":
    return list(part_of(workload, "programs", "kernels")())
