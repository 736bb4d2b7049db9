// Copies blocks of a genome with SNPs and small indels, and walks an aligner's CIGARs past what was planted.
#include "map_simulated.cpp"

constexpr double SNP_RATE = 0.009, INDEL_RATE = 0.001;
constexpr i64 FLANK = 20;

struct Block {  // BLOCK of nucmer_mutant.py
  i64 source, source_length, strand, piece, target, target_length, has_gap;
  // Letters of the reference and where they went: a SNP, and the two flanks of an indel. -1 if the block has none.
  i64 reference_probes[3], query_probes[3];
};

// With no `target`, it only measures. Runs of N stay as they are.
INLINE void mutate(Block& block, const u8* genome, u8* target, Random random) {
  const u8* source = genome + block.source;
  const i64 length = block.source_length;
  auto unchanged_letters = [&] {
    return i64(__builtin_log(uniform(random)) / __builtin_log(1 - SNP_RATE - INDEL_RATE));
  };
  i64 from = 0, to = 0, sources[3] = {-1, -1, -1}, targets[3] = {-1, -1, -1};
  auto put = [&](u8 letter) {
    if (target) target[to] = letter;
    to++;
  };
  for (i64 before = unchanged_letters(), after;; before = after) {
    before = minimum(before, length - from);
    if (target) __builtin_memcpy(target + to, source + from, before);
    from += before, to += before;
    if (from == length) break;
    after = unchanged_letters();
    // Variants that lie close together can be aligned in several equally good ways.
    auto is_isolated = [&] { return before >= FLANK && minimum(after, length - from) > FLANK; };
    if (source[from] == 'N') {
      put(source[from++]);
    } else if (uniform(random) * (SNP_RATE + INDEL_RATE) <= SNP_RATE) {
      if (sources[0] < 0 && is_isolated()) sources[0] = from, targets[0] = to;
      put("ACTG"[((source[from++] >> 1) + between(1, 3, random)) & 3]);
    } else {
      const i64 left_source = from - FLANK, left_target = to - FLANK;
      const bool insertion = random.next() & 1;
      do {
        if (insertion) put(any_base(random));
        else from++;
      } while (from < length && uniform(random) < 0.6);
      if (sources[1] < 0 && is_isolated())
        sources[1] = left_source, targets[1] = left_target, sources[2] = from + FLANK, targets[2] = to + FLANK;
    }
  }
  if (target && block.strand < 0) reverse_complement(target, to);
  block.target_length = to;
  block.has_gap = __builtin_memchr(source, 'N', length) != nullptr;
  for (int k = 0; k < 3; k++) {
    block.reference_probes[k] = sources[k] < 0 ? -1 : block.source + sources[k];
    block.query_probes[k] = sources[k] < 0 ? -1 : block.target + (block.strand > 0 ? targets[k] : to - 1 - targets[k]);
  }
}

KERNEL(measure_blocks, u64 seed, const u8* genome, i64* blocks) {
  FOR_EACH(i) mutate(((Block*)blocks)[i], genome, nullptr, Random(seed, i));
}

KERNEL(write_blocks, u64 seed, const u8* genome, i64* blocks, u8* mutant) {
  FOR_EACH(i) {
    Block& block = ((Block*)blocks)[i];
    mutate(block, genome, mutant + block.target, Random(seed, i));
  }
}

struct Alignment {  // ALIGNMENT of nucmer_answers.py
  i64 query_start, query_end, strand, reference_start, reference_end, cigar, first_probe, end_probe, identical;
};

// Goes through the fields of a line, and stays at its end.
struct Fields {
  const u8* at;

  void skip() {
    while (*at != '\t' && *at != '\n') at++;
    at += *at == '\t';
  }

  i64 number() {
    i64 value = 0;
    for (const u8* digit = at; *digit >= '0' && *digit <= '9'; digit++) value = 10 * value + *digit - '0';
    skip();
    return value;
  }

  // A tab follows each of the `names`, and a zero the last. Returns the start of the one in this field, or -1.
  i64 record(const u8* names, const i64* starts) {
    const u8* name = at;
    skip();
    for (Fields known{names}; *known.at; known.skip(), starts++)
      if (!__builtin_strncmp((const char*)known.at, (const char*)name, at - name)) return *starts;
    return -1;
  }
};

// A line with an unknown name or without a CIGAR is given the empty one at its end, and so is found to be broken.
KERNEL(parse_paf, const u8* paf, const i64* line_starts, const u8* query_names, const i64* query_starts,
       const u8* reference_names, const i64* reference_starts, i64* alignments) {
  FOR_EACH(i) {
    Alignment& alignment = ((Alignment*)alignments)[i];
    Fields fields{paf + line_starts[i]};
    const i64 query = fields.record(query_names, query_starts);
    fields.skip();
    alignment.query_start = query + fields.number();
    alignment.query_end = query + fields.number();
    alignment.strand = *fields.at == '+' ? 1 : -1;
    fields.skip();
    const i64 reference = fields.record(reference_names, reference_starts);
    fields.skip();
    alignment.reference_start = reference + fields.number();
    alignment.reference_end = reference + fields.number();
    const bool is_known = query >= 0 && reference >= 0;
    while (*fields.at != '\n' && (!is_known || __builtin_strncmp((const char*)fields.at, "cg:Z:", 5))) fields.skip();
    alignment.cigar = fields.at - paf + (*fields.at == '\n' ? 0 : 5);
  }
}

// Marks the probes whose two letters an alignment pairs, and counts its identical bases: -1 if the CIGAR, which runs
// along the reference, does not span it. The probes ascend in the query.
KERNEL(replay, const u8* genome, const u8* mutant, const u8* cigars, i64* alignments, const i64* query_probes,
       const i64* reference_probes, u8* paired) {
  FOR_EACH(i) {
    Alignment& alignment = ((Alignment*)alignments)[i];
    const i64 step = alignment.strand;
    i64 reference = alignment.reference_start, query = step > 0 ? alignment.query_start : alignment.query_end - 1;
    i64 probe = step > 0 ? alignment.first_probe : alignment.end_probe - 1;
    i64 probes_left = alignment.end_probe - alignment.first_probe;
    i64 query_left = alignment.query_end - alignment.query_start, length = 0, identical = 0;
    for (const u8* at = cigars + alignment.cigar; *at > ' '; at++) {
      if (*at <= '9') {
        length = 10 * length + *at - '0';
        continue;
      }
      const i64 on_query = *at == 'D' ? 0 : length, on_reference = *at == 'I' ? 0 : length;
      query_left -= on_query, length = 0;
      if (query_left < 0 || reference + on_reference > alignment.reference_end) break;
      for (i64 k = 0; k < minimum(on_query, on_reference); k++) {
        const u8 letter = mutant[query + step * k];
        identical += letter != 'N' && genome[reference + k] == (step > 0 ? letter : complement(letter));
      }
      for (; probes_left && (query_probes[probe] - query) * step < on_query; probe += step, probes_left--)
        if (on_reference && reference_probes[probe] == reference + (query_probes[probe] - query) * step)
          paired[probe] = 1;
      reference += on_reference, query += step * on_query;
    }
    alignment.identical = query_left == 0 && reference == alignment.reference_end ? identical : -1;
  }
}
