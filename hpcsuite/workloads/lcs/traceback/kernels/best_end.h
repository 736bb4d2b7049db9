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
    const Stripes& stripes = part.stripes;
    if (mode == LOCAL || part.row == last.row) {
      Scores by_lane = stripes.maximum_by_lane(part.best);
      Score highest = running_maximum(by_lane)[WIDTH - 1];
      if (highest > score)
        offer({part.row, part.first_column + stripes.first_column_of(highest, by_lane, part.best)}, highest);
    } else if (mode == SEMIGLOBAL && part.first_column + stripes.width > last.column) {
      offer({part.row, last.column}, part.best[stripes.place_of(stripes.width - 1)]);
    }
  }

 private:
  Mode mode;
  Cell last;
};
