"""Parses the reference, and the queries where they are needed again, into stored sequences."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache, partial

import numpy as np
import xxhash

from hpcsuite.backend import Array
from hpcsuite.backend.primitives import last_of
from hpcsuite.errors import InputError
from hpcsuite.framework.chunks import Chunk, ChunkIndex, ChunkRef
from hpcsuite.framework.inputs import Inputs
from hpcsuite.framework.stage import Compute, Context, Stage
from hpcsuite.framework.tiling import Shard
from hpcsuite.io.index_file import ReferenceFingerprint
from hpcsuite.io.source import read_between
from hpcsuite.sequences import DeviceReader
from hpcsuite.sequences.fastq import Fasta
from hpcsuite.workloads.mem import alphabet
from hpcsuite.workloads.mem.index_file import IndexFile
from hpcsuite.workloads.mem.matcher import texts
from hpcsuite.workloads.mem.matcher.index import Reference
from hpcsuite.workloads.mem.matcher.letters import LETTERS, letters_chunk
from hpcsuite.workloads.mem.matcher.stored import StoredSequences
from hpcsuite.workloads.mem.matcher.texts import RecordInfo
from hpcsuite.workloads.mem.plan import MemoryBudget, Plan, parsing_shards, shards_of
from hpcsuite.workloads.mem.programs import PADDING
from hpcsuite.workloads.mem.settings import Settings

_REFERENCE = "reference"
QUERIES = "queries"
_MAX_REFERENCE = 1 << 36
_MAX_PROBES = 32
_MAX_PROBED_BYTES = 4 << 20


def reference_stage(settings: Settings, plan: Plan, as_mummer: bool, inputs: Inputs, index: IndexFile | None) -> Stage:
    """A unit parses a shard of the reference into chunks. The first also takes the decisions that the run rests on.

    A saved index knows its reference by a digest of all bases in their order, so one unit then parses them all.
    """
    size = inputs.sizes()[0]
    shards = [Shard(0, range(size))] if index or size == 0 else parsing_shards(plan, {0: size})

    def start(context: Context) -> Compute:
        is_protein = settings.letters == "auto" and alphabet.is_protein(_head(context, inputs, 0))
        parser = _Parser(context, alphabet.resolved(settings, is_protein), as_mummer, inputs, "references")

        def parse(unit: int) -> Iterator[Chunk]:
            if unit == 0 and settings.letters == "auto":
                heads = [_head(context, inputs, file) for file in range(1, len(inputs.paths))]
                alphabet.check_queries(settings, heads, is_protein)
            digest = xxhash.xxh3_64()
            letters = 0

            def add_to_digest(text: Array) -> None:
                nonlocal letters
                digest.update(context.backend.download(text).data)
                letters += len(text)

            yield from parser.chunks(shards[unit], add_to_digest if index else None)
            if unit == 0:
                # Decided here, once, so that every rank and a resumed run take the same way.
                fingerprint = ReferenceFingerprint(letters, digest.intdigest())
                notes = {
                    "digest": fingerprint.digest,
                    "saved_segment_letters": index.choose(context, fingerprint) if index and letters else 0,
                    "is_protein": int(is_protein),
                    "has_long_queries": int(_has_long_queries(context, plan, inputs)),
                }
                yield Chunk("summary", np.empty(0, np.uint8), notes)

        return parse

    stage = _stage_of(_REFERENCE, shards, start)
    return replace(stage, shares=index.shared) if index else stage


def queries_stage(settings: Settings, plan: Plan, as_mummer: bool, inputs: Inputs) -> Stage:
    """A unit parses a shard of the queries into chunks."""
    shards = parsing_shards(plan, dict(enumerate(inputs.sizes()[1:], 1)))

    def start(context: Context) -> Compute:
        parser = _Parser(context, settings, as_mummer, inputs, "queries")
        return lambda unit: parser.chunks(shards[unit])

    return _stage_of(QUERIES, shards, start)


def _stage_of(name: str, shards: Sequence[Shard], start: Callable[[Context], Compute]) -> Stage:
    sizes = [len(shard.bytes) for shard in shards]
    return Stage(name, len(sizes), start, "bytes", sizes.__getitem__, sum(sizes))


class _Parser:
    """Makes the chunks of `StoredSequences`. One of records that has none tells by how much the last one goes on."""

    def __init__(self, context: Context, settings: Settings, as_mummer: bool, inputs: Inputs, kind: str) -> None:
        memory = MemoryBudget.of(context)
        self._backend = context.backend
        self._kind = kind
        self._chunk_bytes = memory.chunk_bytes
        self._opened = lru_cache(1)(partial(inputs.open, context))
        self._codes = self._backend.upload(texts.base_codes(settings.letters, are_queries=False))
        self._reader = DeviceReader(self._backend, min(memory.text_bytes, memory.chunk_bytes), not as_mummer)

    def chunks(self, shard: Shard, with_letters: Callable[[Array], None] | None = None) -> Iterator[Chunk]:
        backend = self._backend
        file = self._opened(shard.file)
        for records, goes_on in self._reader.parts_by_lines(file, shard.bytes.start, shard.bytes.stop):
            strands = texts.Strands(records.starts, records.count, texts.FORWARD)
            padded = texts.lay_out(backend, records.letters, strands, self._codes, texts.REFERENCE_SEPARATOR)
            # A record that goes on in the next part gets no separator yet.
            text = padded[PADDING : -PADDING - 1] if goes_on else padded[PADDING:-PADDING]
            if len(text):
                if with_letters:
                    with_letters(text)
                yield letters_chunk(backend, text)
            if records.continues:
                notes = {"count": 0, "continued": last_of(backend, records.starts[:2])}
                yield Chunk(self._kind, np.empty(0, np.uint8), notes)
            begun = slice(int(records.continues), None)
            info = RecordInfo(records.starts[begun], records.names, records.name_starts[begun])
            yield from info.chunks(backend, self._kind, self._chunk_bytes)


def _head(context: Context, inputs: Inputs, file: int) -> bytes:
    return read_between(inputs.open(context, file).source, 0, alphabet.SAMPLE_BYTES).tobytes()


def _has_long_queries(context: Context, plan: Plan, inputs: Inputs) -> bool:
    """Probes some shards for a query that would keep one rank busy for long. The matches do not depend on this."""
    if not plan.min_slice:
        return False
    shards = shards_of(plan, inputs.sizes())
    for shard in shards[:: max(1, len(shards) // _MAX_PROBES)]:
        file = inputs.open(context, shard.file)
        length = min(max(len(shard.bytes), plan.min_slice), _MAX_PROBED_BYTES)
        start = shard.bytes.start + 1
        may_be_sliced = isinstance(file.format, Fasta) and start + length <= file.source.size
        if may_be_sliced and not any(map(len, file.format.record_starts(start, start + length))):
            return True
    return False


def _summary(chunk_index: ChunkIndex) -> dict[str, int]:
    return chunk_index.find(_REFERENCE, "summary")[0].notes


def resolved_settings(settings: Settings, chunk_index: ChunkIndex) -> Settings:
    return alphabet.resolved(settings, bool(_summary(chunk_index).get("is_protein")))


def stores_queries(settings: Settings, chunk_index: ChunkIndex) -> bool:
    """Alignment needs their letters again, and long ones are sliced. Reads are searched as they are parsed."""
    return bool(settings.alignment or _summary(chunk_index).get("has_long_queries"))


def check_reference(reference: Reference, name: str) -> None:
    if reference.size == 0:
        raise InputError(f"{name}: holds no sequences")
    if reference.size >= _MAX_REFERENCE:
        raise InputError(f"{name}: has more than {_MAX_REFERENCE:,} bases, which is the limit")


def stored_reference(chunk_index: ChunkIndex) -> Reference:
    notes = _summary(chunk_index)
    chunks = _chunks(chunk_index, _REFERENCE, "references")
    return Reference(*chunks, notes["digest"], notes.get("saved_segment_letters", 0))


def stored_queries(chunk_index: ChunkIndex) -> StoredSequences:
    return StoredSequences(*_chunks(chunk_index, QUERIES, "queries"))


def _chunks(chunk_index: ChunkIndex, stage: str, kind: str) -> tuple[list[ChunkRef], list[ChunkRef], list[ChunkRef]]:
    records: list[ChunkRef] = []
    for chunk_ref in chunk_index.find(stage, kind):
        if chunk_ref.notes["count"]:
            records.append(chunk_ref._replace(notes=chunk_ref.notes | {"continued": 0}))
        else:
            records[-1].notes["continued"] += chunk_ref.notes["continued"]
    return chunk_index.find(stage, LETTERS), records, chunk_index.find(stage, f"{kind} names")
