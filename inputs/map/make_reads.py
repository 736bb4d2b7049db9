"""Writes this example's genome and reads. A pair's name holds its contig and where its fragment starts."""

import gzip
from pathlib import Path

import numpy as np

PAIRS, LENGTH = 1000, 100
random = np.random.default_rng(1)


def text(bases):
    return "".join("ACGT"[base] for base in bases)


def mutated(bases, rate):
    return (bases + (random.random(len(bases)) < rate) * random.integers(1, 4, len(bases))) % 4


def write(name, records):
    (Path(__file__).parent / name).write_bytes(gzip.compress("".join(records).encode(), mtime=0))


contigs = {"chromosome": random.integers(0, 4, 50_000), "plasmid": random.integers(0, 4, 8_000)}
for place, rate in ((15_000, 0), (30_000, 0.01), (42_000, 0.05)):
    contigs["chromosome"][place : place + 1500] = mutated(contigs["chromosome"][2000:3500], rate)
write("genome.fa.gz", (f">{name}\n{text(bases)}\n" for name, bases in contigs.items()))

mates = ([], [])
for pair in range(PAIRS):
    name, size = "plasmid" if pair % 7 == 0 else "chromosome", int(random.normal(350, 35))
    start = random.integers(len(contigs[name]) - size)
    fragment = contigs[name][start : start + size]
    if pair % 20 == 0:
        fragment = np.delete(fragment, range(50, 53))
    ends = [fragment[:LENGTH], 3 - fragment[::-1][:LENGTH]]
    for mate, bases in enumerate(ends[::-1] if pair % 2 else ends):
        mates[mate].append(f"@{pair}_{name}_{start + 1}/{mate + 1}\n{text(mutated(bases, 0.01))}\n+\n{'F' * LENGTH}\n")
write("reads_1.fq.gz", mates[0])
write("reads_2.fq.gz", mates[1])
