// What the transforms, the overview and pprof make of states, holders and calls.
#include <random>

#include "catch.h"
#include "fixtures/profiles.h"
#include "fixtures/reading.h"
#include "formats/pprof/writer.h"
#include "formats/text/overview.h"
#include "profile/breakdown.h"
#include "profile/transform/filter.h"
#include "profile/transform/merge.h"
#include "profile/transform/regroup.h"
#include "record/tags/tag_values.h"

namespace pystack::test {
namespace {

using namespace std::chrono_literals;
using Lines = std::vector<std::string>;

StackId push(StackTable& stacks, StackId caller, const std::string& name, const std::string& file, int line) {
  return stacks.push(caller, stacks.intern(Frame{stacks.intern(Function{FrameKind::Python, name, file, 1}), line}));
}

// Of 200 samples, 100 are idle. 80 are of GET /orders: 60 wait for the GIL, which `render` holds, and 20 run.
Profile shop() {
  Profile profile;
  profile.recording = {.subject = {}, .rate = 1000, .seconds = 1, .ticks = 1000, .has_states = true};
  TagTable& tags = profile.tags;
  const TagSetId thread = tags_for(tags, {1, 2, "worker"});
  const StackId server = push(profile.stacks, kEmptyStack, "<module>", "/venv/bin/gunicorn", 8);
  const StackId view = push(profile.stacks, server, "orders", "/srv/views.py", 12);
  const StackId query = push(profile.stacks, view, "__init__", "<string>", 3);
  const StackId render = push(tags.stacks, kEmptyStack, "render", "/srv/pdf.py", 40);
  const TagId holder = tags.intern("holder", "dump", push(tags.stacks, render, "dump", "/lib/python3.12/json.py", 9));
  const auto in_orders = [&](const char* state, const char* length) {
    return tags.with(tags.with(tags.with(thread, "state", state), "route", "GET /orders"), "duration.route", length);
  };
  add_samples(profile, {tags.with(in_orders("gil", "60ms"), holder), query}, 60);
  add_samples(profile, {in_orders("cpu", "5ms"), view}, 20);
  add_samples(profile, {tags.with(thread, "state", "lock"), server}, 20);
  add_samples(profile, {tags.with(thread, "state", "idle"), server}, 100);
  const TagId name = tags.intern("route", "GET /orders");
  profile.calls.add({name, thread, -1ms, 60ms});
  profile.calls.add({name, kNoTags, std::nullopt, 5ms, 4});
  return profile;
}

Profile saved_and_read(const Profile& profile) {
  std::ostringstream out;
  write_pprof(profile, out);
  return profile_in(out.str());
}

}  // namespace

TEST_CASE("the overview names the wait, its holder and the user's line") {
  Profile profile = GENERATE(true, false) ? shop() : saved_and_read(shop());
  const Overview overview(without_idle(profile), 5, {});
  CHECK(overview.causes == Lines{"GET /orders waits 75% of its time for the GIL, held by render (pdf.py:40)."});
  CHECK(overview.states == Lines{"Time by state: gil 60.0%, cpu 20.0%, lock 20.0%"});
  CHECK(overview.tables.at(0).at(1) == " 80.0%  gil 75%                 5      5 ms     60 ms      60 ms  GET /orders");
  CHECK(overview.users_lines.size() == 2);
  CHECK(overview.users_lines.at(1) == " 80.0%  gil 75%         orders (/srv/views.py:12)");
  profile.recording.shows_idle = true;
  CHECK(without_idle(profile).total().samples == 200);
}

TEST_CASE("holders and calls survive a merge") {
  Profile profile = shop();
  Profile other = saved_and_read(shop());
  other.recording.labels["host"] = "b";
  REQUIRE(merge(profile, other));
  Filter filter;
  filter.blame = true;
  CHECK(collapsed(filtered(profile, filter)).find("render (/srv/pdf.py:40);dump (/lib/python3.12/json.py:9) 120\n") !=
        std::string::npos);
  filter.hide_libraries = true;
  filter.where = {{"host", "b"}, {"state", "gil"}};
  CHECK(collapsed(filtered(profile, filter)) == "render (/srv/pdf.py:40) 60\n");
  CHECK(Breakdown(profile).calls("route").at("GET /orders").count == 10);
}

TEST_CASE("conditions on one key are alternatives, and those on several must all hold") {
  const auto count = [](std::vector<TagCondition> where, std::optional<TimedCall::Time> slower_than = {}) {
    Filter filter;
    filter.where = std::move(where);
    filter.slower_than = slower_than;
    return filtered(shop(), filter).total().samples;
  };
  CHECK(count({{"state", "gil"}, {"state", "lock"}}) == 80);
  CHECK(count({{"state", "gil"}, {"state", "lock"}, {"route", "GET *"}}) == 60);
  CHECK(count({{"state", "idle", true}, {"state", "g*", true}}) == 40);
  CHECK(count({{"route", ""}}) == 120);
  CHECK(count({}, 5ms) == 80);
  CHECK(count({}, 60ms) == 60);
  CHECK(count({}, 61ms) == 0);
}

TEST_CASE("a profile is rooted in a tag only once") {
  const Grouping grouping{.keys = {"route"}};
  const std::string once = collapsed(regroup(shop(), grouping));
  CHECK(once.find("route=;<module> (/venv/bin/gunicorn:8) 120\n") != std::string::npos);
  CHECK(lines_of(collapsed(regroup(regroup(shop(), grouping), grouping))) == lines_of(once));
}

TEST_CASE("a full log of calls keeps their number, their median and the longest") {
  Profile profile;
  const TagId name = profile.tags.intern("job", "mail");
  constexpr std::uint64_t kCalls = CallLog::kCapacity + 1000;
  for (std::uint64_t call = 0; call < kCalls; ++call) profile.calls.add({name, kNoTags, 1s, (1 + call % 99) * 1ms});
  CHECK(profile.calls.all().size() < CallLog::kCapacity * 2 / 3);
  const CallStatistics statistics = Breakdown(profile).calls("job").at("mail");
  CHECK(statistics.count == kCalls);
  CHECK(statistics.median == 50ms);
  CHECK(statistics.p99 == 99ms);
  CHECK(std::all_of(profile.calls.all().begin(), profile.calls.all().end(),
                    [](const TimedCall& call) { return call.start || call.length < 52ms; }));
}

TEST_CASE("a length keeps two digits in its tag") {
  CHECK(length_tag_value(100ms - 3ns) == "100ms");
  CHECK(length_tag_value(1290ms) == "1200ms");
  CHECK(length_tag_value(2560us) == "2500us");
  std::mt19937_64 random(1);
  for (int round = 0; round < 1000; ++round) {
    const TimedCall::Time length(static_cast<std::int64_t>(random() >> (16 + random() % 38)));
    REQUIRE(length_in_tag(length_tag_value(length)) == rounded_length(length));
  }
}

TEST_CASE("the values of a tag are confirmed, masked and limited") {
  TagTable tags;
  TagValues values(tags);
  const auto value_for = [&](const std::string& text, bool is_confirmed) {
    const std::optional<TagId> tag = values.tag_for(
        "key", text, 2, [&] { return is_confirmed; }, Secrets::Masked);
    return tag ? tags.tag(*tag).value : "none";
  };
  CHECK(value_for("a", false) == "none");
  CHECK(value_for("a", true) == "a");
  CHECK(value_for("db://me:hunter2@host", true) == "db://me:<masked>@host");
  CHECK(value_for("c", true) == TagValues::kOverflow);
  CHECK(value_for("a", false) == "a");
}

}  // namespace pystack::test
