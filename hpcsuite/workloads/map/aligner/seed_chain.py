"""Seed and chain: finds the reads' hits in the FM-index, and joins them into chains, which are the candidates."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from hpcsuite.backend import Array
from hpcsuite.backend.primitives import inclusive_scan, last_of, sort_pairs
from hpcsuite.workloads.map import programs
from hpcsuite.workloads.map.aligner.batch import BREAK_WORDS, LINK_WORDS, Batch, Candidates, runs_within

ROUNDS = ("exact seeds", "overlapping seeds", "neighbours")
BYTES_PER_HIT = 192  # with its link and break, and a candidate with its alignment
_SAVED_SEED_WORDS = 3


def seed_and_chain(
    batch: Batch, active: Array, round: int, part: Array, max_hits: int, tally: Counter[str]
) -> Iterator[Candidates]:
    """Does one of the ROUNDS in a part of the index, for as many `active` reads at a time as have `max_hits` hits."""
    if len(active) == 0:
        return
    backend, timing = batch.backend, batch.timer.timing
    launch = batch.module(programs.SEEDS).launch
    hit_ends = backend.empty([2 * len(active)], np.int64)
    sequences = batch.sequences | {"fm_index": part}
    search = {**sequences, "active": active, "round": round, "min_seed": batch.min_seed}
    saved_count = 1 if round else 2 * (batch.bases // batch.min_seed + 2 * batch.count)  # see kernels/exact_seeds.h
    saved = {"saved_seeds": backend.empty([saved_count, _SAVED_SEED_WORDS], np.uint32), "seed_stats": batch.seed_stats}
    search |= {**saved, "grain": 64}
    with timing("seeding"):
        if round:
            unused = {"keys": batch.packed, "seeds": batch.cigars}  # this launch only counts the hits
            launch("find_seeds", len(hit_ends), **search, **unused, writes=False, first_item=0, hit_ends=hit_ends)
        else:
            counts = {"min_seed": batch.min_seed, "hit_ends": hit_ends, "grain": 256}
            launch("find_exact_seeds", len(hit_ends), **sequences, **saved, **counts)
        inclusive_scan(backend, hit_ends)
        total = last_of(backend, hit_ends)
    tally[f"hits, {ROUNDS[round]}"] += total
    for slots, count in runs_within(backend, hit_ends, total, max_hits, stride=2):
        if count == 0:
            continue
        items = {"hit_ends": hit_ends, "first_item": 2 * slots.start}
        with timing("seeding"):
            keys, seeds = backend.empty([count], np.uint64), backend.empty([count], np.uint32)
            launch("find_seeds", 2 * len(slots), **search, **items, writes=True, keys=keys, seeds=seeds)
        with timing("locating"):
            launch("locate_hits", count, fm_index=part, keys=keys, grain=1024)
        with timing("chaining"):
            sort_pairs(backend, keys, seeds, batch.position_bits + 1 + (len(slots) - 1).bit_length())
            candidates = _chain(batch, active[slots.start : slots.stop], keys, seeds, items)
        yield candidates
        del candidates, keys, seeds  # before the next ones are allocated


def _chain(batch: Batch, active: Array, keys: Array, seeds: Array, items: dict[str, Array]) -> Candidates:
    backend = batch.backend
    launch = batch.module(programs.CHAINS).launch
    count = len(keys)
    links = backend.empty([count, LINK_WORDS], np.int32)
    heads = backend.empty([count], np.uint32)
    breaks = backend.empty([count if batch.has_long_reads else 1, BREAK_WORDS], np.int32)
    hits = {"keys": keys, "seeds": seeds, "links": links}
    chains = {**hits, "active": active, "heads": heads}

    # Link the hits, and cut long reads' chains where the bases between two hits do not match.
    launch("link_hits", count, **chains, fm_index=batch.index.struct, starts=batch.starts, count=count, grain=1024)
    if batch.has_long_reads:
        module = batch.module(programs.BREAKS)
        module.launch("find_breaks", count, **chains, **batch.sequences, breaks=breaks, grain=1024)

    # Make a candidate of each chain, and drop the weak ones of long reads.
    inclusive_scan(backend, heads)
    found = Candidates(backend, active, last_of(backend, heads), hits | {"breaks": breaks})
    launch("list_chains", count, **chains, fm_index=batch.index.struct, candidates=found.table)
    launch("find_offsets", len(active) + 1, **items, heads=heads, offsets=found.offsets)
    launch("pick_chains", len(active), **found.slots, starts=batch.starts, min_seed=batch.min_seed, grain=1024)
    return found
