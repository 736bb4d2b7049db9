"""On two ranks: more than 2 GiB through each of the team's ways to carry a value."""

import mmap
import os
import time

import numpy as np

from hpcsuite.driver.team import join_team

SIZE = 2**31 + 4099
PLACES = np.append(np.arange(0, SIZE, 1_000_003), SIZE - 1)
MARKS = (PLACES % 251 + 1).astype(np.uint8)


def large():
    # Only the pages that are written take memory. NumPy's own would be huge pages, each with a mark in it.
    pages = mmap.mmap(-1, SIZE, flags=mmap.MAP_PRIVATE)
    pages.madvise(mmap.MADV_NOHUGEPAGE)
    values = np.frombuffer(pages, np.uint8)
    values[PLACES] = MARKS
    return values


def check(values):
    assert values.size == SIZE and (values[PLACES] == MARKS).all() and np.count_nonzero(values) == len(PLACES)


# No heartbeat passes during a transfer, which on a loaded machine takes minutes.
os.environ["HPCSUITE_SILENCE_SECONDS"] = "600"
with join_team() as team:
    assert team.size == 2
    check(team.on_root(large))
    gathered = team.gather(large() if team.rank == 1 else None)
    if team.rank == 0:
        check(gathered.pop())
        team.scatter([None, large()])
        while not (arrived := list(team.receive())):
            time.sleep(0.001)
        check(arrived[0][1])
    else:
        check(team.scatter([]))
        team.send(0, large())
if team.rank == 0:
    print(f"passed with {team.library}")
