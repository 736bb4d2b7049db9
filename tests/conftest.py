import os
from pathlib import Path

import pytest

DATA = Path(os.environ.get("HPCSUITE_TEST_DATA", Path(__file__).parents[1] / ".cache" / "data"))


@pytest.fixture(scope="session")
def cgal_mesh():
    def find(name):
        path = DATA / "meshes" / name
        if not path.exists():
            pytest.skip(f"{name} is missing: run scripts/fetch-data")
        return path.resolve()

    return find
