#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

namespace pystack::cli {

// Derives each rotation period's file names from the outputs: `app.pb.gz` becomes `app-20270131T120000Z-000001.pb.gz`.
class PeriodNames {
 public:
  explicit PeriodNames(std::vector<std::string> outputs) : outputs_(std::move(outputs)) {}

  // Returns a path for each output, choosing a number for which none of the files exists yet.
  std::vector<std::string> next(std::chrono::system_clock::time_point start);

 private:
  std::vector<std::string> outputs_;
  std::uint64_t count_ = 0;
};

}  // namespace pystack::cli
