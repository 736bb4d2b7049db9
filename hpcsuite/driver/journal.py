"""Which units are finished: a line each, with a checksum of every piece.

A line is only a claim. On resuming, the pieces are read back and checked, so no write has to reach the disk in any
particular order, and a damaged checkpoint costs only the units that were hit.
"""

import contextlib
import json
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import xxhash

from hpcsuite.driver.store import Store
from hpcsuite.result.contents import Shape
from hpcsuite.workloads.contract import Piece


class Receipt(NamedTuple):
    array: str
    start: Shape
    shape: Shape
    checksum: str


class Entry(NamedTuple):
    stage: int
    unit: int
    receipts: list[Receipt]


def checksum(data: bytes | memoryview) -> str:
    digest = xxhash.xxh3_64()
    digest.update(data)
    return digest.hexdigest()


def receipt_for(piece: Piece) -> Receipt:
    data = np.ascontiguousarray(piece.values).view(np.uint8).data
    return Receipt(piece.array, piece.start, piece.values.shape, checksum(data))


def sealed(value: object) -> bytes:
    """A line of JSON behind its checksum. It starts with the line break, which ends a line torn by a kill."""
    text = json.dumps(value, separators=(",", ":")).encode()
    return b"\n" + checksum(text).encode() + b" " + text


def unsealed(line: bytes) -> object | None:
    seal, _, text = line.strip().partition(b" ")
    return json.loads(text) if seal == checksum(text).encode() else None


def read_journal(path: Path) -> list[Entry]:
    entries = {}
    with contextlib.suppress(FileNotFoundError), path.open("rb") as lines:
        for fields in map(unsealed, lines):
            if isinstance(fields, list):
                stage, unit, receipts = fields
                pieces = [Receipt(array, tuple(start), tuple(shape), seal) for array, start, shape, seal in receipts]
                entries[stage, unit] = Entry(stage, unit, pieces)
    return list(entries.values())


def intact_units(entries: Iterable[Entry], store: Store) -> list[tuple[int, int]]:
    def holds(receipt: Receipt) -> bool:
        return receipt_for(Piece(receipt.array, receipt.start, store.read(*receipt[:3]))) == receipt

    return [(entry.stage, entry.unit) for entry in entries if all(map(holds, entry.receipts))]
