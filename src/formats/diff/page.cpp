#include "formats/diff/page.h"

#include <fmt/format.h>

#include <cmath>

#include "base/json_string.h"
#include "formats/html/page.h"
#include "formats/text/summary.h"
#include "profile/transform/copy_stacks.h"

namespace pystack {
namespace {

// Adds the samples of one side as a thread of that name, without their lines.
void add_side(Profile& both, const Profile& side, const std::string& name) {
  // The page orders functions of equal weight by their ids, so these keep their order.
  std::vector<FrameId> frame_for(side.stacks.function_count());
  for (FunctionId id = 0; id < frame_for.size(); ++id)
    frame_for[id] = whole_function(both.stacks, side.stacks.function(id));
  const std::vector<StackId> stack_for =
      copy_stacks(side.stacks, both.stacks, [&](FrameId id) { return frame_for[side.stacks.frame(id).function]; });
  const auto thread = static_cast<ThreadIndex>(both.threads.size());
  both.threads.push_back({.name = name});
  side.for_each([&](ThreadIndex, StackId stack, std::uint64_t count) { both.add(thread, stack_for[stack], count); });
}

// JSON has no infinity.
std::string json_number(double value) { return std::isfinite(value) ? fmt::format("{}", value) : "null"; }

std::string comparison_json(const Profile& before, const Profile& after, const DiffPage& page) {
  const auto weight = [&](const Profile& side, double seconds) {
    return json_number(page.by_time ? seconds : 100.0 / static_cast<double>(side.sample_count()));
  };
  std::vector<std::string> rows;
  rows.reserve(page.rows.size());
  for (const DiffPage::Row& row : page.rows) {
    rows.push_back(fmt::format(R"({{"name":{},"file":{},"before":{},"after":{},"margin":{}}})", json_name(row.function),
                               json_name(row.place), json_number(row.before), json_number(row.after),
                               json_number(row.margin)));
  }
  return fmt::format(
      R"("comparison":{{"verdict":{},"byTime":{},"sampleWeight":{{"before":{},"after":{}}},"rows":[{}]}})",
      json_string(page.verdict), page.by_time, weight(before, page.before_sample_seconds),
      weight(after, page.after_sample_seconds), fmt::join(rows, ","));
}

}  // namespace

void write_html_diff(const Profile& before, const Profile& after, const DiffPage& page, std::ostream& out) {
  Profile both;
  add_side(both, before, "before");
  add_side(both, after, "after");
  std::vector<std::string> losses;
  for (const std::string& loss : describe_losses(before.recording)) losses.push_back("Before: " + loss);
  for (const std::string& loss : describe_losses(after.recording)) losses.push_back("After: " + loss);
  write_html_page(both,
                  HtmlPage{.data_id = "comparison",
                           .subject = after.recording.subject.empty() ? "Before and after" : after.recording.subject,
                           .facts = page.notes,
                           .losses = losses,
                           .more_json = comparison_json(before, after, page)},
                  out);
}

}  // namespace pystack
