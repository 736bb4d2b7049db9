"""On two ranks: more than 2 GiB through each of the team's ways to carry a value."""

import os
import time

import numpy as np

from hpcsuite.driver.team import join_team

SIZE = 2**31 + 4099
PLACES = np.append(np.arange(0, SIZE, 1_000_003), SIZE - 1)
MARKS = (PLACES % 251 + 1).astype(np.uint8)


def large():
    values = np.zeros(SIZE, np.uint8)  # takes no memory until it is written
    values[PLACES] = MARKS
    return values


def check(values):
    assert values.size == SIZE and (values[PLACES] == MARKS).all() and np.count_nonzero(values) == len(PLACES)


# No heartbeat passes during a transfer, which on a loaded machine takes minutes.
os.environ["HPCSUITE_SILENCE_SECONDS"] = "600"
with join_team() as team:
    assert team.size == 2
    check(team.on_root(large))
    for values in team.gather(large() if team.rank == 1 else None)[1:]:
        check(values)
    values = team.scatter([None, large()] if team.rank == 0 else [])
    if team.rank == 1:
        check(values)
        team.send(0, values)
    else:
        while not (arrived := list(team.receive())):
            time.sleep(0.001)
        check(arrived[0][1])
if team.rank == 0:
    print(f"passed with {team.library}")
