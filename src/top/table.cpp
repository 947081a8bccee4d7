#include "top/table.h"

#include <algorithm>
#include <tuple>

#include "base/source_path.h"
#include "profile/function_totals.h"
#include "profile/transform/copy_stacks.h"

namespace pystack::top {
namespace {

struct Tally {
  std::vector<FunctionTotal> totals;  // By the id of a row.
  std::uint64_t samples = 0;
};

// Each row is a function of `rows`, which two profiles can share although their own ids differ.
Tally tally(const Profile& profile, const Choice& choice, Profile& rows) {
  const StackTable& from = profile.stacks;
  const std::vector<StackId> stacks = copy_stacks(from, rows.stacks, [&](FrameId id) {
    const Function& function = from.function(from.frame(id).function);
    return whole_function(rows.stacks, function, choice.by_line ? from.frame(id).line : function.first_line);
  });
  Tally result;
  rows.clear_samples();
  profile.for_each([&](ThreadIndex index, StackId stack, std::uint64_t count) {
    const ProfiledThread& thread = profile.threads[index];
    if (choice.thread && *choice.thread != ThreadKey{thread.pid, thread.tid}) return;
    rows.add(kAnyThread, stacks[stack], count);
    result.samples += count;
  });
  result.totals.resize(rows.stacks.function_count());
  for (const FunctionTotal& total : function_totals(rows)) result.totals[total.function] = total;
  return result;
}

bool holds(std::string_view text, std::string_view part) {
  const auto lower = [](char next) { return next >= 'A' && next <= 'Z' ? next - 'A' + 'a' : next; };
  return part.empty() || std::search(text.begin(), text.end(), part.begin(), part.end(),
                                     [&](char a, char b) { return lower(a) == lower(b); }) != text.end();
}

// A filter by the name of a thread may lose samples when that is renamed.
double gain(std::uint64_t now, std::uint64_t earlier) { return static_cast<double>(now - std::min(now, earlier)); }

}  // namespace

std::vector<Row> make_table(const Profile& now, const Profile& earlier, const Choice& choice) {
  Profile shared;
  Tally before = tally(earlier, choice, shared);
  const Tally after = tally(now, choice, shared);
  before.totals.resize(after.totals.size());
  const double recent = std::max(gain(after.samples, before.samples), 1.0);
  const double interval = std::chrono::duration<double>(now.recording.interval()).count();

  std::vector<Row> rows;
  for (const FunctionTotal& total : after.totals) {
    if (total.total == 0) continue;
    const Function& function = shared.stacks.function(total.function);
    Place place = place_of(function, function.first_line);
    if (!holds(place.name, choice.search) && !holds(place.location, choice.search)) continue;
    const FunctionTotal& old = before.totals[total.function];
    rows.push_back({std::move(place),
                    function.kind != FrameKind::Python || is_in_library(function.file),
                    {gain(total.own, old.own) / recent, gain(total.total, old.total) / recent,
                     static_cast<double>(total.own) * interval, static_cast<double>(total.total) * interval}});
  }
  const auto rank = [column = static_cast<std::size_t>(choice.order)](const Row& row) {
    return std::tuple(row.values.at(column), row.values[0], row.values[1], row.values[2], row.values[3]);
  };
  std::stable_sort(rows.begin(), rows.end(), [&](const Row& a, const Row& b) { return rank(a) > rank(b); });
  return rows;
}

}  // namespace pystack::top
