"""Results of made-up searches, and their tables as plain Python writes them."""

import re
from dataclasses import dataclass

import h5py
import numpy as np

AWKWARD_NAMES = [b"sp|P1|A_B the first", b"", b"tab\there", b'"q\\n', b"a\r\nb\\", "naïve 语".encode(), b"\xff\0\xc3"]
ALIGNMENT_NUMBERS = ["query_start", "query_end", "subject_start", "subject_end"]
ALIGNMENT_NUMBERS += ["matches", "mismatches", "gap_opens", "alignment_length"]


def text_arrays(texts):
    offsets = np.cumsum([0, *map(len, texts)], dtype=np.int64)
    return {"bytes": np.frombuffer(b"".join(texts), np.uint8), "offsets": offsets}


def write_text(parent, name, texts, **storage):
    group = parent.create_group(name)
    group.attrs["encoding"] = "utf-8"
    for part, values in text_arrays(texts).items():
        group.create_dataset(part, data=values, **storage)


def escaped(text):
    return text.replace(b"\\", b"\\\\").replace(b"\t", b"\\t").replace(b"\n", b"\\n").replace(b"\r", b"\\r")


@dataclass
class Search:
    names: dict
    lengths: dict
    hits: dict
    format: str = "fasta"

    def write(self, path, job="workload: lcs\n", exact=True, **storage):
        with h5py.File(path, "w") as file:
            file.attrs.update(format_version=1, workload="lcs", job=job)
            group = file.create_group("lcs")
            group.attrs.update(exact=exact, mode="local", format=self.format, method="auto", database_letters=1000)
            for kind, records in (("query", "queries"), ("subject", "subjects")):
                write_text(group, f"{records}/name", self.names[kind], **storage)
                group.create_dataset(f"{records}/length", data=self.lengths[kind], **storage)
            for name, values in self.hits.items():
                if isinstance(values, list):
                    write_text(group, f"hits/{name}", values, **storage)
                else:
                    group.create_dataset(f"hits/{name}", data=values, **storage)
        return path

    def rows(self):
        return (dict(zip(self.hits, values, strict=True)) for values in zip(*self.hits.values(), strict=True))

    def tsv(self):
        others, kinds = list(self.hits)[2:], ("query", "subject")
        header = [*kinds, "query_name", "subject_name", "query_length", "subject_length", *others]
        lines = ["\t".join(header).encode()]
        forms = {"evalue": ".5e", "bit_score": ".3f"}
        for hit in self.rows():
            cells = [f"{hit[kind]}".encode() for kind in kinds]
            cells += [escaped(self.names[kind][hit[kind]]) for kind in kinds]
            cells += [f"{self.lengths[kind][hit[kind]]}".encode() for kind in kinds]
            for name in others:
                value = hit[name]
                cells.append(escaped(value) if isinstance(value, bytes) else f"{value:{forms.get(name, 'd')}}".encode())
            lines.append(b"\t".join(cells))
        return b"".join(line + b"\n" for line in lines)

    def blast(self):
        lines = []
        for hit in self.rows():
            if not (length := hit["alignment_length"]):
                continue
            names = [self.names[kind][hit[kind]] for kind in ("query", "subject")]
            if self.format == "fasta":
                names = [re.split(rb"[ \t]", name)[0] for name in names]
            first, last = (hit["subject_start"] + 1, hit["subject_end"])[:: hit.get("strand", 1)]
            numbers = (
                f"{100 * hit['matches'] / length:.3f}\t{length}\t{hit['mismatches']}\t{hit['gap_opens']}\t"
                f"{hit['query_start'] + 1}\t{hit['query_end']}\t{first}\t{last}\t"
                f"{hit['evalue']:.2e}\t{hit['bit_score']:.1f}\n"
            )
            lines.append(b"\t".join([*map(escaped, names), numbers.encode()]))
        return b"".join(lines)


def search(count=60, names=AWKWARD_NAMES, strands=True, statistics=True, alignments=True, format="fasta"):
    random = np.random.default_rng(count)

    def numbers(low, high):
        return random.integers(low, high, count)

    query, score = np.sort(numbers(0, len(names))), numbers(-500, 5000)
    hits = {"query": query, "subject": numbers(0, len(names)), "lcs_length": numbers(0, 120)}
    hits["score"] = score[np.lexsort((-score, query))]
    if strands:
        hits["strand"] = (2 * numbers(0, 2) - 1).astype(np.int8)
    if statistics:
        hits |= {"evalue": 10 ** random.uniform(-330, 8, count), "bit_score": random.uniform(-5, 2000, count)}
    if alignments:
        hits |= {name: numbers(*((100, 200) if name.endswith("end") else (0, 65))) for name in ALIGNMENT_NUMBERS}
        hits["cigar"] = [b"12=1X" * repeats for repeats in numbers(0, 4)]
        hits["subsequence"] = [names[index] for index in numbers(0, len(names))]
    lengths = {kind: random.integers(0, 10**6, len(names)) for kind in ("query", "subject")}
    return Search({"query": names, "subject": names[::-1]}, lengths, hits, format)
