"""A fit checks its keys without the models' code, which it imports while the device starts."""

import subprocess
import sys

PROGRAM = """
import importlib, sys
import hpcsuite.workloads.scattering.gisaxs.workload
from hpcsuite.workloads.scattering.gisaxs.fit.workload import GisaxsFit

models = {f"hpcsuite.workloads.scattering.gisaxs.{name}" for name in ("dwba.model", "batched.model", "fit.objective")}
assert not models & set(sys.modules)
for module in GisaxsFit.late_modules:
    importlib.import_module(module)
assert models <= set(sys.modules)
"""


def test_the_models_are_among_the_late_modules():
    subprocess.run([sys.executable, "-c", PROGRAM], check=True)
