#pragma once

#include <string>
#include <vector>

#include "top/view.h"

namespace pystack::top {

struct Canvas {
  std::size_t columns = 0;
  std::size_t rows = 0;
  bool has_colour = false;
};

// The lines that fill a terminal.
std::vector<std::string> screen_lines(const Scene& scene, Canvas canvas);

// How many table rows `screen_lines` shows.
std::size_t table_height(const Scene& scene, Canvas canvas);

// The screen as plain text, with no line truncated, and at most `rows` threads and table rows.
std::string plain_snapshot(const Scene& scene, std::size_t rows);

}  // namespace pystack::top
