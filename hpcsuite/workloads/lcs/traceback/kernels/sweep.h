// Gotoh's recurrences over a table that is never held: a row of a strip at a time, a vector of columns at a time.
#include "buffer.h"
#include "score_lanes.h"

// The scores along row 0 or column 0.
struct Border {
  Score open, extend;
  Score at(i64 index) const { return index ? open + index * extend : 0; }
};

struct Borders {
  Border top, left;
  Score floor = IMPOSSIBLE;
};

// The part of a row that lies in one strip. Neither row 0 nor column 0 is ever shown.
struct RowPart {
  i64 row, first_column, width;
  const Score* best;
  const Score* in_gap;  // the best among the paths that end with a query letter alone
};

class Sweep {
 public:
  explicit Sweep(const Weights& weights) : weights(weights) {
    for (int k = 0; k < WIDTH; k++) extensions[k] = k * weights.gap_extend;
  }

  bool reserve(i64 rows, i64 columns) {
    return (columns <= STRIP || edges.reserve(rows)) && strip.reserve(3 * STRIP) &&
           profiles.reserve(weights.matrix_size * STRIP) && has_profile.reserve(weights.matrix_size);
  }

  // Shows each RowPart to `visit`, strip by strip, for as long as it returns true.
  template <class Visit> void run(Stretch query, Stretch subject, Borders borders, Visit visit) {
    for (i64 done = 0; done < subject.length; done += STRIP) {
      i64 width = least(STRIP, subject.length - done);
      bool is_last = done + width == subject.length;
      begin_strip(subject.part(done, done + width), borders.top, done);
      Score corner = borders.top.at(done);
      for (i64 row = 1; row <= query.length; row++) {
        Score border = borders.left.at(row);
        Edge left = done ? edges[row - 1] : Edge{border, border + weights.gap_extend};
        Score open_gap = advance(query[row - 1], width, corner, left.open_gap, borders.floor);
        if (!is_last) edges[row - 1] = {best()[STRIP - 1], open_gap};
        corner = left.best;
        if (!visit(RowPart{row, done + 1, width, best(), in_gap()})) return;
      }
    }
  }

 private:
  // What a row hands to the next strip: its last score, and the best gap into the next column, less gap_open.
  struct Edge { Score best, open_gap; };

  const Weights weights;
  Scores extensions;
  Buffer<Edge> edges;
  Buffer<Score> strip;
  Buffer<Score> profiles;  // [matrix_size, STRIP]: the scores of a query letter against the strip
  Buffer<bool> has_profile;

  Score* best() const { return strip; }
  Score* in_gap() const { return strip + STRIP; }
  Score* symbols() const { return strip + 2 * STRIP; }  // letters, or their places in the matrix

  static i64 padded(i64 width) { return divide_up(width, WIDTH) * WIDTH; }

  void begin_strip(Stretch letters, Border top, i64 done) {
    for (i64 k = 0; k < padded(letters.length); k++) {
      Letter letter = k < letters.length ? letters[k] : 0;
      symbols()[k] = weights.matrix_size ? weights.place(letter) : letter;
      best()[k] = top.at(done + k + 1);
      in_gap()[k] = IMPOSSIBLE;
    }
    for (i64 place = 0; place < weights.matrix_size; place++) has_profile[place] = false;
  }

  const Score* profile_of(Letter letter, i64 width) {
    i64 place = weights.place(letter);
    Score* profile = profiles + place * STRIP;
    if (!has_profile[place]) {
      const i64* scores = weights.matrix + place * weights.matrix_size;
      for (i64 k = 0; k < padded(width); k++) profile[k] = scores[symbols()[k]];
      has_profile[place] = true;
    }
    return profile;
  }

  Score advance(Letter letter, i64 width, Score corner, Score open_gap, Score floor) {
    if (weights.matrix_size) {
      const Score* profile = profile_of(letter, width);
      return advance_with([=](i64 k) { return load_lanes(profile + k); }, width, corner, open_gap, floor);
    }
    const Score* letters = symbols();
    Scores match = splat<Scores>(weights.match), mismatch = splat<Scores>(weights.mismatch);
    auto compare = [=](i64 k) { return load_lanes(letters + k) == Score(letter) ? match : mismatch; };
    return advance_with(compare, width, corner, open_gap, floor);
  }

  // A gap along the row never gains from starting at the end of another, so one running maximum finds them all.
  template <class Substitutions>
  INLINE Score advance_with(Substitutions substitutions, i64 width, Score corner, Score open_gap, Score floor) {
    Score *bests = best(), *in_gaps = in_gap();
    const Score open = weights.gap_open, extend = weights.gap_extend;
    const Scores ramp = extensions, opened_ramp = ramp + open, floors = splat<Scores>(floor);
    Scores previous_above = splat<Scores>(corner), carried = splat<Scores>(open_gap);
    for (i64 k = 0; k < width; k += WIDTH) {
      Scores above = load_lanes(bests + k);
      Scores down = most_lanes(load_lanes(in_gaps + k), above + open) + extend;
      Scores diagonal = shuffled<PreviousLane>(previous_above, above) + substitutions(k);
      Scores entering = most_lanes(most_lanes(diagonal, floors), down);
      Scores gap_starts = running_maximum(entering - ramp);
      store_lanes(in_gaps + k, down);
      store_lanes(bests + k, most_lanes(entering, most_lanes(gap_starts, carried) + opened_ramp));
      carried = most_lanes(carried, shuffled<LastLane>(gap_starts, gap_starts)) + WIDTH * extend;
      previous_above = above;
    }
    return carried[0];
  }
};
