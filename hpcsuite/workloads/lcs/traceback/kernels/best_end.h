// The best cell among those where an alignment may end, in the modes with free ends. Of equals the first is kept.
#include "sweep.h"

class BestEnd {
 public:
  Cell cell{0, 0};
  Score score = IMPOSSIBLE;

  BestEnd(Mode mode, Cell last) : mode(mode), last(last) {}

  void offer(Cell candidate, Score its_score) {
    if (its_score > score) cell = candidate, score = its_score;
  }

  void offer(const RowPart& part) {
    if (mode == LOCAL || part.row == last.row) {
      Score highest = maximum(part.best, part.width);
      if (highest > score)
        offer({part.row, part.first_column + first_index_of(highest, part.best, part.width)}, highest);
    } else if (mode == SEMIGLOBAL && part.first_column + part.width > last.column) {
      offer({part.row, last.column}, part.best[part.width - 1]);
    }
  }

 private:
  Mode mode;
  Cell last;
};
