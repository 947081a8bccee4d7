#include "formats/html/idle_threads.h"

#include <string>
#include <vector>

#include "catch.h"

namespace pystack {
namespace {

using Names = std::vector<std::string>;

Function standard(const std::string& name, const std::string& file) {
  return {FrameKind::Python, name, "/usr/lib/python3.12/" + file, 1};
}

Function own(const std::string& name) { return {FrameKind::Python, name, "/srv/app.py", 1}; }

void add(Profile& profile, TagSetId tags, const std::vector<Function>& calls, Tally tally = counted(1)) {
  StackId stack = kEmptyStack;
  for (const Function& function : calls) {
    stack = profile.stacks.push(stack, profile.stacks.intern(Frame{profile.stacks.intern(function), 7}));
  }
  profile.add({tags, stack}, tally);
}

Names idle_names(const Profile& profile) {
  Names names;
  for (const ProfiledThread& thread : find_idle_threads(profile)) names.push_back(thread.name);
  return names;
}

TEST_CASE("A thread is idle by the weight of its waits, whatever its other tags", "[idle]") {
  Profile profile;
  const Function wait = standard("Condition.wait", "threading.py");
  const Function futex{FrameKind::Native, "futex_wait", "", kNoLine, "libc.so.6"};
  const TagSetId waiter = tags_for(profile.tags, {1, 2, "waiter"});
  add(profile, waiter, {wait, futex}, {1, 995});
  add(profile, profile.tags.with(waiter, "job", "rare"), {own("work")}, {50, 5});
  const TagSetId worker = tags_for(profile.tags, {1, 3, "worker"});
  add(profile, worker, {wait}, {1000, 980});
  add(profile, worker, {own("work")}, {1, 20});
  CHECK(idle_names(profile) == Names{"waiter"});

  profile.recording.rate = 100;
  profile.recording.mode = Mode::Cpu;
  CHECK(idle_names(profile).empty());
}

TEST_CASE("A line that only sleeps makes a thread idle, if the profile has its text", "[idle]") {
  Profile profile;
  add(profile, tags_for(profile.tags, {1, 2, "heartbeat"}), {own("beat")});
  CHECK(idle_names(profile).empty());
  profile.sources["/srv/app.py"] = {{7, "    time.sleep(5)"}};
  CHECK(idle_names(profile) == Names{"heartbeat"});
}

TEST_CASE("A main thread is idle only if it joins threads or waits for a pool's job", "[idle]") {
  Profile profile;
  const Function loop = standard("worker", "multiprocessing/pool.py");
  const Function get = standard("SimpleQueue.get", "multiprocessing/queues.py");
  const Function receive = standard("Connection._recv", "multiprocessing/connection.py");
  const auto main_of = [&](Pid pid, const char* name) { return tags_for(profile.tags, {pid, 100 - pid, name, true}); };
  add(profile, main_of(1, "joins"), {own("main"), standard("Thread.join", "threading.py")});
  add(profile, main_of(2, "has no job"), {loop, get, receive});
  add(profile, main_of(3, "waits in a job"), {loop, own("job"), get, receive});
  add(profile, main_of(4, "waits for a child"), {standard("Popen._try_wait", "subprocess.py")});
  CHECK(idle_names(profile) == Names{"joins", "has no job"});
}

}  // namespace
}  // namespace pystack
