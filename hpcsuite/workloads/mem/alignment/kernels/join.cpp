// Walks the clusters of each pair of sequences along the reference, and joins them into alignments as nucmer does.
// The walk computes no extension. It looks each one up, and if it is not known yet, asks for it and guesses.
#include "layout.h"

// The pieces of one query on one record of the reference, and the first and last positions of those two.
struct Pair { i64 first_piece, piece_count, reference, last_reference, query, last_query; };
struct Alignment { i64 strand, record, reference, query, last_reference, last_query, last_code; };
struct Point { i64 reference, query; };
struct Cluster { Point start, end; i64 strand, first_member, end_member; bool is_done; };
struct Place { i64 cluster, member, anchor; };  // an anchor within the piece `members[member]`
struct Settings { i64 break_length; bool extends, optimizes, simplifies; };

// The search for a target stops after this many candidates, which keeps the walk linear among many clusters.
constexpr i64 MIN_CANDIDATES = 512, CANDIDATES_PER_PAIR = 1 << 25;

// The first index from `low` to `high` that is not `is_before`.
template <class IsBefore> INLINE i64 partition_point(i64 low, i64 high, IsBefore is_before) {
  while (low < high) {
    const i64 middle = (low + high) / 2;
    if (is_before(middle)) low = middle + 1;
    else high = middle;
  }
  return low;
}

INLINE bool precedes(Point a, Point b) {
  return a.reference != b.reference ? a.reference < b.reference : a.query < b.query;
}

INLINE bool is_within(Point a, Point limit) { return a.reference <= limit.reference && a.query <= limit.query; }
template <class Row> INLINE Point start_of(const Row& row) { return {row.reference, row.query}; }
template <class Row> INLINE Point end_of(const Row& row) { return {row.last_reference, row.last_query}; }

// Extensions are looked up by their starts, of which few share a key.
INLINE u64 key_of(Point start) {
  return (u64)start.reference << QUERY_KEY_BITS | (start.query & ((1 << QUERY_KEY_BITS) - 1));
}

struct Known {
  const Extension* rows;
  const u64* keys;   // sorted
  const i64* order;  // the row of each key
  i64 count;
  i64 place = 0;  // of the last look-up

  // The first place of a key, or of a later one. The walk asks nearly in order, so this gallops from the last place.
  i64 find(u64 key) {
    i64 low = place, high = place;
    for (i64 step = 1; low > 0 && keys[low - 1] >= key; step *= 2) {
      high = low - 1;
      low = maximum(0ll, high - step);
    }
    for (i64 step = 1; high < count && keys[high] < key; step *= 2) {
      low = high + 1;
      high = minimum(count, low + step);
    }
    return place = partition_point(low, high, [&](i64 k) { return keys[k] < key; });
  }
};

// The count goes on past the capacity, and the caller then tries again with more.
template <class Row> struct Output {
  Row* rows;
  i64 capacity, count;
  void add(Row row) {
    if (count++ < capacity) rows[count - 1] = row;
  }
};

// A result holds for another box as long as it touched no side in which the two differ.
INLINE bool answers(const Extension& known, const Extension& wanted) {
  const bool is_inside_rows = known.seen_row < minimum(known.rows, wanted.rows);
  const bool is_inside_columns = known.seen_column < minimum(known.columns, wanted.columns);
  if (!(is_inside_rows || known.rows == wanted.rows) || !(is_inside_columns || known.columns == wanted.columns))
    return false;
  i32 differences = (known.mode ^ wanted.mode) & ~PROBE;
  if (is_inside_rows || is_inside_columns) differences &= ~UNAIMED;
  if (is_inside_rows && is_inside_columns) differences &= ~TO_BORDER;
  return differences == 0;
}

// Points in columns, which a vector can scan. The two strands lie so far apart that neither has a target on the other.
struct PointColumns {
  i64 *references, *queries;

  static Point on_strand(Point point, i64 strand) { return {point.reference, point.query + (strand % 2 << 52)}; }
  Point operator[](i64 k) const { return {references[k], queries[k]}; }

  void set(i64 k, Point point, i64 strand) {
    references[k] = point.reference;
    queries[k] = on_strand(point, strand).query;
  }
};

struct Leap {
  i64 shorter, longer;

  Leap(Point from, Point to)
      : shorter(minimum(to.reference - from.reference, to.query - from.query)),
        longer(maximum(to.reference - from.reference, to.query - from.query)) {}
  i64 cost() const { return 2 * longer - shorter; }
};

// Weighs the targets of an extension. The first that is close ends the search, and otherwise the nearest wins.
struct TargetChoice {
  i64 break_length, cost;
  bool is_final = false;

  bool is_close(Leap leap) const {
    return (leap.longer < break_length) | (leap.shorter * MATCH_SCORE + (leap.longer - leap.shorter) * GAP_EXTEND >= 0);
  }

  bool prefers(Leap leap) const { return (leap.shorter >= 0) & (is_close(leap) | (leap.cost() < cost)); }

  bool takes(Leap leap) {
    if (!prefers(leap)) return false;
    is_final = is_close(leap);
    cost = leap.cost();
    return true;
  }
};

// A bit for each of up to SCANNED candidates that passes. Nearly all fail, so they are tested in vectors.
constexpr i64 SCANNED = 64;
template <class Passes> INLINE u64 passing(i64 first, i64 end, Passes passes) {
  u64 bits = 0;
  for (i64 k = 0; k < end - first; k++) bits |= (u64)passes(first + k) << k;
  return bits;
}

struct Walk {
  Settings settings;
  Pair pair;
  const Piece* pieces;  // by their starts
  const AnchorOffset* offsets;
  Known known;
  i64 size;
  i64* targets;  // of the clusters' ends; they depend on no extension, and so are kept from walk to walk
  Output<Alignment> alignments;
  Output<Segment> segments;
  Output<Extension> requests;
  i64 *successors, *members, *open;  // `open` lists the alignments that may still shadow a cluster
  Cluster* clusters;
  bool* is_successor;
  PointColumns cluster_starts, cluster_ends, alignment_ends;

  i64 cluster_count, open_count, current, max_candidates;

  i64 mirrored(i64 position) const { return 2 * size - 1 - position; }

  Point first_of_pair(i64 strand) const {
    return {pair.reference, strand % 2 ? mirrored(pair.last_query) : pair.query};
  }

  Point last_of_pair(i64 strand) const {
    return {pair.last_reference, strand % 2 ? mirrored(pair.query) : pair.last_query};
  }

  Point anchor_start(const Piece& piece, i64 anchor) const {
    const AnchorOffset& offset = offsets[piece.first_anchor + anchor];
    return {piece.reference + offset.reference, piece.query + offset.query};
  }

  // A cluster is a list of pieces, each of which starts where the one before has its next anchor.
  void link_pieces() {
    for (i64 i = 0; i < pair.piece_count; i++) is_successor[i] = false;
    for (i64 i = 0; i < pair.piece_count; i++) {
      successors[i] = -1;
      if (pieces[i].next_reference < 0) continue;
      const Point next{pieces[i].next_reference, pieces[i].next_query};
      const auto is_before = [&](i64 k) { return precedes(start_of(pieces[k]), next); };
      const i64 found = partition_point(i + 1, pair.piece_count, is_before);
      if (found == pair.piece_count || precedes(next, start_of(pieces[found])) || is_successor[found]) continue;
      successors[i] = found;
      is_successor[found] = true;
    }
    cluster_count = 0;
    for (i64 i = 0, end = 0; i < pair.piece_count; i++) {
      if (is_successor[i]) continue;
      const i64 first = end;
      for (i64 piece = i; piece >= 0; piece = successors[piece]) members[end++] = piece;
      const Cluster cluster{start_of(pieces[i]), end_of(pieces[members[end - 1]]), pieces[i].strand, first, end};
      cluster_starts.set(cluster_count, cluster.start, cluster.strand);
      cluster_ends.set(cluster_count, cluster.end, cluster.strand);
      clusters[cluster_count++] = cluster;
    }
  }

  // A guess only decides what is asked for next. In a tandem repeat, one long extension shadows thousands of clusters
  // whose own would be as long. So an extension is probed first, and one that proves long is taken to fill its box.
  Extension guessed(Extension extension, bool is_long) const {
    const bool is_near = extension.rows + extension.columns <= settings.break_length;
    const int shorter = minimum(extension.rows, extension.columns);
    const bool is_in_line = maximum(extension.rows, extension.columns) - shorter <= settings.break_length / 4;
    const bool reaches = !(extension.mode & UNAIMED) && (is_near || is_in_line);
    extension.status = reaches ? REACHED : STOPPED;
    extension.end_row = reaches ? extension.rows : is_long ? shorter : 1;
    extension.end_column = reaches ? extension.columns : is_long ? shorter : 1;
    return extension;
  }

  Extension look_up(Point from, Point to, i32 mode) {
    const Point near = mode & BACKWARD ? to : from, far = mode & BACKWARD ? from : to;
    Extension wanted = extension_towards(from.reference, from.query, far.reference - near.reference + 1,
                                         far.query - near.query + 1, mode);
    bool is_long = false;
    const u64 key = key_of(from);
    for (i64 i = known.find(key); i < known.count && known.keys[i] == key; i++) {
      const Extension& row = known.rows[known.order[i]];
      if (row.reference != from.reference || row.query != from.query) continue;
      if (row.status == LONG) is_long |= (row.mode & BACKWARD) == (mode & BACKWARD);
      else if (answers(row, wanted)) return row;
    }
    if (!is_long && minimum(wanted.rows, wanted.columns) > 2 * PROBE_LENGTH) wanted.mode |= PROBE;
    requests.add(wanted);
    return guessed(wanted, is_long);
  }

  void add_operations(i64 start, i64 count) {
    if (count > 0) segments.add({current, start, count});
  }

  // Whether an alignment up to the current one spans the cluster in both sequences. No later cluster starts before
  // this one, so an alignment that ends there is closed.
  bool is_shadowed(const Cluster& cluster) {
    const Point start = cluster.start, end = cluster.end;
    for (i64 k = open_count - 1; k >= 0; k--) {
      const Alignment& alignment = alignments.rows[open[k]];
      const bool spans = is_within(start_of(alignment), start) && is_within(end, end_of(alignment));
      if (spans && open[k] <= current && alignment.strand == cluster.strand) {
        const i64 shadowing = open[k];  // it is likely to shadow the next cluster too, so it is tried first
        open[k] = open[open_count - 1];
        open[open_count - 1] = shadowing;
        return true;
      }
      if (alignment.last_reference < start.reference) open[k] = open[--open_count];
    }
    return false;
  }

  void keep_open(i64 alignment) {
    for (i64 k = open_count - 1; k >= 0; k--)
      if (open[k] == alignment) return;
    open[open_count++] = alignment;
  }

  // Extends backwards from an anchor. If that reaches an earlier alignment, the anchor goes on with it.
  void start_alignment(const Piece& piece, bool extends) {
    const Point start = start_of(piece);
    Point goal = first_of_pair(piece.strand);
    i64 target = -1;
    Extension extension{};
    extension.end_row = extension.end_column = 1;
    if (extends) {
      const i64 to_border = minimum(start.reference - goal.reference, start.query - goal.query) + 1;
      TargetChoice choice{settings.break_length, to_border};
      const i64 oldest = maximum(0ll, alignments.count - max_candidates);
      const Point to = PointColumns::on_strand(start, piece.strand);
      for (i64 end = alignments.count; end > oldest && !choice.is_final; end -= SCANNED) {
        const i64 first = maximum(oldest, end - SCANNED);
        u64 bits = passing(first, end, [&](i64 k) { return choice.prefers({alignment_ends[k], to}); });
        while (bits && !choice.is_final) {
          const int bit = 63 - __builtin_clzll(bits);
          bits ^= 1ull << bit;
          if (choice.takes({alignment_ends[first + bit], to})) target = first + bit;
        }
      }
      if (target >= 0) goal = end_of(alignments.rows[target]);
      extension = look_up(start, goal, BACKWARD | (target < 0 ? UNAIMED : 0) | (settings.optimizes ? 0 : TO_BORDER));
    }
    if (extension.status == REACHED) {
      current = target;
      keep_open(current);
    } else {
      current = open[open_count++] = alignments.count;
      alignments.add({piece.strand, piece.record, start.reference - extension.end_row + 1,
                      start.query - extension.end_column + 1});
    }
    add_operations(extension.operation_start, extension.operation_count);
  }

  void end_at(Point end, i64 code) {
    Alignment& alignment = alignments.rows[current];
    alignment.last_reference = end.reference;
    alignment.last_query = end.query;
    alignment.last_code = code;
    alignment_ends.set(current, end, alignment.strand);
  }

  bool extend_forwards(Point from, Point to, i32 mode) {
    const Extension extension = look_up(from, to, mode);
    add_operations(extension.operation_start, extension.operation_count);
    end_at({from.reference + extension.end_row - 1, from.query + extension.end_column - 1}, extension.last_code);
    return extension.status == REACHED;
  }

  // The cluster's first anchor that does not start before `from` in either sequence. Its member is -1 if none is.
  Place first_anchor_after(i64 number, Point from) const {
    const Cluster& cluster = clusters[number];
    const i64 member = partition_point(cluster.first_member, cluster.end_member, [&](i64 k) {
      return !is_within(from, anchor_start(pieces[members[k]], pieces[members[k]].anchor_count - 1));
    });
    if (member == cluster.end_member) return {number, -1, 0};
    const Piece& piece = pieces[members[member]];
    const auto is_before = [&](i64 anchor) { return !is_within(from, anchor_start(piece, anchor)); };
    return {number, member, partition_point(0, piece.anchor_count, is_before)};
  }

  // Where an extension from this point would enter a cluster. Most often the anchors need not be read for that.
  Point entry_of(i64 number, Point from, Place& place) const {
    place = {number, clusters[number].first_member, 0};
    if (is_within(from, clusters[number].start)) return clusters[number].start;
    place = first_anchor_after(number, from);
    return place.member < 0 ? from : anchor_start(pieces[members[place.member]], place.anchor);
  }

  // The later cluster towards which this one's end is extended, or -1.
  i64 target_of(i64 number) const {
    const i64 strand = clusters[number].strand;
    const Point from = clusters[number].end, origin = cluster_ends[number];
    TargetChoice choice{settings.break_length, Leap{from, last_of_pair(strand)}.shorter};
    const auto may_win = [&](i64 k) {
      const Leap leap{origin, cluster_starts[k]};
      return choice.prefers(leap) | ((leap.shorter < 0) & (Leap{origin, cluster_ends[k]}.shorter >= 0));
    };
    const auto overlaps = [&](i64 k) { return cluster_starts.references[k] <= from.reference; };
    const i64 end = minimum(cluster_count, partition_point(number + 1, cluster_count, overlaps) + max_candidates);
    i64 target = -1;
    for (i64 first = number + 1; first < end && !choice.is_final; first += SCANNED) {
      u64 bits = passing(first, minimum(end, first + SCANNED), may_win);
      for (; bits && !choice.is_final; bits &= bits - 1) {
        const i64 k = first + __builtin_ctzll(bits);
        if (clusters[k].strand != strand) continue;
        Place place;
        const Point entry = entry_of(k, from, place);
        if (place.member >= 0 && choice.takes({from, entry})) target = k;
      }
    }
    return target;
  }

  // Extends a cluster's end. Returns the anchor of a later cluster that it reaches, or a member of -1.
  Place extend_cluster(i64 number) {
    if (targets[number] == UNKNOWN_TARGET) targets[number] = target_of(number);
    const Point from = clusters[number].end;
    Place target{-1, -1, 0};
    if (targets[number] >= 0) {
      const Point entry = entry_of(targets[number], from, target);
      return extend_forwards(from, entry, 0) ? target : Place{-1, -1, 0};
    }
    extend_forwards(from, last_of_pair(clusters[number].strand), UNAIMED | (settings.optimizes ? 0 : TO_BORDER));
    return target;
  }

  // Takes a cluster from an anchor to its end. Returns false if the alignments are full.
  bool follow_cluster(Place place, bool is_reached) {
    Cluster& cluster = clusters[place.cluster];
    cluster.is_done = true;
    for (i64 member = place.member; member < cluster.end_member; member++) {
      const Piece& piece = pieces[members[member]];
      if (alignments.count == alignments.capacity) return false;
      if (!is_reached) start_alignment(piece, settings.extends || member > cluster.first_member);
      const bool is_entered_within = member == place.member && place.anchor > 0;
      const i64 skipped = is_entered_within ? offsets[piece.first_anchor + place.anchor].operation : 0;
      add_operations(piece.operation_start + skipped, piece.operation_count - skipped);
      end_at(end_of(piece), IDENTICAL);
      if (member + 1 < cluster.end_member)
        is_reached = extend_forwards(end_of(piece), {piece.next_reference, piece.next_query}, 0);
    }
    return true;
  }

  bool join() {
    link_pieces();
    max_candidates = maximum(MIN_CANDIDATES, CANDIDATES_PER_PAIR / cluster_count);
    for (i64 number = 0; number < cluster_count; number++) {
      const Cluster& cluster = clusters[number];
      if (cluster.is_done) continue;
      if (settings.extends && settings.simplifies && is_shadowed(cluster)) continue;
      bool is_reached = false;
      for (Place place{number, cluster.first_member, 0}; place.member >= 0; is_reached = true) {
        if (!follow_cluster(place, is_reached)) return false;
        if (!settings.extends) break;
        place = extend_cluster(place.cluster);
      }
    }
    for (i64 k = 0; k < alignments.count; k++) segments.add({k, -alignments.rows[k].last_code, 1});
    return true;
  }
};

// A pair has the rows from its entry in `starts` to the next in each output, and numbers its alignments from 0.
// `counts` tells how many rows it needed of each.
KERNEL(join_clusters, const i64* pairs, const i64* pieces, const u32* offsets, const i64* known, const u64* known_keys,
       const i64* known_order, i64 known_count, i64 size, i64 break_length, i32 extends, i32 optimizes, i32 simplifies,
       const i64* starts, i64* targets, i64* alignments, i64* segments, i64* requests, i64* counts) {
  FOR_EACH(i) {
    const Pair pair = ((const Pair*)pairs)[i];
    const i64 first = starts[i], capacity = starts[i + 1] - first;
    Scratch<i64> successors(pair.piece_count), members(pair.piece_count), open(capacity);
    Scratch<Cluster> clusters(pair.piece_count);
    Scratch<bool> is_successor(pair.piece_count);
    Scratch<i64> cluster_starts(2 * pair.piece_count), cluster_ends(2 * pair.piece_count), alignment_ends(2 * capacity);
    Walk walk{{break_length, extends != 0, optimizes != 0, simplifies != 0},
              pair, (const Piece*)pieces + pair.first_piece, (const AnchorOffset*)offsets,
              {(const Extension*)known, known_keys, known_order, known_count}, size, targets + pair.first_piece,
              {(Alignment*)alignments + first, capacity}, {(Segment*)segments + first, capacity},
              {(Extension*)requests + first, capacity},
              successors.values, members.values, open.values, clusters.values, is_successor.values,
              {cluster_starts.values, cluster_starts.values + pair.piece_count},
              {cluster_ends.values, cluster_ends.values + pair.piece_count},
              {alignment_ends.values, alignment_ends.values + capacity}};
    const bool fits = walk.join();
    counts[3 * i] = walk.alignments.count + !fits;
    counts[3 * i + 1] = walk.segments.count;
    counts[3 * i + 2] = walk.requests.count;
  }
}
