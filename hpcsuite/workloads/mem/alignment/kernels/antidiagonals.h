// Alignment with affine gaps (Gotoh, 1982) from a corner of a box, one antidiagonal at a time, in a band that drops
// the cells far below the best (the X-drop of Zhang, Schwartz, Wagner and Miller, 2000).
// The cell (row, column) has taken that many letters of the reference and of the query.
#include "paged_text.h"
#include "warp.h"

constexpr i32 UNREACHABLE = -(1 << 29);
constexpr int COLUMN_BITS = 14, LOWEST_RELATIVE_SCORE = -60000;  // a key holds a score and a column
static_assert(REACH + CELLS < 1 << COLUMN_BITS, "a column must fit its bits");

// A cell's trace holds three states, two bits each: its best, and its best for a following insertion and deletion.
enum State : i32 { INSERTING = 0, DELETING = 1, PAIRING = 3 };
constexpr int BEFORE_INSERTION = 2, BEFORE_DELETION = 4;

// A tagged score has its state in the low bits, so one maximum gives both. Ties go to a pair and then to a deletion,
// which moves each gap to the left.
constexpr i32 TAGS = 4;
constexpr i32 OPENING = TAGS * GAP_OPEN, EXTENDING = TAGS * GAP_EXTEND;
template <class Scores> INLINE Scores tagged(Scores scores, State state) { return (scores & -TAGS) | (i32)state; }

struct Cell { i32 row, column; };

// The last three antidiagonals take turns in some words. Each has three arrays, of its cells' tagged scores before a
// pair, an insertion and a deletion. Those begin at the band's first column, and have an unreachable cell on each side.
struct Band {
  i32* words;
  int stride;

  static constexpr int ARRAYS = 9;
  INLINE int capacity() const { return (stride - 2) / CELLS * CELLS; }
  INLINE int start_of(int turn) const { return 3 * turn * stride + 1; }
  INLINE int start_after(int start) const { return start == start_of(2) ? start_of(0) : start + 3 * stride; }
  INLINE Band at(int place) const { return {words + place, stride}; }
  INLINE i32* scores(int place) const { return words + place; }
  INLINE i32* insertions(int place) const { return words + place + stride; }
  INLINE i32* deletions(int place) const { return words + place + 2 * stride; }
};

// Nearly all bands of the default break length fit a warp's fast memory.
constexpr int NARROW_STRIDE = 128 + 2, NARROW_WORDS = Band::ARRAYS * NARROW_STRIDE + CELLS;

// Where column 0 of an antidiagonal and of the two before it would lie in the band's words.
struct Origins { int current, previous, earlier; };

enum Outcome { FILLED, GIVEN_UP, TOO_WIDE };

// One warp's matrix. `words` has WORKSPACE_ARRAYS arrays of `stride`, which is WORKSPACE_MARGIN more than the rows and
// columns that it can hold. The first of those hold a band that is not narrow.
struct Matrix {
  PagedText text;
  i32 *narrow_words, *words;
  i32 stride;
  u8* trace;
  i32 trace_size;
  i32 break_length;

  i64 reference, query;
  i32 step, rows, columns;
  bool seeks_border;
  Cell best, border, seen;
  bool is_at_corner;

  static_assert(WORKSPACE_ARRAYS == Band::ARRAYS + 6, "the arrays must fit the workspace");
  INLINE i32* array(int number) const { return words + (Band::ARRAYS + number) * stride + 1; }
  INLINE i32* query_letters() const { return array(0); }
  INLINE i32* reference_letters() const { return array(1) + capacity(); }  // by minus the row
  INLINE i32* first_columns() const { return array(2); }                   // by antidiagonal, so two arrays long
  INLINE i32* trace_starts() const { return array(4); }                    // likewise
  INLINE int capacity() const { return stride - WORKSPACE_MARGIN; }

  INLINE bool has(int row, int column) const {
    if (row < 0 || column < 0) return false;
    const int antidiagonal = row + column, offset = column - first_columns()[antidiagonal];
    return offset >= 0 && offset < trace_starts()[antidiagonal + 1] - trace_starts()[antidiagonal];
  }

  INLINE int trace_at(int row, int column) const {
    return trace[trace_starts()[row + column] + column - first_columns()[row + column]];
  }

  // Letters that are no bases match nothing, not even each other.
  INLINE void load_letters(int first, int count) const {
    for (int taken = first + thread_in_warp(); taken < minimum(first + count, capacity() + 1); taken += THREADS) {
      const u8 above = taken > 0 && taken <= rows ? text.at(reference + step * (taken - 1)) : 0;
      const u8 beside = taken > 0 && taken <= columns ? text.at(query + step * (taken - 1)) : 0;
      reference_letters()[-taken] = is_base(above) ? above : -1;
      query_letters()[taken] = beside;
    }
    wait_for_warp();
  }

  // Ends an antidiagonal with an unreachable cell, which is as far as the next two read.
  INLINE void close(Band band, int end, int antidiagonal, int low, int trace_end) const {
    if (thread_in_warp() == 0) {
      *band.scores(end) = *band.deletions(end) = UNREACHABLE;
      first_columns()[antidiagonal] = low;
      trace_starts()[antidiagonal + 1] = trace_end;
    }
    wait_for_warp();
  }

  // Antidiagonal 0 has the first turn, and so the empty one before it has the last.
  INLINE void begin(Band band) {
    const int start = band.start_of(0);
    wait_for_warp();
    if (thread_in_warp() == 0) {
      for (int turn = 0; turn < 3; turn++)
        band.scores(band.start_of(turn))[-1] = band.insertions(band.start_of(turn))[-1] = UNREACHABLE;
      *band.scores(band.start_of(2)) = UNREACHABLE;
      *band.scores(start) = tagged(0, PAIRING);
      *band.insertions(start) = tagged(OPENING, INSERTING);
      *band.deletions(start) = tagged(OPENING, DELETING);
      trace_starts()[0] = 0;
      trace[0] = PAIRING | PAIRING << BEFORE_INSERTION | PAIRING << BEFORE_DELETION;
    }
    close(band, start + 1, 0, 0, 1);
    best = border = seen = {0, 0};
  }

  // Returns the key of the best cell, whose score counts from the tagged `base`. Of equal cells it is the last.
  INLINE i32 fill_antidiagonal(Band band, Origins origins, int antidiagonal, int low, int high, int trace_start,
                               i32 base) const {
    Cells key = splat<Cells>(LOWEST_RELATIVE_SCORE * (1 << COLUMN_BITS));
    // The inner loop is unrolled so that its addresses differ by constants.
    UNROLL_ON_GPU(1) for (int first = low + thread_in_warp(); first <= high; first += STEPS * CELLS) {
      const i32 *above = reference_letters() + (first - antidiagonal), *beside = query_letters() + first;
      const Band earlier = band.at(origins.earlier + first), previous = band.at(origins.previous + first);
      const Band current = band.at(origins.current + first);
      u8* traces = trace + (trace_start + first - low);
      UNROLL for (int k = 0; k < STEPS * CELLS; k += CELLS) {
        if (k > high - first) break;
        const Cells column = first + k + lane_numbers();
        const auto is_inside = column <= high;
        const auto is_same = load_cells(above + k) == load_cells(beside + k);
        const Cells inserting = load_cells(previous.insertions(k - 1), is_inside, UNREACHABLE);
        const Cells deleting = load_cells(previous.deletions(k), is_inside, UNREACHABLE);
        const Cells pairing = load_cells(earlier.scores(k - 1), is_inside, UNREACHABLE) +
                              (is_same ? splat<Cells>(TAGS * MATCH_SCORE) : splat<Cells>(TAGS * MISMATCH_SCORE));
        const Cells here = max_lanes(max_lanes(inserting, deleting), pairing);
        const Cells insertion = max_lanes(inserting + EXTENDING, here + OPENING);
        const Cells deletion = max_lanes(deleting + EXTENDING, here + OPENING);
        const Cells score = tagged(here, PAIRING);
        store_cells(current.scores(k), score);
        store_cells(current.insertions(k), tagged(insertion, INSERTING));
        store_cells(current.deletions(k), tagged(deletion, DELETING));
        store_low_bytes(traces + k,
                        (here & 3) | (insertion & 3) << BEFORE_INSERTION | (deletion & 3) << BEFORE_DELETION);
        const Cells relative = max_lanes(score - base, splat<Cells>(TAGS * LOWEST_RELATIVE_SCORE));
        key = max_lanes(key, relative * ((1 << COLUMN_BITS) / TAGS) + column);
      }
    }
    return largest_cell(key);
  }

  INLINE Outcome fill_band(Band band, bool is_forced, int max_letters) {
    constexpr int LETTERS_AT_ONCE = 32;
    const int drop = TAGS * MATCH_SCORE * break_length, most_letters = minimum(capacity(), max_letters);
    int low = 0, high = 1, trace_end = 1, loaded = 0, antidiagonal = 1, start = band.start_of(0);
    i32 best_score = UNREACHABLE, border_score = UNREACHABLE, score = tagged(0, PAIRING);
    Origins origins{start, band.start_of(2)};
    begin(band);
    for (; low <= high && antidiagonal - best.row - best.column <= break_length; antidiagonal++) {
      seen = {maximum(seen.row, antidiagonal - low), maximum(seen.column, high)};
      const int furthest = maximum(seen.row, seen.column);
      if (furthest >= loaded) {
        if (furthest > most_letters) return GIVEN_UP;
        load_letters(loaded, LETTERS_AT_ONCE);
        loaded = minimum(loaded + LETTERS_AT_ONCE, most_letters + 1);
      }
      if (trace_end + high - low + CELLS > trace_size) return GIVEN_UP;
      if (high - low >= band.capacity()) return TOO_WIDE;
      start = band.start_after(start);
      origins = {start - low, origins.current, origins.previous};
      const i32 key = fill_antidiagonal(band, origins, antidiagonal, low, high, trace_end, score);
      trace_end += high - low + 1;
      close(band, origins.current + high + 1, antidiagonal, low, trace_end);
      score += TAGS * (key >> COLUMN_BITS);
      if (is_forced || score >= best_score) {
        const int column = key & ((1 << COLUMN_BITS) - 1);
        best_score = score;
        best = {antidiagonal - column, column};
      }
      const auto score_at = [&](int column) { return *band.scores(origins.current + column); };
      if (seeks_border) {
        const int edge = rows <= columns ? antidiagonal - rows : columns;  // where the shorter side ends
        const bool is_tried = rows <= columns || antidiagonal <= rows;     // nucmer looks no further
        if (is_tried && edge >= low && edge <= high && score_at(edge) >= border_score) {
          border_score = score_at(edge);
          border = {antidiagonal - edge, edge};
        }
      }
      const i32 lowest = best_score - drop;
      if (score < lowest) {
        low = columns + 1;
      } else {  // the best cell stays, and ends both loops
        while (score_at(low) < lowest) low++;
        while (score_at(high) < lowest) high--;
      }
      low = maximum(low, antidiagonal + 1 - rows);
      high = minimum(high + 1, columns);
    }
    is_at_corner = antidiagonal > rows + columns;
    return FILLED;
  }

  // Stops `break_length` antidiagonals after the best cell. If `is_forced`, each antidiagonal has its own best, so that
  // the band goes on to the far corner. It gives up where the workspace ends, or beyond `max_letters`.
  INLINE bool fill(bool is_forced, int max_letters) {
    Outcome outcome = fill_band({narrow_words, NARROW_STRIDE}, is_forced, max_letters);
    if (outcome == TOO_WIDE) outcome = fill_band({words, stride}, is_forced, max_letters);
    return outcome == FILLED;
  }

  INLINE bool can_end_in_pair(Cell cell) const { return has(cell.row - 1, cell.column - 1); }

  INLINE bool is_best_as_identical_pair(int row, int column) const {
    if (row <= 0 || column <= 0 || !has(row, column)) return false;
    return (trace_at(row, column) & 3) == PAIRING && reference_letters()[-row] == query_letters()[column];
  }

  // Writes the operations before the pair at `end`, the last one first, and returns their number. The matrix must have
  // run forwards. The threads go back together, and each looks at one cell of a run of identical letters.
  INLINE u32* reversed_operations() const { return (u32*)words; }
  INLINE int trace_back(Cell end) const {
    int count = 0, shift = 0;
    u32 operation = 0;
    const auto add = [&](u32 code, int length) {
      if ((operation & 15) != code) {
        operation = code;
        count++;
      }
      operation += operation_of(length, 0);
      if (thread_in_warp() == 0) reversed_operations()[count - 1] = operation;
    };
    wait_for_warp();
    for (int row = end.row - 1, column = end.column - 1; row > 0 || column > 0;) {
      const int back = thread_in_warp();
      const int run = leading_votes(shift == 0 && is_best_as_identical_pair(row - back, column - back));
      if (run > 0) {
        row -= run;
        column -= run;
        add(IDENTICAL, run);
        continue;
      }
      const int state = trace_at(row, column) >> shift & 3;
      row -= state != INSERTING;
      column -= state != DELETING;
      shift = state == PAIRING ? 0 : state == INSERTING ? BEFORE_INSERTION : BEFORE_DELETION;
      if (state == PAIRING) add(text.code_of_pair(reference + row, query + column), 1);
      else add(state == INSERTING ? INSERTION : DELETION, 1);
    }
    wait_for_warp();
    return count;
  }
};
