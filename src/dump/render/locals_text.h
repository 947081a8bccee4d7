#pragma once

#include <span>
#include <string>
#include <vector>

#include "dump/render/value_counts.h"

namespace pystack {

// The variables of one thread or task, or a summary of those of many with the same stack.
class LocalsText {
 public:
  explicit LocalsText(std::span<const Member> members);

  // "name = value" for a variable on which the members agree. For another, some values and who has them.
  std::vector<std::string> lines_of(std::size_t python_frame);

  // What the lines so far leave out, and how to get it. May be empty.
  [[nodiscard]] std::string note() const;

 private:
  [[nodiscard]] std::string owner_of(const ValueCounts::Value& value) const;
  [[nodiscard]] std::string range_of(const ValueCounts& variable) const;
  void add_lines(ValueCounts& variable, std::vector<std::string>& lines);

  std::span<const Member> members_;
  std::vector<Member> read_;  // Those that have locals, with the first by name in front.
  bool names_process_ = false;
  bool is_summary_ = false;
};

}  // namespace pystack
