#include "formats/html/writer.h"

#include <fmt/chrono.h>
#include <fmt/format.h>

#include "base/text.h"
#include "formats/html/page.h"
#include "formats/text/overview.h"
#include "formats/text/summary.h"
#include "profile/states.h"

namespace pystack {
namespace {

std::vector<std::string> facts_of(const Profile& profile) {
  const Recording& recording = profile.recording;
  std::vector<std::string> parts{describe_recording(profile)};
  if (recording.of_tasks) parts.emplace_back("of tasks, not threads");
  if (recording.is_of_holders) parts.emplace_back("waits for the GIL and for locks, under their holders' stacks");
  if (recording.is_timed() && recording.ticks > 0 && describe_losses(recording).empty())
    parts.emplace_back("none lost");
  if (recording.start.time_since_epoch().count() != 0) {
    const auto start = std::chrono::floor<std::chrono::seconds>(recording.start).time_since_epoch().count();
    parts.push_back(fmt::format("started {:%Y-%m-%d %H:%M:%S} UTC", fmt::gmtime(static_cast<std::time_t>(start))));
  }
  for (const auto& [key, value] : recording.labels) parts.push_back(fmt::format("{}={}", key, value));
  return {fmt::format("{}", fmt::join(parts, " · "))};
}

JsonMembers report_json(const Profile& profile) {
  const auto causes_in = [](const Profile& busy) { return Overview(busy, 0, {}).causes; };
  JsonWriter json;
  json.member("showsIdle", profile.recording.shows_idle);
  json.key("causes").array(idle_weight(profile) > 0 ? causes_in(without_idle(profile)) : causes_in(profile));
  return json.take_members();
}

}  // namespace

void write_html(const Profile& profile, std::ostream& out) {
  const Recording& recording = profile.recording;
  write_html_page(profile,
                  HtmlPage{.data_id = "profile",
                           .subject = recording.subject.empty() ? "Profile" : recording.subject,
                           .facts = facts_of(profile),
                           .losses = describe_losses(recording),
                           .more_json = report_json(profile)},
                  out);
}

}  // namespace pystack
