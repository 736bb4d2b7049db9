"""The survey, which counts the letters of every record. The alphabets and the e-values follow from that.

A unit is a batch of queries, whose titles and lengths it also lists, or a shard of the database.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from hpcsuite.errors import InputError
from hpcsuite.framework.chunks import Chunk, ChunkIndex, ChunkRef
from hpcsuite.framework.inputs import Inputs
from hpcsuite.framework.stage import Compute, Context, Stage
from hpcsuite.messages import shortened
from hpcsuite.sequences.records import starts_of
from hpcsuite.workloads.lcs.plan import UnitGrid
from hpcsuite.workloads.lcs.search.alphabets import notes_on, telling_records
from hpcsuite.workloads.lcs.search.records import BlockCache, ParsedText, RecordReader
from hpcsuite.workloads.lcs.search.texts import titles_in

STAGE = "survey"
QUERY = np.dtype([("length", "i8"), ("title", "i8")])
"""`title` is the size of the title in bytes."""
_MAX_CACHED_BYTES = 4 << 30


def survey_stage(inputs: Inputs, grid: UnitGrid, cache: BlockCache) -> Stage:
    shards = [*grid.batches, *grid.shards]

    def start(context: Context) -> Compute:
        reader = RecordReader(context, inputs)
        room = min(context.budget // 8, _MAX_CACHED_BYTES)
        # Beside a GPU, the host has room for one block's text. The tracing then need not read and parse it again.
        max_text = min(reader.subject_bytes, context.host_budget // 8)
        keeps_text = context.backend.name == "gpu" and sum(inputs.sizes()[1:]) <= max_text

        def survey(unit: int) -> Iterator[Chunk]:
            nonlocal room
            shard = shards[unit]
            is_kept = shard.file > 0 and len(shard.bytes) <= room
            kept = []
            for block, parsed in reader.blocks(shard):
                context.check_stop()
                notes = {"records": len(block), "letters": int(block.records.starts[-1]), **notes_on(parsed.census)}
                yield Chunk("census", np.empty(0, np.uint8), notes, _examples(parsed))
                if shard.file == 0:
                    titles = titles_in(context.backend, parsed.text, block.offsets - block.offsets[0])
                    yield Chunk("queries", np.rec.fromarrays([block.records.lengths, titles.lengths], QUERY))
                    yield Chunk("titles", titles.bytes)
                if is_kept:
                    kept.append(replace(block, text=parsed.text) if keeps_text else block)
            # The last record may reach far past its shard.
            size = sum(int(block.records.starts[-1]) + 2 * block.offsets.nbytes for block in kept)
            if is_kept and size <= room:
                cache[shard] = kept
                room -= size

        return survey

    sizes = [len(shard.bytes) for shard in shards]
    return Stage(STAGE, len(shards), start, "bytes", sizes.__getitem__, sum(sizes))


def _examples(parsed: ParsedText) -> dict[str, str]:
    """Returns the name of the first telling record of each alphabet."""
    names, starts = parsed.records.name_bytes, parsed.records.name_starts
    rows = {alphabet: each.argmax() for alphabet, each in telling_records(parsed.census).items() if each.any()}
    return {
        alphabet: shortened(names[starts[row] : starts[row + 1]].tobytes().decode(errors="replace"))
        for alphabet, row in rows.items()
    }


class SurveyedSide:
    """What the survey found in the queries' batches, or in the database's shards."""

    def __init__(self, inputs: Inputs, grid: UnitGrid, chunk_index: ChunkIndex, is_database: bool) -> None:
        shards, first_unit = (grid.shards, len(grid.batches)) if is_database else (grid.batches, 0)
        find = partial(chunk_index.find, STAGE, "census")
        by_shard = [find([unit]) for unit in range(first_unit, first_unit + len(shards))]
        self.firsts = starts_of(np.array([sum(each.notes["records"] for each in refs) for refs in by_shard]))
        """The number of each shard's first record, and then their total."""
        self.letters = sum(each.notes["letters"] for refs in by_shard for each in refs)
        self.by_path: dict[Path, list[ChunkRef]] = {}
        for shard, refs in zip(shards, by_shard, strict=True):
            self.by_path.setdefault(inputs.paths[shard.file], []).extend(refs)
        if len(self) == 0:
            raise InputError(f"{inputs.paths[shards[0].file]}: holds no sequences")

    def __len__(self) -> int:
        return int(self.firsts[-1])
