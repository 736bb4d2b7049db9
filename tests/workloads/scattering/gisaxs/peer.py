"""BornAgain, with the conventions of version 25 undone."""

import pytest


def bornagain():
    return pytest.importorskip("bornagain", reason="BornAgain is missing: pip install --no-deps 'bornagain==25.*'")
