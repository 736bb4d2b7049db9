// An alignment as one step for each of its columns. A traceback finds the last step first.
#include "buffer.h"
#include "stretch.h"

enum Step : u8 { BOTH_LETTERS = 'M', QUERY_ALONE = 'I', SUBJECT_ALONE = 'D' };

class Path {
 public:
  Cell start;

  bool clear(i64 most_steps) {
    if (!steps.reserve(most_steps)) return false;
    start = {0, 0};
    first = last = steps + most_steps;
    return true;
  }

  void prepend(Step step) { *--first = step; }
  void prepend(Step step, i64 count) {
    while (count-- > 0) prepend(step);
  }

  const Step* begin() const { return first; }
  const Step* end() const { return last; }

 private:
  Buffer<Step> steps;
  Step *first, *last;
};
