"""Results made without the matcher, and their text as plain Python writes it."""

from dataclasses import dataclass, replace
from itertools import groupby

import h5py
import numpy as np

from tests.workloads.lcs.output.results import write_text
from tests.workloads.mem.peers import blocks_of, row_of

COLUMNS = ("query", "strand", "query_start", "reference", "reference_start", "length")
STRANDS = {"forward": (1,), "reverse": (-1,), "both": (1, -1)}
AWKWARD_NAMES = [b"gi|1|ref|NC_1.1|", b"", b"back\\slash", b"$\\frac$", "naïve语".encode(), b"\xff\0\xc3"]


@dataclass
class Search:
    references: list
    queries: list
    """Both hold names and lengths."""
    rows: np.ndarray
    """[match, column]"""
    matches: str = "all"
    strands: str = "both"

    def in_order(self):
        query, strand, start, reference, reference_start, length = self.rows.T
        query_length = np.array([size for _, size in self.queries], np.int64)[query]
        along_strand = np.where(strand > 0, start, query_length - start - length)
        return replace(self, rows=self.rows[np.lexsort((reference_start, reference, along_strand, -strand, query))])

    def write(self, path):
        def narrow(values):
            return np.array(values, np.int32 if np.max(values, initial=0) < 2**31 else np.int64)

        with h5py.File(path, "w") as file:
            file.attrs.update(format_version=1, workload="mem", job="workload: mem\n")
            group = file.create_group("mem")
            group.attrs.update(min_length=20, matches=self.matches, strands=self.strands, letters="any")
            for kind, records in (("queries", self.queries), ("references", self.references)):
                write_text(group, f"{kind}/name", [name for name, _ in records])
                group[f"{kind}/length"] = narrow([size for _, size in records])
            for name, values in zip(COLUMNS, self.rows.T, strict=True):
                group[f"matches/{name}"] = values.astype(np.int8) if name == "strand" else narrow(values)
        return path

    def mummer(self):
        blocks = {key: list(rows) for key, rows in groupby(self.rows.tolist(), lambda row: tuple(row[:2]))}
        width, lines = max((len(name) for name, _ in self.references), default=0), []
        for query, (name, size) in enumerate(self.queries):
            for strand in STRANDS[self.strands]:
                lines.append(b"> %s%s\n" % (name, b" Reverse" * (strand < 0)))
                rows = blocks.get((query, strand), [])
                if self.matches == "unique":
                    rows.sort(key=lambda row: row[3:5])
                for _, _, start, reference, reference_start, length in rows:
                    if len(self.references) > 1:
                        lines.append(b"  %-*s  " % (width, self.references[reference][0]))
                    along_strand = start if strand > 0 else size - start - length
                    lines.append(b"%8d  %8d  %8d\n" % (reference_start + 1, along_strand + 1, length))
        return b"".join(lines)

    def paf(self):
        return b"".join(
            b"%s\t%d\t%d\t%d\t" % (*self.queries[query], start, start + length)
            + (b"+\t" if strand > 0 else b"-\t")
            + b"%s\t%d\t%d\t%d\t" % (*self.references[reference], reference_start, reference_start + length)
            + b"%d\t%d\t255\tcg:Z:%dM\n" % (length, length, length)
            for query, strand, start, reference, reference_start, length in self.rows.tolist()
        )


def made_up(count, references=AWKWARD_NAMES, queries=AWKWARD_NAMES, size=10**6, matches="all", strands="both"):
    random = np.random.default_rng(count)

    def of_any_width():
        return (size / 2) ** random.random(count) // 1

    columns = [random.integers(len(queries), size=count), random.choice(STRANDS[strands], count), of_any_width()]
    columns += [random.integers(len(references), size=count), of_any_width(), of_any_width()]
    records = ([(name, size + number) for number, name in enumerate(names)] for names in (references, queries))
    return Search(*records, np.column_stack(columns).astype(np.int64), matches, strands).in_order()


def from_mummer(text, references, queries, matches, strands):
    """The records are names and sequences, and the text is printed without -c."""
    numbers, rows = {name: number for number, (name, _) in enumerate(references)}, []
    for block, (header, entries) in enumerate(blocks_of(text)):
        query, strand = block // len(STRANDS[strands]), -1 if header.endswith(" Reverse\n") else 1
        for name, reference_position, position, length in map(row_of, entries):
            start = position - 1 if strand > 0 else len(queries[query][1]) - (position - 1) - length
            rows.append((query, strand, start, numbers.get(name, 0), reference_position - 1, length))
    records = ([(name.encode(), len(letters)) for name, letters in each] for each in (references, queries))
    return Search(*records, np.array(rows), matches, strands).in_order()
