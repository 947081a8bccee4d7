#include "record/rotation_hook.h"

#include <atomic>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <random>
#include <set>
#include <sstream>

#include "base/text.h"
#include "catch.h"

namespace pystack {
namespace {

using namespace std::chrono_literals;
namespace fs = std::filesystem;
using Names = std::vector<std::string>;

// A RotationHook on real files in a temporary folder, with a fake clock and a fake command. The command fails on a
// file whose name begins with "bad", and uses up its time limit on one whose name begins with "slow".
class HookLab {
 public:
  struct Run {
    std::string line;
    std::string path;
    Names variables;
    Duration limit;
  };

  // The first run of the command does not return until `finish`, so that all later periods are in the queue by then.
  explicit HookLab(RotationHookOptions options) {
    fs::create_directory(folder_);
    hook_.emplace(std::move(options), RotationHook::System{[this] { return now(); },
                                                           [this](const std::string& line, const std::string& path,
                                                                  const Names& variables, Duration limit) {
                                                             return run({line, path, variables, limit});
                                                           }});
  }
  HookLab(const HookLab&) = delete;
  HookLab& operator=(const HookLab&) = delete;

  ~HookLab() {
    finish();
    std::cerr.rdbuf(real_stderr_);
    std::error_code ignored;
    fs::remove_all(folder_, ignored);
  }

  void add_period(const Names& names, const Recording& recording = {}) {
    Names paths;
    for (const std::string& name : names) std::ofstream(paths.emplace_back(path_of(name))) << name;
    hook_->add(std::move(paths), recording);
  }

  void wait_for_first_run() { first_run_started_.get_future().wait(); }
  void finish() { hook_.reset(); }

  [[nodiscard]] std::string path_of(const std::string& name) const { return (folder_ / name).string(); }
  [[nodiscard]] const std::vector<Run>& runs() const { return runs_; }
  [[nodiscard]] std::string warnings() const { return stderr_.str(); }

  [[nodiscard]] Names files_run() const {
    Names names;
    for (const Run& next : runs_) names.push_back(fs::path(next.path).filename().string());
    return names;
  }

  [[nodiscard]] Names files_left() const {
    std::set<std::string> names;
    for (const auto& entry : fs::directory_iterator(folder_)) names.insert(entry.path().filename().string());
    return {names.begin(), names.end()};
  }

 private:
  // The hook first reads the clock in its destructor, to set the deadline for the files that are left.
  Instant now() {
    const Instant present = time_;
    if (!is_closing_.exchange(true)) closing_.set_value();
    return present;
  }

  Result<void> run(const Run& next) {
    runs_.push_back(next);
    if (runs_.size() == 1) {
      first_run_started_.set_value();
      closing_.get_future().wait();
    }
    const std::string name = fs::path(next.path).filename().string();
    time_ = time_.load() + (name.starts_with("slow") ? next.limit : 1s);
    if (name.starts_with("slow")) return fail(ErrorKind::CommandNotRunnable, "was killed");
    if (name.starts_with("bad")) return fail(ErrorKind::CommandNotRunnable, "ended with status 7");
    return {};
  }

  fs::path folder_ = fs::absolute(fs::temp_directory_path()) / ("hook-" + std::to_string(std::random_device()()));
  std::ostringstream stderr_;
  std::streambuf* real_stderr_ = std::cerr.rdbuf(stderr_.rdbuf());
  std::atomic<Instant> time_{Instant(100s)};
  std::atomic<bool> is_closing_ = false;
  std::promise<void> closing_;
  std::promise<void> first_run_started_;
  std::vector<Run> runs_;
  std::optional<RotationHook> hook_;
};

TEST_CASE("rotation hook: files reach the command one by one, in order, and stay") {
  HookLab lab({"upload", {}, {}});
  lab.add_period({"1.svg", "1.html"});
  lab.add_period({"2.svg", "2.html"});
  lab.finish();
  CHECK(lab.files_run() == Names{"1.svg", "1.html", "2.svg", "2.html"});
  CHECK(lab.files_left().size() == 4);
  CHECK(lab.warnings().empty());
}

TEST_CASE("rotation hook: the command gets the file, the period and the labels") {
  Recording recording;
  recording.start += 1000500ms;
  recording.seconds = 60;
  recording.labels = {{"app", "shop"}, {"zone", "a"}};
  HookLab lab({"upload", {}, {}});
  lab.add_period({"1"}, recording);
  lab.wait_for_first_run();
  lab.finish();
  const HookLab::Run& run = lab.runs().at(0);
  CHECK(run.line == "upload \"$1\"");
  CHECK(run.path == lab.path_of("1"));
  CHECK(run.limit == 30s);
  CHECK(run.variables == Names{"PYSTACK_FROM=1000", "PYSTACK_UNTIL=1060", "PYSTACK_LABELS=app=shop,zone=a",
                               "PYSTACK_FILE=" + lab.path_of("1")});
}

TEST_CASE("rotation hook: a pipeline or a list must name the file itself") {
  for (const char* command : {"upload", "gzip <\"$1\" | send", "a; b $PYSTACK_FILE"}) CHECK(gets_the_file(command));
  for (const char* command : {"a | b", "a # b", "a | awk '{print $1}'"}) CHECK_FALSE(gets_the_file(command));
}

TEST_CASE("rotation hook: a failure is reported, keeps its file, and does not stop later files") {
  HookLab lab({"upload", {}, 0});
  lab.add_period({"bad1", "1"});
  lab.add_period({"2"});
  lab.finish();
  CHECK(lab.files_run() == Names{"bad1", "1", "2"});
  CHECK(lab.files_left() == Names{"bad1"});
  CHECK(lab.warnings() ==
        "warning: the command of --on-rotate ended with status 7. " + printable(lab.path_of("bad1")) + " is kept.\n");
}

TEST_CASE("rotation hook: at the end, all files that are left share one time limit") {
  HookLab lab({"upload", 10s, 0});
  lab.add_period({"1"});
  lab.wait_for_first_run();
  for (const char* name : {"2", "slow3", "4"}) lab.add_period({name});
  lab.finish();
  std::vector<Duration> limits;
  for (const HookLab::Run& run : lab.runs()) limits.push_back(run.limit);
  CHECK(limits == std::vector<Duration>{10s, 9s, 8s});
  CHECK(lab.files_left() == Names{"4", "slow3"});
  CHECK_THAT(lab.warnings(), contains("was killed") && contains("had no time left"));
}

TEST_CASE("rotation hook: --keep counts failed periods apart from the others") {
  HookLab lab({"upload", {}, 2});
  for (const char* name : {"bad1", "bad2", "bad3", "4", "5", "6"}) lab.add_period({name});
  lab.finish();
  CHECK(lab.files_left() == Names{"5", "6", "bad2", "bad3"});
  CHECK_THAT(lab.warnings(), contains("--keep 2 removed " + printable(lab.path_of("bad1"))));
}

TEST_CASE("rotation hook: --keep never removes a file that still waits for the command") {
  HookLab lab({"upload", {}, 1});
  for (const char* name : {"1", "2", "3"}) lab.add_period({name});
  lab.wait_for_first_run();
  CHECK(lab.files_left() == Names{"1", "2", "3"});
  lab.finish();
  CHECK(lab.files_left() == Names{"3"});
}

TEST_CASE("rotation hook: without a command, --keep removes whole periods at once") {
  HookLab lab({"", {}, 1});
  lab.add_period({"1.html", "1.svg"});
  lab.add_period({"2.html", "2.svg"});
  CHECK(lab.files_left() == Names{"2.html", "2.svg"});
  lab.finish();
  CHECK(lab.runs().empty());
}

TEST_CASE("rotation hook: past 16 waiting periods, the oldest is skipped and its file is kept") {
  HookLab lab({"upload", {}, 0});
  lab.add_period({"0"});
  lab.wait_for_first_run();
  Names expected{"0"};
  for (int period = 1; period <= 18; ++period) {
    lab.add_period({std::to_string(period)});
    if (period > 2) expected.push_back(std::to_string(period));
  }
  lab.finish();
  CHECK(lab.files_run() == expected);
  CHECK(lab.files_left() == Names{"1", "2"});
  CHECK_THAT(lab.warnings(), contains("16 files behind, and skips " + printable(lab.path_of("2"))));
}

}  // namespace
}  // namespace pystack
