"""Runs the examples and a fit in one process, for a sanitizer: python -m tests.endurance.examples cpu|gpu [NAME...]"""

import shutil
import sys
import tempfile
from pathlib import Path

import hpcsuite
import tests.endurance.exact_memory  # noqa: F401
from hpcsuite.cli.example import examples
from tests.endurance.jobs import write_job

if __name__ == "__main__":
    backend, *names = sys.argv[1:]
    for name in names or [*examples(), "fit"]:
        with tempfile.TemporaryDirectory() as temporary:
            folder = Path(temporary, name)
            if name == "fit":
                job = write_job(name, folder)
            else:
                job = shutil.copytree(examples()[name].parent, folder) / examples()[name].name
            hpcsuite.run(job, backend=backend)
        print(f"{name}: done", flush=True)
