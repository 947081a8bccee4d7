#pragma once

#include <array>
#include <optional>
#include <string_view>
#include <vector>

#include "profile/profile.h"
#include "top/activity_sink.h"

namespace pystack::top {

enum class Column : std::uint8_t { Own, Total, OwnTime, TotalTime };

constexpr std::array<std::string_view, 4> kColumnNames{"own", "total", "own-time", "total-time"};

// Which rows the table has, and in what order.
struct Choice {
  bool by_line = false;
  Column order = Column::Own;
  std::optional<ThreadKey> thread;
  std::string search;  // A case-insensitive substring of the name or location.

  bool operator==(const Choice&) const = default;
};

struct Row {
  Place place;
  bool is_library = false;
  std::array<double, 4> values{};  // By column: two shares of the recent samples, and two times in seconds.
};

// The recent samples are those in `now` but not in `earlier`. Recursion counts once. Idle samples count as in
// `without_idle`, and for a chosen thread.
std::vector<Row> make_table(const Profile& now, const Profile& earlier, const Choice& choice);

}  // namespace pystack::top
