#include "profile/transform/filter.h"

#include "fixtures/profiles.h"
#include "fixtures/random_profile.h"
#include "fixtures/reading.h"
#include "profile/transform/merge.h"
#include "profile/transform/regroup.h"

namespace pystack::test {
namespace {

using namespace std::chrono_literals;

// The counts are powers of two, so that a sum tells which lines were kept.
constexpr const char* kShop =
    "tid:1;main (/srv/shop/app.py:1);Cart.total (/srv/shop/cart.py:2) 1\n"
    "tid:1;main (/srv/shop/app.py:1);get (/v/lib/python3.12/site-packages/requests/api.py:3);hook (/srv/shop/app.py:4) "
    "2\n"
    "tid:1;main (/srv/shop/app.py:1);_load (<frozen importlib._bootstrap>:5);<module> (/srv/shop/cart.py:6) 4\n"
    "pool-1 (thread 2);run (/usr/lib/python3.12/threading.py:7);decode (/usr/lib/python3.12/json/decoder.py:8) 8\n"
    "pool-2 (thread 3);subtotal (/srv/shop/app.py:9);ns::gemm (libblas.so.3);<GC> 16\n";

std::uint64_t kept_by(const Filter& filter) { return filtered(profile_in(kShop), filter).total().samples; }

TEST_CASE("a pattern names a function, a module or a file, whole") {
  for (const auto& [pattern, count] : std::map<std::string, std::uint64_t>{
           {"total", 1},     {"Cart.total", 1},   {"Cart.*", 1},       {"*total", 17},
           {"tot", 0},       {"h??k", 2},         {"gemm", 16},        {"cart", 5},
           {"cart.py", 5},   {"shop.cart", 5},    {"shop/cart.py", 5}, {"art.py", 0},
           {"requests", 2},  {"requests.api", 2}, {"requests.*", 2},   {"json", 8},
           {"importlib", 4}, {"lib", 0},          {"s*", 16},          {"libblas*", 16},
           {"/srv/*", 23},   {"<GC>", 16},        {"cart.total", 1},   {"shop.cart.Cart.total", 1},
           {"app.total", 0}, {"requests.get", 2}, {"shop", 23}}) {
    INFO(pattern);
    Filter focus;
    focus.focus = {pattern};
    CHECK(kept_by(focus) == count);
    Filter ignore;
    ignore.ignore = {pattern};
    CHECK(kept_by(ignore) == 31 - count);
  }
}

TEST_CASE("a function's name does not also choose the folder that holds the program") {
  const Profile profile = profile_in(
      "main (/work/a.py:1);work (/work/a.py:2) 1\nmain (/work/a.py:1) 2\nrun (/v/site-packages/work/b.py:1) 4\n");
  Filter filter;
  filter.focus = {"work"};
  CHECK(filtered(profile, filter).total().samples == 5);
}

TEST_CASE("the source of what is filtered out goes with it") {
  Profile profile = profile_in("open (a.py:1) 1\nsecret (a.py:8) 1\nsecret (b.py:1) 1\n");
  profile.sources = {{"a.py", {{1, "open"}, {6, "near"}, {7, "far"}, {8, "secret"}}}, {"b.py", {{1, "secret"}}}};
  Filter filter;
  filter.ignore = {"secret"};
  CHECK(filtered(profile, filter).sources == Sources{{"a.py", {{1, "open"}, {6, "near"}}}});
}

TEST_CASE("threads are chosen by name or by id, and filters combine") {
  Filter filter;
  filter.threads = {"pool-*"};
  CHECK(kept_by(filter) == 24);
  filter.threads = {"pool-2", "1"};
  CHECK(kept_by(filter) == 23);
  filter.hide_imports = true;
  CHECK(kept_by(filter) == 19);
  CHECK(filtered(profile_in(kShop), filter).recording.filtered_out == 12);
}

TEST_CASE("hidden libraries give their time to their caller") {
  Filter filter;
  filter.hide_libraries = true;
  const std::string text = collapsed(filtered(profile_in(kShop), filter));
  CHECK(kept_by(filter) == 31);
  CHECK_THAT(text, contains("main (/srv/shop/app.py:1);hook (/srv/shop/app.py:4) 2\n"));
  CHECK_THAT(text, contains("pool-1 (thread 2);<libraries> 8\n"));
  CHECK_THAT(text, contains("subtotal (/srv/shop/app.py:9);<GC> 16\n"));
}

TEST_CASE("the timeline follows filters, groupings and merges") {
  for (unsigned seed = 0; seed < 10; ++seed) {
    Filter filter;
    filter.ignore = {"<GC>"};
    filter.hide_libraries = true;
    Profile profile = regroup(filtered(random_profile(seed, 300), filter), {true, true});
    REQUIRE(merge(profile, random_profile(seed + 1, 300)));
    CHECK(timed_counts_of(profile) == counts_of(profile));
    profile.timeline.coarsen_to(30);
    CHECK(timed_counts_of(profile) == counts_of(profile));
  }
}

TEST_CASE("stacks are rooted in their threads only once") {
  const Profile once = regroup(random_profile(1, 50), {true, false});
  CHECK(counts_of(regroup(once, {true, false})) == counts_of(once));
}

TEST_CASE("merged recordings add up, on the clock of the earliest") {
  Profile later = random_profile(1, 100);
  Profile earlier = random_profile(2, 100);
  later.recording.start += 60s;
  Counts expected = counts_of(later);
  for (const auto& [sample, count] : counts_of(earlier)) expected[sample] += count;
  const Timeline::Time first = later.timeline.slots().front().start;

  REQUIRE(merge(later, earlier));
  CHECK(counts_of(later) == expected);
  CHECK(ThreadList(later).threads.size() == 3);
  CHECK(later.recording.ticks == 200);
  CHECK(later.recording.processes == 2);
  CHECK(later.recording.start == earlier.recording.start);
  CHECK(later.timeline.slots().front().start == first + 60s);
}

TEST_CASE("processes of other hosts stay apart, although their ids are the same") {
  const auto on = [](const char* host) {
    Profile profile = random_profile(1, 10);
    profile.recording.labels["host"] = host;
    return profile;
  };
  Profile all = on("a");
  for (const char* host : {"a", "b", "a", "b"}) REQUIRE(merge(all, on(host)));
  const std::vector<ProfiledThread> threads = ThreadList(all).threads;
  REQUIRE(threads.size() == 6);
  CHECK(threads[0].name == "rests [host=a]");
  CHECK(threads[3].name == "rests [host=b]");
  CHECK(count_values(all.tags, "host") == 2);
  CHECK(all.recording.processes == 4);
  CHECK(all.recording.labels == std::map<std::string, std::string>{{"env", "a=b"}});
}

TEST_CASE("recordings of different rates are merged by their time") {
  const auto two_seconds_in = [](const char* function, double rate) {
    Profile profile;
    profile.recording.rate = rate;
    profile.recording.seconds = 2;
    profile.recording.ticks = static_cast<std::uint64_t>(2 * rate);
    add_samples(profile, {kNoTags, stack_of(profile, {{function, 1}})}, profile.recording.ticks);
    return profile;
  };
  Profile both = two_seconds_in("fast", 1000);
  REQUIRE(merge(both, two_seconds_in("slow", 100)));
  CHECK(both.total() == Tally{2200, 4e9});
  CHECK(collapsed(both) == "fast (app.py:1) 1100\nslow (app.py:1) 1100\n");
}

TEST_CASE("other modes are not merged") {
  Profile into = random_profile(1, 10);
  const Counts before = counts_of(into);
  Profile other = into;
  other.recording.mode = Mode::Cpu;
  CHECK_THAT(merge(into, other).error().message, contains("wall time and the other of cpu time"));
  CHECK(counts_of(into) == before);

  REQUIRE(merge(into, profile_in("f 1")));
  CHECK(!into.recording.is_timed());
  CHECK(into.timeline.empty());
}

}  // namespace
}  // namespace pystack::test
