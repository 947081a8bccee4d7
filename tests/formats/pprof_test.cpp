#include "formats/pprof/writer.h"

#include "fixtures/random_profile.h"
#include "fixtures/reading.h"
#include "formats/formats.h"
#include "formats/gzip.h"
#include "formats/reading/byte_source.h"
#include "profile/transform/merge.h"

namespace pystack::test {
namespace {

std::string written(const Profile& profile, const char* format) {
  std::ostringstream out;
  format_named(format)->write(profile, out);
  return out.str();
}

std::string unpacked(const std::string& packed) {
  std::istringstream in(packed);
  std::string bytes;
  input::ByteSource(in).read_rest(bytes);
  return bytes;
}

std::string packed(const std::string& bytes) {
  std::ostringstream out;
  GzipWriter(out, 1).write(bytes, true);
  return out.str();
}

std::string slots_of(const Profile& profile) {
  std::string text;
  for (const auto& [start, end, ticks, covered] : profile.timeline.slots()) {
    text += fmt::format("{}-{} {} {}\n", start.count(), end.count(), ticks, covered.count());
  }
  return text;
}

TEST_CASE("pprof and HTML give back all of a profile") {
  for (unsigned seed = 0; seed < 12; ++seed) {
    Profile profile = random_profile(seed, 400, seed % 2 == 0 ? 32 : Timeline::kCapacity);
    if (seed % 3 == 0) REQUIRE(merge(profile, random_profile(seed + 1, 100)));
    profile.recording.mode = Mode::Gil;
    profile.recording.rate = 0.1;
    profile.recording.children_left_out = true;
    for (const Counter& counter : kCounters) profile.recording.*counter.member += counter.name.size();
    profile.sources["/srv/app (2)/main.py"] = {{1, "\tx = '</script>'"}, {3, ""}};

    for (const std::string format : {"pprof", "html"}) {
      const Profile back = profile_in(written(profile, format.c_str()));
      CHECK(counts_of(back) == counts_of(profile));
      CHECK(timed_counts_of(back, true) == timed_counts_of(profile, true));
      CHECK(slots_of(back) == slots_of(profile));
      CHECK(back.sources == (format == "html" ? profile.sources : Sources()));
      const Recording& recording = back.recording;
      CHECK(recording.subject == profile.recording.subject);
      CHECK(recording.mode == Mode::Gil);
      CHECK(recording.rate == 0.1);
      CHECK(recording.seconds == Approx(profile.recording.seconds));
      CHECK(recording.covered_seconds == profile.recording.covered_seconds);
      CHECK(recording.hole_seconds == profile.recording.hole_seconds);
      CHECK(recording.start == profile.recording.start);
      CHECK(recording.labels == profile.recording.labels);
      CHECK(recording.children_left_out);
      for (const Counter& counter : kCounters) CHECK(recording.*counter.member == profile.recording.*counter.member);
    }
  }
}

TEST_CASE("a profile without times or samples stays one") {
  CHECK(!profile_in(written(profile_in("a;b 3"), "pprof")).recording.is_timed());
  CHECK(profile_in(written(Profile(), "pprof")).total().samples == 0);
}

TEST_CASE("gzip is looked through, over several members") {
  CHECK(profile_in(packed("a 1\n") + packed("b 2\n")).total().samples == 3);
  CHECK(profile_in(unpacked(written(profile_in("a 3"), "pprof"))).total().samples == 3);
}

TEST_CASE("a file that is cut or changed is refused, with the place") {
  const Profile profile = random_profile(1, 30);
  const std::string whole = written(profile, "pprof");
  for (std::size_t size = 2; size < whole.size(); ++size) {
    CHECK_THAT(refusal_of(whole.substr(0, size)), contains(fmt::format("cut short at byte {}.", size)));
  }
  std::string changed = whole;
  ++changed[whole.size() / 2];
  CHECK_THAT(refusal_of(changed), contains(" at byte "));

  std::string page = written(profile, "html");
  const std::size_t inside = page.find("H4sI") + 100;
  CHECK_THAT(refusal_of(page.substr(0, inside)), contains(fmt::format("byte {}: the page is cut short", inside)));
  page[inside] = '!';
  CHECK_THAT(refusal_of(page), contains(fmt::format("byte {}: the profile in the page is damaged", inside)));
  CHECK_THAT(refusal_of("<!DOCTYPE html><p>"), contains("holds no profile"));
}

TEST_CASE("a later version is refused") {
  std::string bytes = unpacked(written(Profile(), "pprof"));
  bytes[bytes.find("#pystack-sample=2") + 16] = '3';
  CHECK_THAT(refusal_of(bytes), contains("a later release"));
}

TEST_CASE("whatever pprof data is accepted is a sound profile") {
  const std::string whole = unpacked(written(random_profile(2, 12), "pprof"));
  std::mt19937 random(1);
  int accepted = 0;
  for (int round = 0; round < 1500; ++round) {
    std::string bytes = whole;
    for (auto count = 1 + random() % 3; count > 0; --count)
      bytes[random() % bytes.size()] = static_cast<char>(random());
    Result<Profile> profile = try_reading(bytes);
    if (!profile) continue;
    ++accepted;
    for (const char* format : {"speedscope", "firefox", "chrometrace", "text"}) written(*profile, format);
    REQUIRE(profile_in(written(*profile, "pprof")).total().samples == profile->total().samples);
    if (profile->timeline.empty()) continue;
    profile->timeline.coarsen_to(4);
    REQUIRE(timed_counts_of(*profile) == counts_of(*profile));
  }
  CHECK(accepted > 50);
  CHECK(accepted < 1200);
}

}  // namespace
}  // namespace pystack::test
