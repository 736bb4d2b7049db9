// Delimited text, a chunk at a time. A row belongs to the chunk in which it starts, and the text starts with a break.
#include "numbers.h"

enum Column { TIME, MZ, INTENSITY, DRIFT, LEVEL, COLUMNS };

INLINE bool is_break(u8 letter) { return (letter == '\n') | (letter == '\r'); }

struct Layout {
  const i32* column_of_field;  // COLUMNS for one that is not read
  i64 fields;
  u8 delimiter, decimal_mark;  // a space stands for any run of spaces and tabs
};

enum class Row { GOOD, BLANK, BAD };

// Leaves `at` on the line's break, which is always there.
INLINE Row parse_row(const u8*& at, const Layout& layout, double* values, int needed) {
  bool by_spaces = layout.delimiter == ' ', is_blank = true, is_bad = false;
  auto ends_field = [&](u8 letter) { return letter == layout.delimiter || (by_spaces && letter == '\t'); };
  auto skip_spaces = [&] {
    while (*at == ' ' || (*at == '\t' && layout.delimiter != '\t')) at++;
  };
  skip_spaces();
  if (*at == '#' || *at == 0x1A) {
    while (!is_break(*at)) at++;
    return Row::BLANK;
  }
  for (i64 field = 0;; field++, at++) {
    skip_spaces();
    const u8 *begin = at, *end;
    if (*at == '"') {
      for (begin = ++at; !is_break(*at) && (*at != '"' || at[1] == '"');) at += 1 + (*at == '"');
      end = at;
      if (is_break(*at)) return Row::BAD;
      for (at++; !is_break(*at) && !ends_field(*at); at++) is_bad |= !is_space(*at);
    } else {
      while (!is_break(*at) && !ends_field(*at)) at++;
      end = at;
    }
    is_blank &= begin == end;
    if (field >= layout.fields) {
      is_bad |= begin != end;
    } else if (int column = layout.column_of_field[field]; column < COLUMNS) {
      values[column] = number_in(begin, end, layout.decimal_mark);
      needed -= values[column] == values[column];
    }
    if (is_break(*at)) return is_blank ? Row::BLANK : is_bad || needed ? Row::BAD : Row::GOOD;
  }
}

// An upper bound. The rows start at 1 to `size`.
KERNEL(count_rows, const u8* text, i64 size, i64 chunk_bytes, i64* counts) {
  FOR_EACH(i) {
    u32 count = 0;
    for (i64 at = i * chunk_bytes, end = least(size, at + chunk_bytes); at < end; at++)
      count += is_break(text[at]) & !is_break(text[at + 1]);
    counts[i] = count;
  }
}

// A blank row gets the place 0, and a bad one minus its place.
KERNEL(parse_rows, const u8* text, i64 chunk_bytes, const i64* firsts, const i32* column_of_field, i64 fields,
       i32 needed, u8 delimiter, u8 decimal_mark, i64 rows, double* columns, i32* places) {
  Layout layout{column_of_field, fields, delimiter, decimal_mark};
  FOR_EACH(i) {
    const u8* at = text + i * chunk_bytes;
    for (i64 row = firsts[i]; row < firsts[i + 1]; row++) {
      while (!is_break(*at)) at++;
      while (is_break(*at)) at++;
      i32 place = at - text;
      double values[COLUMNS] = {};
      Row outcome = parse_row(at, layout, values, needed);
      places[row] = outcome == Row::GOOD ? place : outcome == Row::BAD ? -place : 0;
      for (int column = 0; column < COLUMNS; column++) columns[column * rows + row] = values[column];
    }
  }
}
