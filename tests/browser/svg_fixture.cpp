// Prints the flame graph of a profile that flame_graph.test.mjs knows: `svg_fixture [known|deep|wide|empty]`.
#include <exception>
#include <iostream>
#include <string>
#include <string_view>
#include <vector>

#include "fixtures/profiles.h"
#include "formats/svg/writer.h"

namespace pystack {
namespace {

FrameId frame(Profile& profile, const std::string& name, const std::string& file = "app.py") {
  return profile.stacks.intern(Frame{profile.stacks.intern(Function{FrameKind::Python, name, file, 1}), 1});
}

void add(Profile& profile, const std::vector<std::string>& names, std::uint64_t count) {
  StackId stack = kEmptyStack;
  for (const std::string& name : names) stack = profile.stacks.push(stack, frame(profile, name));
  test::add_samples(profile, {kNoTags, stack}, count);
}

// 1,000 samples.
void add_known(Profile& profile) {
  profile.recording.subject = "python </title><script>window.injected = 1</script>";
  profile.recording.lost = 3;
  add(profile, {"main", "parse"}, 95);
  add(profile, {"main", "parse", "tiny"}, 5);
  add(profile, {"main", "parse", "walk"}, 100);
  add(profile, {"main", "parse", "walk", "walk"}, 200);
  add(profile, {"main", "render"}, 150);
  add(profile, {"main", "render", "walk"}, 100);
  for (const char* name : {"<script>window.injected = 1</script>", "]]><!--", R"("' onload="window.injected = 1)",
                           "&amp; &", "two\nlines\x1b[31m", "lone \xed\xa0\x80 \xff", "astral \xf0\x9f\x94\xa5"}) {
    add(profile, {"names", name}, 50);
  }
}

void add_deep(Profile& profile) {
  std::vector<std::string> names(19'999, "recurse");
  add(profile, names, 1);
  names.emplace_back("bottom");
  add(profile, names, 1);
}

// 100,000 distinct stacks, of 1 to 5 samples.
void add_wide(Profile& profile) {
  for (std::uint64_t index = 0; index < 100'000; ++index) {
    add(profile, {"group" + std::to_string(index / 1000), "leaf" + std::to_string(index % 1000)}, index % 5 + 1);
  }
}

}  // namespace
}  // namespace pystack

int main(int argc, char** argv) try {
  const std::string_view name = argc > 1 ? argv[1] : "known";
  pystack::Profile profile;
  if (name == "known") {
    pystack::add_known(profile);
  } else if (name == "deep") {
    pystack::add_deep(profile);
  } else if (name == "wide") {
    pystack::add_wide(profile);
  } else if (name != "empty") {
    std::cerr << "usage: svg_fixture [known|deep|wide|empty]\n";
    return 2;
  }
  pystack::write_svg(profile, std::cout);
  return std::cout.flush() ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << "svg_fixture: " << error.what() << '\n';
  return 1;
}
