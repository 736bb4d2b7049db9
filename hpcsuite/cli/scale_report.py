"""The tables and the picture of a scaling series. Its first run, with the fewest ranks, is the base."""

from collections.abc import Iterator, Sequence

import numpy as np
from matplotlib.figure import Figure

from hpcsuite.result.timings import ACTIVITIES, Timings


def summary_table(series: Sequence[Timings]) -> Iterator[str]:
    rows = [["ranks", "seconds", "speed-up", "efficiency", "start-up", *ACTIVITIES.values()]]
    for run in series:
        gains = f"{run.speedup(series[0]):.2f}", f"{run.efficiency(series[0]):.0%}"
        parts = (f"{seconds:.2f}" for seconds in (run.startup, *run.activities.values()))
        rows.append([str(run.ranks), f"{run.seconds:.2f}", *gains, *parts])
    return _aligned(rows)


def stage_table(series: Sequence[Timings]) -> Iterator[str]:
    rows = [["stage", "ranks", "units", "seconds", "waiting", "longest unit"]]
    for name in dict.fromkeys(name for run in series for name in run.stages):
        for run in series:
            if stage := run.stages.get(name):
                seconds = stage.wall_seconds, stage.wait_seconds, stage.longest_unit_seconds
                label = name if stage.rounds == 1 else f"{name} x {stage.rounds}"
                rows.append([label, str(run.ranks), f"{stage.units:,}", *(f"{each:.3f}" for each in seconds)])
    return _aligned(rows)


def draw(series: Sequence[Timings], figure: Figure) -> None:
    base, ranks = series[0], np.array([run.ranks for run in series])
    speedup, efficiency, time = figure.subplots(1, 3)
    figure.suptitle(f"Strong scaling of {base.workload}")
    speedup.loglog(ranks, ranks / base.ranks, "--", color="grey", label="ideal")
    speedup.loglog(ranks, [run.speedup(base) for run in series], "o-", label="measured")
    speedup.set_yticks(ranks / base.ranks, [f"{ideal:.4g}" for ideal in ranks / base.ranks])
    speedup.set(ylabel="speed-up")
    speedup.legend()
    efficiency.axhline(100, linestyle="--", color="grey")
    efficiency.semilogx(ranks, [100 * run.efficiency(base) for run in series], "o-")
    efficiency.set(ylabel="efficiency, %", ylim=(0, 1.1 * efficiency.get_ylim()[1]))
    for axes in (speedup, efficiency):
        axes.minorticks_off()
        axes.set_xticks(ranks, map(str, ranks))
        axes.set(xlabel="ranks")

    # Summed over the ranks, the bars of perfect scaling are level, and whatever grows is the cause of the loss.
    parts = [{**run.activities, "start-up": run.startup} for run in series]
    places, below = np.arange(len(series)), np.zeros(len(series))
    for name in parts[0]:
        heights = ranks * [own[name] for own in parts]
        time.bar(places, heights, bottom=below, label=name)
        below = below + heights
    time.set_xticks(places, map(str, ranks))
    time.set(xlabel="ranks", ylabel="seconds, summed over the ranks")
    time.legend(loc="upper left", bbox_to_anchor=(1, 1), reverse=True)


def _aligned(rows: list[list[str]]) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for first, *others in rows:
        yield "  ".join([first.ljust(widths[0]), *map(str.rjust, others, widths[1:])])
