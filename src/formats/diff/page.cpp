#include "formats/html/page.h"

#include "base/json_writer.h"
#include "base/text.h"
#include "formats/diff/wording.h"
#include "formats/diff/writers.h"
#include "formats/text/summary.h"

namespace pystack {
namespace {

std::string as_text(std::string_view text) { return printable(text); }

// Both sides as one profile, told apart by the tag `side`.
Profile both_sides(const Comparison& comparison) {
  const Profile& before = comparison.before.all_runs;
  const Profile& after = comparison.after.all_runs;
  Profile both;
  both.stacks = after.stacks;
  both.sources = after.sources;
  both.recording.amounts = Amounts{.decimals = 9};  // Keeps the weights from being rescaled.
  both.recording.has_merged_lines = before.recording.has_merged_lines || after.recording.has_merged_lines;
  for (const Profile* side : {&before, &after}) {
    const TagSetId tags = both.tags.with(kNoTags, "side", side == &before ? "before" : "after");
    side->for_each([&](SampleKey key, Tally tally) { both.add({tags, key.stack}, tally); });
  }
  return both;
}

void write_group(const Comparison& comparison, const GroupComparison& group, JsonWriter& json) {
  json.begin_object();
  json.member("name", printable(group.total.function.name));
  json.member("verdict", verdict_name(group.verdict));
  json.key("markers").array(group.markers);
  json.member("before", group.total.before);
  json.member("after", group.total.after);
  json.member("cause", group.is_cause_inside ? std::int64_t{group.cause->id} : -1);
  json.member("reason",
              group.is_cause_inside ? "Within it, " + diff::course_of(comparison, *group.cause, as_text) : "");
  json.end_object();
}

// The `Comparison` object that web/report/diff_page.js defines.
JsonMembers comparison_json(const Comparison& comparison) {
  std::vector<double> margins(comparison.after.all_runs.stacks.function_count());
  for (const Change& change : comparison.changes) margins[change.id] = change.margin;
  JsonWriter json;
  json.key("causes").array(std::vector{diff::reason(comparison, as_text)});
  json.key("comparison").begin_object();
  json.member("verdict", verdict_name(comparison.verdict));
  json.member("by", measure_name(comparison.measure));
  json.member("cause", comparison.cause ? std::int64_t{comparison.cause->id} : -1);
  if (!diff::has_margins(comparison)) margins.clear();
  json.key("margins").array(margins);
  json.key("groups").array(comparison.groups, [&](const auto& group) { write_group(comparison, group, json); });
  json.end_object();
  return json.take_members();
}

}  // namespace

void write_diff_page(const Comparison& comparison, std::ostream& out) {
  const Recording& after = comparison.after.all_runs.recording;
  std::vector<std::string> losses;
  for (const std::string& loss : describe_losses(comparison.before.all_runs.recording))
    losses.push_back("Before: " + loss);
  for (const std::string& loss : describe_losses(after)) losses.push_back("After: " + loss);
  write_html_page(both_sides(comparison),
                  HtmlPage{.data_id = "comparison",
                           .subject = after.subject,
                           .facts = diff::notes_on(comparison),
                           .losses = losses,
                           .more_json = comparison_json(comparison)},
                  out);
}

}  // namespace pystack
