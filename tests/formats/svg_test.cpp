#include "formats/svg/writer.h"

#include <sstream>
#include <string>
#include <vector>

#include "catch.h"
#include "fixtures/profiles.h"
#include "formats/flame_colors.h"
#include "formats/svg/flame_layout.h"

namespace pystack {
namespace {

using Strings = std::vector<std::string>;

FrameId frame(Profile& profile, const std::string& name, int line = 1, int first_line = 1) {
  return profile.stacks.intern(Frame{profile.stacks.intern({FrameKind::Python, name, "a.py", first_line}), line});
}

void add(Profile& profile, const Strings& names, std::uint64_t count) {
  StackId stack = kEmptyStack;
  for (const std::string& name : names) stack = profile.stacks.push(stack, frame(profile, name));
  test::add_samples(profile, {kNoTags, stack}, count);
}

std::string svg_of(const Profile& profile) {
  std::ostringstream out;
  write_svg(profile, out);
  return out.str();
}

// Each box as `name depth start+samples`.
Strings describe(const Profile& profile, const FlameLayout& layout) {
  Strings boxes;
  for (const FlameBox& box : layout.boxes) {
    std::ostringstream text;
    text << profile.stacks.function(profile.stacks.frame(box.frame).function).name << ' ' << box.depth << ' '
         << box.start << '+' << box.tally.weight;
    boxes.push_back(text.str());
  }
  return boxes;
}

std::size_t occurrences(const std::string& text, const std::string& part) {
  std::size_t count = 0;
  for (std::size_t at = text.find(part); at != std::string::npos; at = text.find(part, at + 1)) ++count;
  return count;
}

Function in_file(const std::string& file) { return {FrameKind::Python, "f", file, 1}; }

TEST_CASE("Flame layout puts callees under their caller, in the order of their names", "[svg]") {
  Profile profile;
  add(profile, {"z"}, 1);
  add(profile, {"main", "b", "c"}, 3);
  add(profile, {"main", "a"}, 2);
  add(profile, {"main"}, 4);
  add(profile, {"main", "never", "sampled"}, 0);
  const FlameLayout layout = lay_out_flames(profile, 5);
  CHECK(describe(profile, layout) == Strings{"main 1 0+9", "a 2 0+2", "b 2 2+3", "c 3 2+3", "z 1 9+1"});
  CHECK(layout.total.samples == 10);
  CHECK(layout.depth == 3);
  CHECK(layout.left_out == 0);
}

TEST_CASE("Flame layout merges frames that read the same, and sorts lines as numbers", "[svg]") {
  Profile profile;
  test::add_samples(profile, {kNoTags, profile.stacks.push(kEmptyStack, frame(profile, "f", 10, 1))}, 1);
  test::add_samples(profile, {kNoTags, profile.stacks.push(kEmptyStack, frame(profile, "f", 10, 2))}, 2);
  test::add_samples(profile, {kNoTags, profile.stacks.push(kEmptyStack, frame(profile, "f", 9, 1))}, 4);
  CHECK(describe(profile, lay_out_flames(profile, 10)) == Strings{"f 1 0+4", "f 1 4+3"});
}

TEST_CASE("Flame layout leaves out the narrowest boxes, then the deepest, and moves no other", "[svg]") {
  Profile profile;
  add(profile, {"a"}, 1);
  add(profile, {"b"}, 1);
  add(profile, {"c", "d", "e"}, 5);

  const FlameLayout tied = lay_out_flames(profile, 4);
  CHECK(describe(profile, tied) == Strings{"c 1 2+5", "d 2 2+5", "e 3 2+5"});
  CHECK(tied.left_out == 2);
  CHECK(tied.widest_left_out.samples == 1);

  const FlameLayout shallow = lay_out_flames(profile, 2);
  CHECK(describe(profile, shallow) == Strings{"c 1 2+5", "d 2 2+5"});
  CHECK(shallow.depth == 2);
  CHECK(shallow.widest_left_out.samples == 5);
}

TEST_CASE("The origin of a function follows from its path", "[svg]") {
  for (const char* file : {"app.py", "<string>", "/srv/lib/python3_tools/a.py", "/srv/my-site-packages/a.py"}) {
    CHECK(origin_of(in_file(file)) == Origin::User);
  }
  for (const char* file : {"/v/lib/python3.12/site-packages/a/b.py", "/usr/lib/python3/dist-packages/a.py"}) {
    CHECK(origin_of(in_file(file)) == Origin::Package);
  }
  for (const char* file : {"<frozen importlib._bootstrap>", "/usr/lib/python3.11/json/decoder.py",
                           "/usr/lib64/python3.13t/os.py", "/opt/lib/python311.zip/os.py"}) {
    CHECK(origin_of(in_file(file)) == Origin::StandardLibrary);
  }
  CHECK(origin_of({FrameKind::Marker, "<GC>", "", kNoLine}) == Origin::Marker);
  CHECK(origin_of({FrameKind::Group, "thread 1", "", kNoLine}) == Origin::Group);
}

TEST_CASE("A colour depends on the name and the origin alone", "[svg]") {
  const std::string color = function_color(in_file("a.py"));
  CHECK(color == function_color({FrameKind::Python, "f", "b.py", 7}));
  CHECK(color != function_color({FrameKind::Python, "g", "a.py", 1}));
  CHECK(color != function_color(in_file("<frozen os>")));
}

TEST_CASE("An SVG frame is as wide as its share, and has a tooltip", "[svg]") {
  Profile profile;
  add(profile, {"main", "a"}, 1);
  add(profile, {"main", "b"}, 1500);
  add(profile, {"main"}, 499);
  const std::string svg = svg_of(profile);
  CHECK_THAT(
      svg, contains(R"(<svg x="0.0500%" y="38" width="75.0000%" height="18" data-start="1" )"
                    R"(data-weight="1500" data-samples="1500"><title>b (a.py:1)&#10;1,500 samples (75.00%)</title>)"));
  CHECK_THAT(svg, contains("<title>all&#10;2,000 samples (100.00%)</title>"));
  CHECK_THAT(svg, contains("<title>a (a.py:1)&#10;1 sample (0.05%)</title>"));
  CHECK_THAT(svg, contains(">b (a.py:1)</text>") && !contains(">a (a.py:1)</text>"));
}

TEST_CASE("The SVG header has the subject, the recording, its losses and the origins in use", "[svg]") {
  Profile profile;
  profile.recording = {.subject = "python a.py", .rate = 100, .seconds = 2, .ticks = 200, .lost = 3};
  add(profile, {"main"}, 197);
  const std::string svg = svg_of(profile);
  CHECK_THAT(svg, contains(">python a.py</text>"));
  CHECK_THAT(svg, contains(">197 samples in 2.00 s"));
  CHECK_THAT(svg, contains("could not be read: 3</text>"));
  CHECK_THAT(svg, contains("Your code") && !contains("Standard library") && !contains("Frames left out"));
}

TEST_CASE("Names stay text in an SVG", "[svg]") {
  const std::string hostile = "<script>]]>&\"'{}\n\x1b\xed\xa0\x80\xff\xef\xbf\xbf\xf0\x9f\x94\xa5";
  const std::string escaped = "&lt;script&gt;]]&gt;&amp;\"'{}\\x0a\\x1b\\ud800\\udcff\\uffff\xf0\x9f\x94\xa5";
  Profile profile;
  profile.recording.subject = hostile;
  add(profile, {hostile}, 1);
  const std::string svg = svg_of(profile);
  CHECK_THAT(svg, contains(">" + escaped + "</text>"));
  CHECK_THAT(svg, contains(">" + escaped + " (a.py:1)</text>"));
  CHECK(occurrences(svg, "<script>") == 1);
  CHECK(occurrences(svg, "]]>") == 0);
}

TEST_CASE("The SVG of an empty profile says so", "[svg]") {
  const std::string svg = svg_of(Profile{});
  CHECK_THAT(svg, contains("There are no samples") && !contains("data-samples") && !contains("<script>"));
  CHECK(occurrences(svg, "<svg ") == occurrences(svg, "</svg>"));
}

TEST_CASE("An SVG holds a stack of 20,000 frames without nesting them", "[svg]") {
  Profile profile;
  add(profile, Strings(20'000, "recurse"), 1);
  const std::string svg = svg_of(profile);
  CHECK(occurrences(svg, ">recurse (a.py:1)</text></svg>\n") == 20'000);
  CHECK(occurrences(svg, R"(y="380000")") == 1);
}

TEST_CASE("The SVG of 100,000 stacks is small, and says what it leaves out", "[svg]") {
  Profile profile;
  for (int index = 0; index < 100'000; ++index) add(profile, {"main", std::to_string(index)}, index < 20'000 ? 2 : 1);
  const std::string svg = svg_of(profile);
  CHECK(occurrences(svg, " data-samples=") == 20'002);
  CHECK(occurrences(svg, "none wider than 1 sample (&lt;0.01%), because the graph holds at most 25,000: 80,000") == 1);
  CHECK(svg.size() < 5'000'000);
}

TEST_CASE("An SVG does not depend on the order in which stacks were seen", "[svg]") {
  Profile forward;
  add(forward, {"a", "b"}, 1);
  add(forward, {"c"}, 2);
  Profile backward;
  add(backward, {"c"}, 2);
  add(backward, {"a", "b"}, 1);
  CHECK(svg_of(forward) == svg_of(backward));
}

}  // namespace
}  // namespace pystack
