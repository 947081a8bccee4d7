#pragma once

#include <ostream>
#include <string>
#include <vector>

#include "profile/profile.h"

namespace pystack {

// What the page says beside its graph. The statistics are the caller's.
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

// A differential flame graph in one file. Each profile holds all the runs of its side, with weights in the unit of the
// rows. Two functions are taken for the same if their kind, name, file and module are equal: lines do not count.
void write_html_diff(const Profile& before, const Profile& after, const DiffPage& page, std::ostream& out);

}  // namespace pystack
