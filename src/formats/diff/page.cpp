#include "formats/diff/page.h"

#include "base/json_writer.h"
#include "base/text.h"
#include "formats/html/page.h"
#include "formats/text/summary.h"
#include "profile/threads.h"
#include "profile/transform/stack_copier.h"

namespace pystack {
namespace {

// Adds the samples of one side as a thread called `name`, without line numbers.
void add_side(Profile& both, const Profile& side, const std::string& name) {
  // The page orders functions of equal weight by id, so intern them in their original order.
  std::vector<FrameId> frame_for(side.stacks.function_count());
  for (FunctionId id = 0; id < frame_for.size(); ++id)
    frame_for[id] = whole_function(both.stacks, side.stacks.function(id));
  StackCopier copier(side.stacks, both.stacks, [&](FrameId id, std::vector<FrameId>& frames) {
    frames.push_back(frame_for[side.stacks.frame(id).function]);
  });
  copier.copy_all();
  const TagSetId tags = tags_for(both.tags, {.name = name});
  side.for_each([&](SampleKey key, Tally tally) { both.add({tags, copier.copy(key.stack)}, tally); });
}

JsonMembers comparison_json(const DiffPage& page) {
  JsonWriter json;
  json.key("comparison").begin_object();
  json.member("verdict", page.verdict);
  json.member("byTime", page.by_time);
  json.key("rows").array(page.rows, [&](const DiffPage::Row& row) {
    json.begin_object();
    json.member("name", printable(row.function));
    json.member("file", printable(row.place));
    json.member("before", row.before);
    json.member("after", row.after);
    json.member("margin", row.margin);
    json.end_object();
  });
  json.end_object();
  return json.take_members();
}

}  // namespace

void write_html_diff(const Profile& before, const Profile& after, const DiffPage& page, std::ostream& out) {
  Profile both;
  both.recording.amounts = Amounts{.decimals = 9};  // Keeps the weights from being rescaled.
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
                           .more_json = comparison_json(page)},
                  out);
}

}  // namespace pystack
