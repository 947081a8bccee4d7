#include "top/table.h"

#include <algorithm>
#include <tuple>

#include "base/source_path.h"
#include "profile/function_totals.h"
#include "profile/threads.h"
#include "profile/transform/stack_copier.h"

namespace pystack::top {
namespace {

struct RowTotals {
  std::vector<FunctionTotal> totals;  // Indexed by row id.
  Weight weight = 0;
};

// Each row is interned as a function in `rows`, so that two profiles with different ids can share row ids.
RowTotals sum_rows(const Profile& profile, const Choice& choice, bool shows_idle, Profile& rows) {
  const StackTable& from = profile.stacks;
  StackCopier copier(from, rows.stacks, [&](FrameId id, std::vector<FrameId>& frames) {
    const Function& function = from.function(from.frame(id).function);
    frames.push_back(whole_function(rows.stacks, function, choice.by_line ? from.frame(id).line : function.first_line));
  });
  copier.copy_all();
  std::vector<bool> is_chosen(profile.tags.set_count(), true);
  for (TagSetId id = 0; id < is_chosen.size() && choice.thread; ++id) {
    const ProfiledThread thread = thread_of(profile.tags, id);
    is_chosen[id] = *choice.thread == ThreadKey{thread.pid, thread.tid};
  }
  const std::vector<State> states = states_of(profile);
  rows.clear_samples();
  profile.for_each([&](SampleKey key, Tally tally) {
    if (is_chosen[key.tags] && (shows_idle || states[key.tags] != State::Idle))
      rows.add({kNoTags, copier.copy(key.stack)}, tally);
  });
  RowTotals result{{}, rows.total().weight};
  result.totals.resize(rows.stacks.function_count());
  for (const FunctionTotal& total : function_totals(rows)) result.totals[total.function] = total;
  return result;
}

bool holds(std::string_view text, std::string_view part) {
  const auto lower = [](char next) { return next >= 'A' && next <= 'Z' ? next - 'A' + 'a' : next; };
  return part.empty() || std::search(text.begin(), text.end(), part.begin(), part.end(),
                                     [&](char a, char b) { return lower(a) == lower(b); }) != text.end();
}

// Clamped at zero, since a filter by thread name may lose samples when the thread is renamed.
Weight gain(Weight now, Weight earlier) { return std::max(now - earlier, 0.0); }

}  // namespace

std::vector<Row> make_table(const Profile& now, const Profile& earlier, const Choice& choice) {
  const bool shows_idle = choice.thread || idle_weight(now) == 0;
  Profile shared;
  RowTotals before = sum_rows(earlier, choice, shows_idle, shared);
  const RowTotals after = sum_rows(now, choice, shows_idle, shared);
  before.totals.resize(after.totals.size());
  const double recent = std::max(gain(after.weight, before.weight), 1.0);

  std::vector<Row> rows;
  for (const FunctionTotal& total : after.totals) {
    if (total.total.empty()) continue;
    const Function& function = shared.stacks.function(total.function);
    Place place = place_of(function, function.first_line);
    if (!holds(place.name, choice.search) && !holds(place.location, choice.search)) continue;
    const FunctionTotal& old = before.totals[total.function];
    rows.push_back(
        {std::move(place),
         function.kind != FrameKind::Python || is_in_library(function.file),
         {gain(total.own.weight, old.own.weight) / recent, gain(total.total.weight, old.total.weight) / recent,
          total.own.weight / 1e9, total.total.weight / 1e9}});
  }
  const auto rank = [column = static_cast<std::size_t>(choice.order)](const Row& row) {
    return std::tuple(row.values.at(column), row.values[0], row.values[1], row.values[2], row.values[3]);
  };
  std::stable_sort(rows.begin(), rows.end(), [&](const Row& a, const Row& b) { return rank(a) > rank(b); });
  return rows;
}

}  // namespace pystack::top
