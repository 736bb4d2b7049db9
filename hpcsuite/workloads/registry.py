"""The workloads by name. Each is imported only when a job asks for it."""

import pkgutil
from typing import Any

from hpcsuite.workloads.contract import Workload

WORKLOADS = {
    "formfactor": "hpcsuite.workloads.scattering.formfactor.workload:FormFactor",
    "gisaxs": "hpcsuite.workloads.scattering.gisaxs.workload:Gisaxs",
    "ims": "hpcsuite.workloads.ims.workload:Ims",
    "lcs": "hpcsuite.workloads.lcs.workload:Lcs",
    "map": "hpcsuite.workloads.mapping.workload:Map",
    "mem": "hpcsuite.workloads.mem.workload:Mem",
}


def workload_class(name: str) -> type[Workload[Any, Any]]:
    found: type[Workload[Any, Any]] = pkgutil.resolve_name(WORKLOADS[name])
    return found
