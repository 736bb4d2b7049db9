"""S at the rays of a block of pixels."""

from hpcsuite.backend import Array, Program
from hpcsuite.workloads.scattering.gisaxs.order.settings import Interference
from hpcsuite.workloads.scattering.gisaxs.rays import Rays
from hpcsuite.workloads.scattering.workspace import Workspace


class StructureFactor:
    def __init__(self, order: Interference, largest_q: float) -> None:
        self.cost = 100.0

    def programs(self) -> list[Program]:
        return []

    def at(self, workspace: Workspace, rays: Rays) -> Array:
        raise NotImplementedError
