from collections import Counter

import numpy as np
import pytest

from hpcsuite.driver.checkpoint.store import FileStore
from hpcsuite.errors import InputError
from hpcsuite.workloads.ims.axes import STRIP, Axis
from hpcsuite.workloads.ims.grid.gridder import StreamGrids
from hpcsuite.workloads.ims.settings import Grid
from hpcsuite.workloads.ims.store.run import POINT
from tests.workloads.ims.store.harness import CHANNELS, Rank, TableSource, table

MZ = Axis(power=0.5, cells=(1000.0, 50_000.0, 140_000.0), values=(100.0, 300.0, 900.0))
DRIFT = Axis(cells=(0.0, 1.0), values=(0.0, 0.1))
GRIDS = StreamGrids(Grid(mz=MZ, drift=DRIFT))


def made_up(count=30_000, in_order=False):
    random = np.random.default_rng(1)
    mz = np.where(random.random(count) < 0.7, random.normal(400, 0.3, count), random.uniform(99, 950, count))
    time, channel = random.integers(0, 25, count) * 1.5, random.integers(0, 2, count)
    rows = table(channel=channel, time=time, mz=mz, drift=random.integers(0, 400, count) / 10)
    rows["intensity"] = random.integers(-1, 50, count) * (time != 6)
    return rows[np.lexsort((rows["drift"], channel, time))] if in_order else rows


def expected(rows, channel):
    rows = rows[rows["channel"] == channel]
    frames = np.unique(rows["time"], return_inverse=True)[1][rows["intensity"] > 0]
    rows = rows[rows["intensity"] > 0]
    positions = MZ.cell_of(rows["mz"])
    positions = np.where(np.abs(positions - np.rint(positions)) <= 0.1, np.rint(positions), positions)
    masses, share = np.divmod(positions, 1)
    columns = (
        np.repeat(frames, 2),
        np.add.outer(masses, [0, 1]).ravel(),
        np.repeat(np.rint(rows["drift"] * 10), 2),
        (rows["intensity"] * np.array([1 - share, share])).T.ravel(),
    )
    order = np.lexsort(columns[2::-1])
    return [column[order[columns[3][order] > 0]] for column in columns]


@pytest.mark.parametrize("in_order", [False, True])
@pytest.mark.parametrize("home", ["memory", "files", "another rank"])
def test_cells_and_counts_whatever_the_batches(in_order, home, tmp_path):
    rows, whole = made_up(in_order=in_order), Rank()
    store = FileStore(tmp_path, tmp_path, "0", True) if home == "files" else None
    rank = Rank(200_000, store, must_fetch=home == "another rank")
    run, uncut = rank.run(rows, GRIDS, unit_bytes=7001), whole.run(rows, GRIDS)
    for number, stream in enumerate(run.streams):
        found, wanted = rank.cells(run, number), expected(rows, number)
        assert np.array_equal(found[:3], wanted[:3]) and np.array_equal(found, whole.cells(uncut, number))
        np.testing.assert_allclose(found[3], wanted[3], rtol=1e-5)
        assert stream.channel == CHANNELS[number] and np.array_equal(stream.times, np.arange(25) * 1.5)
        assert (stream.masses[0], stream.masses[-1]) == (wanted[1].min(), wanted[1].max())
    if store:
        store.close()


@pytest.mark.parametrize("strips", [range(-4, 30), range(262, 270), range(266, 267), range(500, 620), range(9, 9)])
def test_windows(strips):
    rows, rank, frames = made_up(), Rank(200_000), np.array([3, 3, -1, 4, 24, 0])
    run, (frame, masses, drifts, _) = rank.run(rows, GRIDS), expected(rows, 1)
    inside = (masses // STRIP >= strips.start) & (masses // STRIP < strips.stop)
    chosen = [np.flatnonzero(inside & (frame == own)) for own in frames]
    into = np.zeros(sum(map(len, chosen)), POINT)
    window = run.window(rank, 1, frames, strips, lambda _: into.view(np.uint8))
    assert np.diff(window.starts).tolist() == list(map(len, chosen))
    assert np.array_equal(into["mass"], masses[np.concatenate(chosen)] % 65536)
    assert np.array_equal(window.points["drift"], drifts[np.concatenate(chosen)])
    counts = [Counter(masses[own] // STRIP) for own in chosen]
    assert run.count_points(rank, 1, frames, strips).tolist() == [[own[strip] for strip in strips] for own in counts]


def test_streams_that_the_sample_misses():
    rows, rank = made_up(in_order=True), Rank()
    rows["intensity"] = 2
    rows["channel"][2000:2010], rows["channel"][9000:9005], rows["drift"][9000:9005] = 2, 3, 0
    run = rank.run(rows, bytes_per_position=1000.0, unit_bytes=4_000_000)
    assert [stream.channel for stream in run.streams] == list(CHANNELS)
    assert run.streams[1].mz == run.streams[2].mz and run.streams[3].drift is None
    totals = [rank.cells(run, stream)[3].sum() for stream in range(4)]
    assert totals == pytest.approx(2 * np.bincount(rows["channel"]))


def test_a_stream_may_have_a_grid_of_its_own():
    run = Rank().run(made_up(), StreamGrids(Grid(drift=DRIFT), {"MS2 a": Grid(mz=MZ)}))
    assert run.streams[0].mz != MZ == run.streams[1].mz and run.streams[0].drift == run.streams[1].drift == DRIFT


@pytest.mark.parametrize(("column", "value", "words"), [("mz", 1e30, "m/z 1e"), ("drift", -3, "mobility -3")])
def test_a_point_off_the_grid_is_refused(column, value, words):
    rows = table(time=[1, 2], mz=[200, 300])
    rows[column][1] = value
    with pytest.raises(InputError, match=f"table: MS1 at 2 s has the {words}"):
        Rank().run(rows, GRIDS)


def test_a_run_without_points_is_refused():
    with pytest.raises(InputError, match="holds no point"):
        Rank().run(table(mz=[200], intensity=0))


@pytest.mark.parametrize("is_closed", [True, False])
def test_following_gives_whole_frames_and_appends_streams(is_closed):
    rows, rank = made_up(in_order=True), Rank()
    rows = rows[(rows["channel"] == 1) | (rows["time"] > 30)]
    ends = [0, 50, 22_001, 22_001, 23_000, 23_000, 30_001, 30_001]  # a small growth is taken at the second look
    source = TableSource(np.repeat(rows, 2), 1.0, ends, is_closed)
    snapshots = list(rank.snapshots(source, GRIDS, patience=0.01))
    assert [own.is_complete for own in snapshots] == [False] * (len(snapshots) - 1) + [True] and len(snapshots) > 2
    last = snapshots[-1].run
    assert [stream.channel.name for stream in last.streams] == ["MS2 a", "MS1"]
    assert np.array_equal(rank.cells(last)[:3], expected(source.rows, 1)[:3])
    assert bool(rank.warnings) != is_closed
    for snapshot in snapshots:
        for number, stream in enumerate(snapshot.run.streams):
            final = np.array(rank.cells(last, number))
            assert np.array_equal(rank.cells(snapshot.run, number), final[:, final[0] < len(stream.times)])


def test_following_refuses_time_that_goes_back():
    rows = table(time=[*range(40), 3], mz=np.full(41, 200))
    with pytest.raises(InputError, match="MS1 goes back to 3 s"):
        list(Rank().snapshots(TableSource(rows, 1e8, [40]), patience=1))
