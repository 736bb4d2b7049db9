// What is told of a path: its numbers, its CIGAR and its paired letters.
#include "path.h"
#include "weights.h"

struct Report {
  i64 score, query_start, query_end, subject_start, subject_end, matches, mismatches, gap_opens, alignment_length;
  i64 cigar_size, subsequence_size;
};

INLINE u8* write_run(u8* text, u64 length, u8 operation) {
  int digits = 1;
  for (u64 rest = length; rest >= 10; rest /= 10) digits++;
  for (int k = digits - 1; k >= 0; k--, length /= 10) text[k] = '0' + length % 10;
  text[digits] = operation;
  return text + digits + 1;
}

INLINE u8* write_utf8(u8* text, u32 code_point) {
  if (code_point < 0x80) return *text = code_point, text + 1;
  int trailing = code_point < 0x800 ? 1 : code_point < 0x10000 ? 2 : 3;
  *text++ = 0xff80 >> trailing | code_point >> 6 * trailing;
  while (trailing-- > 0) *text++ = 0x80 | (code_point >> 6 * trailing & 0x3f);
  return text;
}

// Leaves subsequence_size 0.
inline Report report_alignment(const Path& path, Stretch query, Stretch subject, const Weights& weights, u8* cigar) {
  Report report{};
  auto [row, column] = path.start;
  u8* text = cigar;
  for (const Step* step = path.begin(); step < path.end();) {
    const Step *first = step, kind = *step;
    if (kind == BOTH_LETTERS) {
      bool is_match = query[row] == subject[column];
      for (; step < path.end() && *step == kind && (query[row] == subject[column]) == is_match; step++)
        report.score += weights.substitution(query[row++], subject[column++]);
      (is_match ? report.matches : report.mismatches) += step - first;
      text = write_run(text, step - first, is_match ? '=' : 'X');
    } else {
      while (step < path.end() && *step == kind) step++;
      (kind == QUERY_ALONE ? row : column) += step - first;
      report.score += weights.gap(step - first);
      report.gap_opens++;
      text = write_run(text, step - first, kind);
    }
  }
  report.query_start = path.start.row, report.query_end = row;
  report.subject_start = path.start.column, report.subject_end = column;
  report.alignment_length = path.end() - path.begin();
  report.cigar_size = text - cigar;
  return report;
}

// Returns the number of bytes.
inline i64 write_paired_letters(const Path& path, Stretch query, u8* letters) {
  u8* text = letters;
  i64 row = path.start.row;
  for (Step step : path) {
    if (step == BOTH_LETTERS) text = write_utf8(text, query[row]);
    row += step != SUBJECT_ALONE;
  }
  return text - letters;
}
