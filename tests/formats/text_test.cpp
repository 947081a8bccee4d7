#include "catch.h"
#include "fixtures/profiles.h"
#include "formats/text/summary.h"

namespace pystack::test {

TEST_CASE("a name cannot break a collapsed line") {
  Profile profile;
  add_samples(profile, {kNoTags, stack_of(profile, {{"a;b\nc", kNoLine}})}, 2);
  CHECK(collapsed(profile) == "a\\x3bb\\x0ac (app.py:0) 2\n");
}

TEST_CASE("stacks that read alike share a collapsed line") {
  Profile profile;
  for (const int first_line : {1, 2}) {
    const FunctionId function = profile.stacks.intern(Function{FrameKind::Python, "<lambda>", "app.py", first_line});
    add_samples(profile, {kNoTags, profile.stacks.push(kEmptyStack, profile.stacks.intern(Frame{function, 2}))}, 3);
  }
  CHECK(collapsed(profile) == "<lambda> (app.py:2) 6\n");
}

TEST_CASE("a rate too large for an integer is shown as the largest that is kept") {
  Profile profile;
  profile.recording.rate = 1e300;
  CHECK(describe_recording(profile) ==
        "0 samples in 0.00 s of wall time, at 0 Hz of the 1,000,000,000,000,000,000 Hz asked for");
}

TEST_CASE("the summary gives shares, the rate and every loss") {
  Profile profile;
  add_samples(profile, {kNoTags, stack_of(profile, {{"main", 2}, {"work", 5}})}, 1500);
  add_samples(profile, {kNoTags, stack_of(profile, {{"main", 3}})}, 500);
  profile.recording.rate = 1000;
  profile.recording.seconds = 2.5;
  profile.recording.ticks = 2000;
  const std::string opening =
      " share  your line, with the libraries that it calls\n"
      " 75.0%  work (app.py:5)\n"
      " 25.0%  main (app.py:3)\n\n"
      "   own   total  function\n"
      " 75.0%   75.0%  work (app.py:1)\n"
      " 25.0%  100.0%  main (app.py:1)\n"
      "2,000 samples in 2.50 s of wall time, at 800 Hz of the 1,000 Hz asked for\n";
  CHECK(summarize(profile) == opening + "No samples were lost.\n");
  profile.recording.missed_ticks = 500;
  profile.recording.lost = 3;
  CHECK(summarize(profile) == opening +
                                  "Ticks missed (20.0%), because the sampler could not run in time: 500\n"
                                  "Samples lost, because the thread could not be read: 3\n");
}

}  // namespace pystack::test
