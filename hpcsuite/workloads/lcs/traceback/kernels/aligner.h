// One best alignment in linear memory: find its ends, then halve it as Myers and Miller (1988) do.
#include "best_end.h"
#include "score_table.h"

class Aligner {
 public:
  Aligner(const Weights& weights, Path& path) : weights(weights), path(path), sweep(weights), table(weights) {}

  // False if there is no memory.
  bool align(Stretch query, Stretch subject) {
    if (!sweep.reserve(query.length, subject.length)) return false;
    if (weights.mode == GLOBAL) return align_whole(query, subject);
    if (subject.length == 0 && weights.mode == INFIX) return align_whole(query, subject);
    if (query.length == 0 || subject.length == 0) return path.clear(0);
    if (ScoreTable::holds(query.length, subject.length)) return align_in_table(query, subject);

    BestEnd end = end_before_sweep(query, subject);
    sweep.run(query, subject, free_borders(), [&](const RowPart& part) { return end.offer(part), true; });
    query = query.before(end.cell.row), subject = subject.before(end.cell.column);
    Cell start = start_of(query, subject, end.score);
    if (!align_whole(query.from(start.row), subject.from(start.column))) return false;
    path.start = start;
    return true;
  }

 private:
  // Where a best path crosses the middle row, and whether it does so inside a gap.
  struct Crossing {
    i64 column;
    bool in_gap;
  };

  const Weights weights;
  Path& path;
  Sweep sweep;
  ScoreTable table;
  Buffer<Score> middle_best, middle_in_gap;

  Borders anchored_borders(Score left_open) const {
    return {{weights.gap_open, weights.gap_extend}, {left_open, weights.gap_extend}};
  }

  Borders free_borders() const {
    Border left = weights.mode == INFIX ? Border{weights.gap_open, weights.gap_extend} : Border{0, 0};
    return {{0, 0}, left, weights.mode == LOCAL ? 0 : IMPOSSIBLE};
  }

  // A sweep shows no border cells, and two modes may end on one.
  BestEnd end_before_sweep(Stretch query, Stretch subject) const {
    BestEnd end(weights.mode, {query.length, subject.length});
    if (weights.mode == LOCAL) end.offer({0, 0}, 0);
    if (weights.mode == INFIX) end.offer({query.length, 0}, weights.gap(query.length));
    return end;
  }

  // Where an alignment starts that has this score and ends with both stretches.
  Cell start_of(Stretch query, Stretch subject, Score score) {
    BestEnd back = end_before_sweep(query, subject);
    if (weights.mode == SEMIGLOBAL) {
      back.offer({query.length, 0}, weights.gap(query.length));
      back.offer({0, subject.length}, weights.gap(subject.length));
    }
    sweep.run(query.reversed(), subject.reversed(), anchored_borders(weights.gap_open), [&](const RowPart& part) {
      back.offer(part);
      return back.score < score;
    });
    return {query.length - back.cell.row, subject.length - back.cell.column};
  }

  bool align_in_table(Stretch query, Stretch subject) {
    if (!(table.reserve(query.length, subject.length) && path.clear(query.length + subject.length))) return false;
    BestEnd end = end_before_sweep(query, subject);
    table.fill(sweep, query, subject, free_borders(), [&](const RowPart& part) { end.offer(part); });
    path.start = table.trace(end.cell, free_borders().floor, path);
    if (weights.mode == INFIX) path.prepend(QUERY_ALONE, path.start.row), path.start.row = 0;
    return true;
  }

  bool align_whole(Stretch query, Stretch subject) {
    bool has_room = table.reserve(query.length, subject.length) && path.clear(query.length + subject.length) &&
                    middle_best.reserve(subject.length + 1) && middle_in_gap.reserve(subject.length + 1);
    if (has_room) prepend_piece(query, subject, weights.gap_open, weights.gap_open);
    return has_room;
  }

  // Query letters alone at the start of the piece open with `first_open`, and at its end with `last_open`:
  // 0 where they continue a gap that is already paid for.
  void prepend_piece(Stretch query, Stretch subject, Score first_open, Score last_open) {
    if (subject.length == 0) return path.prepend(QUERY_ALONE, query.length);
    if (ScoreTable::holds(query.length, subject.length))
      return prepend_small_piece(query, subject, first_open, last_open);
    i64 middle = query.length / 2;
    auto [column, in_gap] = crossing(query.before(middle), query.from(middle), subject, first_open, last_open);
    Score middle_open = in_gap ? 0 : weights.gap_open;
    prepend_piece(query.from(middle + in_gap), subject.from(column), middle_open, last_open);
    path.prepend(QUERY_ALONE, 2 * in_gap);
    prepend_piece(query.before(middle - in_gap), subject.before(column), first_open, middle_open);
  }

  void prepend_small_piece(Stretch query, Stretch subject, Score first_open, Score last_open) {
    table.fill(sweep, query, subject, anchored_borders(first_open), [](const RowPart&) {});
    i64 last_gap = 0;
    if (last_open > weights.gap_open) {
      auto with_gap = [&](i64 length) {
        return table.at(query.length - length, subject.length) + length * weights.gap_extend;
      };
      for (i64 length = 1; length <= query.length; length++)
        if (with_gap(length) > with_gap(last_gap)) last_gap = length;
    }
    path.prepend(QUERY_ALONE, last_gap);
    Cell border = table.trace({query.length - last_gap, subject.length}, IMPOSSIBLE, path);
    path.prepend(QUERY_ALONE, border.row);
    path.prepend(SUBJECT_ALONE, border.column);
  }

  Crossing crossing(Stretch upper, Stretch lower, Stretch subject, Score first_open, Score last_open) {
    visit_last_row(upper, subject, first_open, [&](i64 column, Score best, Score in_gap) {
      middle_best[column] = best, middle_in_gap[column] = in_gap;
    });
    Crossing found{};
    Score highest = IMPOSSIBLE;
    visit_last_row(lower.reversed(), subject.reversed(), last_open, [&](i64 from_end, Score best, Score in_gap) {
      i64 column = subject.length - from_end;
      Score joined = middle_best[column] + best, joined_in_gap = middle_in_gap[column] + in_gap - weights.gap_open;
      if (joined > highest) highest = joined, found = {column, false};
      if (joined_in_gap > highest) highest = joined_in_gap, found = {column, true};
    });
    return found;
  }

  template <class Visit> void visit_last_row(Stretch query, Stretch subject, Score left_open, Visit visit) {
    Borders borders = anchored_borders(left_open);
    visit(0, borders.left.at(query.length), borders.left.at(query.length));
    sweep.run(query, subject, borders, [&](const RowPart& part) {
      if (part.row < query.length) return true;
      part.stripes.for_each([&](i64 column, i64 place) {
        if (column < part.stripes.width) visit(part.first_column + column, part.best[place], part.in_gap[place]);
      });
      return true;
    });
  }
};
