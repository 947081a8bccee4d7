#pragma once

#include <ostream>
#include <string>
#include <vector>

#include "profile/profile.h"

namespace pystack {

// The text and table shown beside the graph. The caller computes the statistics.
struct DiffPage {
  struct Row {
    std::string function;
    std::string place;  // Its file or module.
    // Callees included. Percent of the run, or seconds if `by_time`.
    double before = 0;
    double after = 0;
    double margin = 0;  // The uncertainty of `after - before`. A change within it is shown as noise.
  };

  std::string verdict;             // `regressed`, `unchanged` or `inconclusive`.
  std::vector<std::string> notes;  // Sentences for the header.
  std::vector<Row> rows;
  bool by_time = false;
};

// Writes a differential flame graph as one file. Each profile holds all the runs of its side, with weights in the unit
// of the rows. Two functions match if their kind, name, file and module are equal; line numbers are ignored.
void write_html_diff(const Profile& before, const Profile& after, const DiffPage& page, std::ostream& out);

}  // namespace pystack
