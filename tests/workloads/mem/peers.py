"""Runs Debian's mummer and E-MEM, and reads the text that they print."""

import gzip
import subprocess
from functools import cache
from typing import NamedTuple


class Row(NamedTuple):
    """Positions are as printed. With 3 columns, the name is empty."""

    reference_name: str
    reference_position: int
    query_position: int
    length: int


@cache
def output_of(program, *words, cwd=None):
    """Of a peer. Its files must not change between calls."""
    done = subprocess.run([program, *map(str, words)], cwd=cwd, stdin=subprocess.DEVNULL, capture_output=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.decode()


def blocks_of(text):
    """Each header with its entries: a match's line, and under -s the line of its letters too."""
    blocks = []
    for line in text.splitlines(keepends=True):
        if line.startswith(">"):
            blocks.append((line, []))
        elif line[0].isspace() or line[0].isdigit():
            blocks[-1][1].append(line)
        else:
            blocks[-1][1][-1] += line
    return blocks


def row_of(entry):
    *name, reference_position, query_position, length = entry.partition("\n")[0].split()
    return Row("".join(name), int(reference_position), int(query_position), int(length))


def rows_of(text):
    return [row_of(entry) for _, entries in blocks_of(text) for entry in entries]


def with_sorted_blocks(text):
    """Under -maxmatch, the order of matches at one query position depends on mummer's index."""
    return "".join(header + "".join(sorted(entries)) for header, entries in blocks_of(text))


def fields_of(text):
    """What is left without the order in each block, the columns' widths and blank lines, in which E-MEM differs."""
    blocks = blocks_of("\n".join(filter(str.strip, text.splitlines())))
    return [(header.split(), sorted(map(row_of, entries))) for header, entries in blocks]


def assert_same_text(found, expected):
    """pytest's own account of a difference between long texts takes minutes."""
    found, expected = found.splitlines(keepends=True), expected.splitlines(keepends=True)
    for number, (line, expected_line) in enumerate(zip(found, expected, strict=False), 1):
        assert line == expected_line, f"line {number}"
    assert len(found) == len(expected)


def read_fasta(path, most_bytes=-1):
    """Names and sequences."""
    with (gzip.open if path.suffix == ".gz" else open)(path, "rb") as file:
        records = [record.partition("\n") for record in file.read(most_bytes).decode()[1:].split("\n>")]
    return [(header.replace("\t", " ").partition(" ")[0], "".join(lines.split())) for header, _, lines in records]


def write_fasta(path, records):
    with path.open("w") as file:
        for name, letters in records:
            file.write(f">{name}\n")
            file.writelines(letters[start : start + 80] + "\n" for start in range(0, len(letters), 80))
    return path
