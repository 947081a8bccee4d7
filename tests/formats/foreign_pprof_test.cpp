// The types and labels are those that each profiler's source gives.
#include <protozero/pbf_writer.hpp>
#include <random>

#include "fixtures/profiles.h"
#include "fixtures/reading.h"
#include "formats/pprof/writer.h"
#include "formats/text/summary.h"
#include "profile/threads.h"
#include "profile/transform/merge.h"
#include "profile/transform/regroup.h"

namespace pystack::test {
namespace {

using namespace std::chrono_literals;
using Type = std::pair<std::string, std::string>;

struct Foreign {
  std::vector<Type> types;
  std::vector<std::vector<std::int64_t>> samples;  // Of the functions `a`, `b` and so on, in x.py.
  Type period_type{};
  std::int64_t period = 0;
  std::string default_type{};
  std::vector<std::pair<std::string, std::string>> labels{};

  [[nodiscard]] std::string bytes() const {
    std::string bytes;
    protozero::pbf_writer top(bytes);
    std::vector<std::string> strings{""};
    const auto string = [&](const std::string& text) {
      strings.push_back(text);
      return strings.size() - 1;
    };
    const auto add_pair = [&](protozero::pbf_writer& parent, std::uint32_t field, const Type& pair) {
      protozero::pbf_writer message(parent, field);
      message.add_uint64(1, string(pair.first));
      message.add_uint64(2, string(pair.second));
    };
    for (const Type& type : types) add_pair(top, 1, type);
    add_pair(top, 11, period_type);
    top.add_int64(10, 2'000'000'000);
    top.add_int64(12, period);
    top.add_uint64(14, string(default_type));
    protozero::pbf_writer(top, 3).add_uint64(1, 1);
    for (std::uint64_t id = 1; id <= samples.size(); ++id) {
      {
        protozero::pbf_writer function(top, 5);
        function.add_uint64(1, id);
        function.add_uint64(2, string({static_cast<char>('a' + id - 1)}));
        function.add_uint64(4, string("x.py"));
      }
      {
        protozero::pbf_writer location(top, 4);
        location.add_uint64(1, id);
        location.add_uint64(2, 1);
        protozero::pbf_writer(location, 4).add_uint64(1, id);
      }
      protozero::pbf_writer sample(top, 2);
      sample.add_uint64(1, id);
      for (const std::int64_t value : samples[id - 1]) sample.add_int64(2, value);
      for (const auto& label : labels) add_pair(sample, 3, label);
    }
    for (const std::string& text : strings) top.add_string(6, text);
    return bytes;
  }

  [[nodiscard]] Profile read() const { return profile_in(bytes()); }
};

const std::vector<Type> kGo{{"samples", "count"}, {"cpu", "nanoseconds"}};
const std::vector<Type> kDatadog{
    {"cpu-time", "nanoseconds"}, {"cpu-samples", "count"}, {"wall-time", "nanoseconds"}, {"wall-samples", "count"}};

TEST_CASE("another profiler's samples keep their time and rate") {
  for (const Foreign& file :
       {Foreign{kGo, {{3, 30'000'000}, {1, 10'000'000}}},
        Foreign{{{"cpu-samples", "count"}}, {{3}, {1}}, {"time", "milliseconds"}, 10},
        Foreign{{{"cpu", "nanoseconds"}}, {{30'000'000}, {10'000'000}}, {"cpu", "nanoseconds"}, 10'000'000},
        Foreign{kDatadog, {{30'000'000, 3, 0, 0}, {10'000'000, 1, 0, 0}}}}) {
    const Profile profile = file.read();
    CHECK(collapsed(profile) == "a (x.py:0) 3\nb (x.py:0) 1\n");
    CHECK(profile.recording.interval() == 10ms);
    CHECK(describe_recording(profile) == "4 samples in 2.00 s of cpu time, at 100 Hz");
    CHECK(profile.stacks.function(0).kind == FrameKind::Python);
  }
}

TEST_CASE("samples of unequal times are weighed by their time") {
  Foreign datadog{kDatadog, {{9'000, 1, 10'000, 1}, {0, 1, 70'000, 1}, {1'000, 1, 20'000, 1}}};
  CHECK(collapsed(datadog.read()) == "a (x.py:0) 9000\nc (x.py:0) 1000\n");
  CHECK(datadog.read().recording.interval() == 1ns);
  CHECK_THAT(warnings_of(datadog.bytes()), contains("`cpu-time` are read, and `wall-time` are left out"));
  datadog.default_type = "wall-time";
  CHECK(datadog.read().total() == Tally{0, 100'000});
  CHECK(datadog.read().recording.mode == Mode::Wall);

  const Profile austin = Foreign{{{"Wall time", "\xCE\xBCs"}}, {{1003}, {250}}}.read();
  CHECK(describe_recording(austin) == "Not samples but weights, of wall time, in units of 1e-06 s: 1,253 in 2.00 s");
  Profile both = datadog.read();
  REQUIRE(merge(both, austin));
  CHECK(both.total().weight == 1'353'000);
}

TEST_CASE("what is neither samples nor time says what it is, also when saved") {
  const Profile goroutines = Foreign{{{"goroutine", "count"}}, {{7}, {1}}, {"goroutine", "count"}, 1}.read();
  std::ostringstream saved;
  write_pprof(goroutines, saved);
  CHECK_THAT(describe_recording(profile_in(saved.str())), contains("of goroutine (count): 8"));
  CHECK(!goroutines.recording.is_timed());
  const Profile heap = Foreign{{{"alloc_objects", "count"}, {"inuse_space", "bytes"}}, {{1, 4096}}}.read();
  CHECK(heap.total().weight == 4096);
  CHECK(!check_same_kind(heap.recording, goroutines.recording));
  CHECK(!check_same_kind(heap.recording, Recording()));
}

TEST_CASE("another profiler's labels name the thread") {
  Foreign file{kGo, {{1, 1}}};
  file.labels = {{"thread id", "140000"}, {"thread native id", "43"}, {"thread name", "worker"}};
  CHECK(collapsed(regroup(file.read(), {true, false})) == "worker (thread 43);a (x.py:0) 1\n");
  file.labels = {{"Thread ID", "0:43"}, {"Process ID", "42"}};
  const ProfiledThread thread = ThreadList(file.read()).threads.at(0);
  CHECK(std::pair(thread.pid, thread.tid) == std::pair<Pid, Pid>(42, 43));
}

TEST_CASE("a file without ticks keeps the time of its samples when it is merged with one of ours") {
  Profile ours = profile_in("f 100");
  ours.recording.mode = Mode::Cpu;
  ours.recording.rate = 100;
  ours.recording.seconds = 1;
  ours.recording.ticks = 100;
  REQUIRE(merge(ours, Foreign{kGo, {{3, 30'000'000}}}.read()));
  CHECK(ours.recording.interval() == 10ms);
}

TEST_CASE("whatever the counts and the period, a pprof file's total time is kept") {
  std::mt19937 random(1);
  for (int round = 0; round < 500; ++round) {
    const auto period = static_cast<std::int64_t>(1000 * (1 + random() % 5000));
    Foreign file{kGo, {}, {"cpu", "nanoseconds"}, random() % 2 == 0 ? period : 0};
    const auto unevenness = random() % 3;
    double total = 0;
    for (auto left = 1 + random() % 5; left > 0; --left) {
      const auto count = static_cast<std::int64_t>(1 + random() % 9);
      const auto extra = static_cast<std::int64_t>(unevenness == 0 ? 0 : random() % 1000);
      file.samples.push_back({count, count * period + extra * (unevenness == 1 ? 1 : period)});
      total += static_cast<double>(file.samples.back()[1]);
    }
    const Profile profile = file.read();
    CHECK(profile.total().weight == Approx(total).epsilon(2e-3));
  }
}

}  // namespace
}  // namespace pystack::test
