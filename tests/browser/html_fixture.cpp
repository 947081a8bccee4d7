// Prints the report of a profile that the tests beside this file know: `html_fixture NAME`.
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <exception>
#include <functional>
#include <iostream>
#include <map>
#include <random>
#include <string>
#include <vector>

#include "fixtures/profiles.h"
#include "formats/diff/writers.h"
#include "formats/html/writer.h"

namespace pystack {
namespace {

using namespace std::chrono_literals;
using Calls = std::vector<std::pair<Function, int>>;

const char* const kHostile = "</script><script>window.injected = 1</script><!--\"';\n\x1b[31m\xff\xf0\x9f\x94\xa5";

Function python(const std::string& name, const std::string& file = "/srv/app.py", int line = 1) {
  return {FrameKind::Python, name, file, line};
}

StackId stack_of(StackTable& stacks, const Calls& calls) {
  StackId stack = kEmptyStack;
  for (const auto& [function, line] : calls)
    stack = stacks.push(stack, stacks.intern(Frame{stacks.intern(function), line}));
  return stack;
}

StackId stack_of(Profile& profile, const Calls& calls) { return stack_of(profile.stacks, calls); }

std::vector<TagSetId> add_threads(Profile& profile, const std::vector<ProfiledThread>& threads) {
  std::vector<TagSetId> tags;
  tags.reserve(threads.size());
  for (const ProfiledThread& thread : threads) tags.push_back(tags_for(profile.tags, thread));
  return tags;
}

// At 100 Hz.
void record(Profile& profile, int ticks, const std::function<void(int)>& tick) {
  profile.recording.rate = 100;
  profile.recording.seconds = ticks / 100.0;
  profile.recording.ticks = static_cast<std::uint64_t>(ticks);
  profile.timeline.start(100);
  for (int index = 0; index < ticks; ++index) {
    profile.timeline.begin_tick(index * 10ms, (index + 1) * 10ms);
    tick(index);
  }
}

// 10 seconds. The first process parses, recurses and renders, beside a thread that waits. The second runs machine code
// in the last 2.5 seconds.
Profile known() {
  Profile profile;
  profile.recording.subject = "python app.py";
  profile.recording.lost = 3;
  profile.recording.processes = 2;
  profile.recording.labels["service"] = "shop";
  const auto threads =
      add_threads(profile, {{10, 10, "MainThread", true}, {10, 11, "waiter"}, {20, 20, "MainThread", true}});
  profile.sources["/srv/app.py"] = {{10, "def walk(node):"}, {11, "\tcount(node)"}, {12, "\twalk(node.next)"}};
  profile.sources["/usr/lib/python3.12/re/__init__.py"] = {};
  const Function main = python("main");
  const Function walk = python("walk", "/srv/app.py", 10);
  const std::string jinja = "/venv/lib/python3.12/site-packages/jinja2/environment.py";
  const StackId parsing = stack_of(profile, {{main, 2}, {python("parse"), 5}});
  const StackId walking = stack_of(profile, {{main, 3}, {walk, 12}, {walk, 12}, {walk, 11}});
  const StackId rendering = stack_of(profile, {{main, 4},
                                               {python("render", jinja), 7},
                                               {python("escape", jinja), 8},
                                               {python("sub", "/usr/lib/python3.12/re/__init__.py"), 9}});
  const StackId waiting = stack_of(profile, {{python("Condition.wait", "/usr/lib/python3.12/threading.py"), 355}});
  const StackId solving = stack_of(profile, {{python("solve"), 30},
                                             {{FrameKind::Native, "dgemm", "", kNoLine, "libblas.so"}, kNoLine},
                                             {{FrameKind::Jit, "kernel", "", kNoLine, "numba"}, kNoLine}});
  record(profile, 1000, [&](int tick) {
    test::add_samples(profile, {threads[0], tick < 200 ? parsing : tick < 700 ? walking : rendering}, 1);
    test::add_samples(profile, {profile.tags.with(threads[1], "state", "idle"), waiting}, 1);
    if (tick >= 750) test::add_samples(profile, {threads[2], solving}, 1);
  });
  return profile;
}

// The main thread waits for a child process, beside a worker that is idle and one that is so for half of its time.
// Neither the ids nor the names tell which is the main one.
Profile waiting() {
  Profile profile;
  profile.recording.has_states = true;
  const auto add = [&](const ProfiledThread& thread, const char* state, const Function& function) {
    const TagSetId tags = profile.tags.with(tags_for(profile.tags, thread), "state", state);
    test::add_samples(profile, {profile.tags.with(tags, "duration.job", state), stack_of(profile, {{function, 1}})},
                      10);
  };
  const Function worker = python("_worker", "/usr/lib/python3.12/concurrent/futures/thread.py");
  add({10, 10, "MainThread"}, "idle", worker);
  add({10, 11, "heartbeat"}, "idle", worker);
  add({10, 11, "heartbeat"}, "cpu", python("beat"));
  for (int twice = 0; twice < 2; ++twice)
    add({10, 12, "boss", true}, "wait", python("Popen._try_wait", "/usr/lib/python3.12/subprocess.py"));
  return profile;
}

// 10 seconds at 100 Hz. `light` has all its ticks for 3 seconds. `heavy` has a tenth of them for 2 seconds, and then
// one in each of 2 seconds. A hole of 1 second follows. Of the last slot, half is a hole and half is in `late`.
Profile uneven() {
  Profile profile;
  profile.recording = {
      .subject = {}, .rate = 100, .seconds = 10, .covered_seconds = 8, .hole_seconds = 2, .ticks = 422, .holes = 2};
  std::vector<Timeline::Slot> slots;
  std::vector<Timeline::Span> spans;
  const auto add = [&](const std::string& name, int line, const Timeline::Slot& slot) {
    const SampleKey key{kNoTags, stack_of(profile, {{python("main"), 2}, {python(name, "/srv/app.py", line), line}})};
    const Tally tally{slot.ticks, static_cast<Weight>(slot.covered.count())};
    spans.push_back({key, static_cast<std::uint32_t>(slots.size()), 1, tally});
    slots.push_back(slot);
    profile.add(key, tally);
  };
  add("light", 10, {0s, 3s, 300, 3s});
  add("heavy", 20, {3s, 5s, 20, 2s});
  add("heavy", 20, {5s, 6s, 1, 1s});
  add("heavy", 20, {6s, 7s, 1, 1s});
  slots.push_back({7s, 8s});
  add("late", 30, {8s, 10s, 100, 1s});
  profile.timeline = Timeline(slots, spans);
  return profile;
}

// Under `--mode cpu`, the kernel has charged time for which there is no sample, and none for some samples.
Profile cpu() {
  Profile profile;
  profile.recording = {.subject = {}, .mode = Mode::Cpu, .rate = 5, .seconds = 4, .ticks = 20};
  profile.add({kNoTags, stack_of(profile, {{python("work"), 1}})}, {10, 3e9});
  profile.add({kNoTags, stack_of(profile, {{python("work"), 1}, {python("preempted"), 2}})}, {5, 0});
  const FrameId marker = profile.stacks.intern_label(FrameKind::Marker, "<not sampled>");
  profile.add({kNoTags, profile.stacks.push(kEmptyStack, marker)}, {0, 1e9});
  return profile;
}

Profile amounts() {
  Profile profile;
  profile.recording.amounts = Amounts{2, "inuse_space (bytes)"};
  profile.add({kNoTags, stack_of(profile, {{python("load"), 1}})}, {0, 1499.75});
  profile.add({kNoTags, stack_of(profile, {{python("parse"), 1}})}, {0, 500.25});
  return profile;
}

Profile tagged() {
  Profile profile;
  profile.recording = {.subject = {}, .rate = 1, .seconds = 7, .ticks = 7};
  profile.recording.labels["service"] = "kitchen";
  const auto threads = add_threads(profile, {{1, 1, "a", true}, {1, 2, "b"}});
  const auto add = [&](TagSetId thread, const char* flavour, const char* retry, const char* name, std::uint64_t count) {
    const TagSetId tags = profile.tags.with(profile.tags.with(thread, "flavour", flavour), "retry", retry);
    test::add_samples(profile, {tags, stack_of(profile, {{python(name), 1}})}, count);
  };
  add(threads[0], "sweet", "", "bake", 4);
  add(threads[1], "sweet", "yes", "stir", 2);
  add(threads[0], "sour", "", "squeeze", 3);
  add(threads[1], "", "", "rest", 1);
  return profile;
}

// 21 keys. The first has 1,000 values, of which a very long one has half of the 2,000 samples.
Profile many_tags() {
  Profile profile;
  const StackId stack = stack_of(profile, {{python("main"), 1}});
  TagSetId longest = profile.tags.with(kNoTags, "a", std::string(5000, 'x'));
  for (int key = 0; key < 20; ++key) longest = profile.tags.with(longest, "key" + std::to_string(key), "set");
  test::add_samples(profile, {longest, stack}, 1000);
  for (int value = 0; value < 999; ++value) {
    test::add_samples(profile, {profile.tags.with(kNoTags, "a", std::to_string(value)), stack}, value == 0 ? 2 : 1);
  }
  return profile;
}

// A library calls back into the program, through machine code.
Profile callback() {
  Profile profile;
  const std::string library = "/venv/site-packages/pluggy/hooks.py";
  const Function native{FrameKind::Native, "trampoline", "", kNoLine, "hooks.so"};
  const Calls calls{{python("run", library), 1}, {native, kNoLine}, {python("call", library), 2}, {python("test"), 3}};
  test::add_samples(profile, {kNoTags, stack_of(profile, calls)}, 1);
  return profile;
}

Profile hostile() {
  Profile profile;
  profile.recording.subject = kHostile;
  profile.recording.labels[kHostile] = kHostile;
  const auto threads = add_threads(profile, {{1, 1, kHostile, true}});
  profile.sources[kHostile] = {{1, kHostile}};
  const StackId stack = stack_of(profile, {{python(kHostile, kHostile), 1}});
  const TagSetId with_tag = profile.tags.with(threads[0], std::string("tag ") + kHostile, kHostile);
  record(profile, 10, [&](int tick) { test::add_samples(profile, {tick < 5 ? with_tag : threads[0], stack}, 1); });
  return profile;
}

Profile deep() {
  Profile profile;
  Calls calls(19'999, {python("recurse"), 2});
  calls.emplace_back(python("bottom"), 3);
  test::add_samples(profile, {kNoTags, stack_of(profile, calls)}, 1);
  return profile;
}

// 100,000 distinct stacks of 20 to 50 frames, in 8 threads, each seen twice: random walks through a call graph of 5,000
// functions, of which each has 3 callees. Most calls go to the first of them.
Profile wide() {
  Profile profile;
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): the tests need the same profile each time.
  std::vector<FrameId> frames;
  std::vector<std::size_t> callees;
  for (int id = 0; id < 5000; ++id) {
    const Function function = python("function_" + std::to_string(id), "/srv/m" + std::to_string(id / 20) + ".py", id);
    for (int call = 1; call <= 3; ++call) {
      frames.push_back(profile.stacks.intern(Frame{profile.stacks.intern(function), id + call}));
      callees.push_back(random() % 5000);
    }
  }
  std::map<StackId, TagSetId> seen;
  while (seen.size() < 100'000) {
    StackId stack = kEmptyStack;
    for (std::size_t function = 0, depth = 20 + random() % 31; depth > 0; --depth) {
      const std::size_t call = 3 * function + (random() % 5 > 0 ? 0 : 1 + random() % 2);
      stack = profile.stacks.push(stack, frames[call]);
      function = callees[call];
    }
    seen.emplace(stack, tags_for(profile.tags, {1, 1 + static_cast<Pid>(seen.size() % 8), "worker"}));
  }
  std::vector<std::pair<StackId, TagSetId>> samples(seen.begin(), seen.end());
  std::shuffle(samples.begin(), samples.end(), random);
  record(profile, 25'000, [&](int tick) {
    for (std::size_t index = 0; index < 8; ++index) {
      const auto [stack, thread] = samples[(8 * static_cast<std::size_t>(tick) + index) % samples.size()];
      test::add_samples(profile, {thread, stack}, 1);
    }
  });
  return profile;
}

// 10 seconds of a server. `report` computes with a lock, for which three threads in `checkout` wait. Two in `fetch`
// read a socket, and one in `render` waits for the GIL. Of the requests for /pay, the one from 4 s to 7 s is the
// slowest, and the only one in `retry`.
Profile server() {
  Profile profile;
  profile.recording.has_states = true;
  profile.sources["/srv/app.py"] = {
      {10, "def report():"}, {12, "    total()"}, {20, "def checkout():"}, {21, "    with lock:"}};
  const auto in = [](const char* name, int first_line, int line) {
    return Calls{{python("serve"), 2}, {python(name, "/srv/app.py", first_line), line}};
  };
  const TagId holder =
      profile.tags.intern("holder", "report (app.py:12)", stack_of(profile.tags.stacks, in("report", 10, 12)));
  const auto thread = [&](Pid pid, Pid tid, const char* state) {
    return profile.tags.with(tags_for(profile.tags, {pid, tid, "worker", pid == tid}), "state", state);
  };
  const TagId route = profile.tags.intern("route", "POST /pay");
  for (const auto& [start, length] : {std::pair(0s, 2s), {2s, 2s}, {4s, 3s}, {7s, 1s}, {8s, 2s}})
    profile.calls.add({route, tags_for(profile.tags, {20, 20, "worker", true}), start, length});
  record(profile, 1000, [&](int tick) {
    const auto add = [&](TagSetId tags, const Calls& calls) {
      test::add_samples(profile, {tags, stack_of(profile, calls)}, 1);
    };
    add(thread(10, 10, "cpu"), in("report", 10, 12));
    for (const Pid tid : {11, 12, 13}) add(profile.tags.with(thread(10, tid, "lock"), holder), in("checkout", 20, 21));
    for (const Pid tid : {14, 15}) add(thread(10, tid, "io"), in("fetch", 30, 31));
    add(profile.tags.with(thread(10, 16, "gil"), holder), in("render", 40, 41));
    const bool is_slow = tick >= 400 && tick < 700;
    const TagSetId paying = profile.tags.with(thread(20, 20, is_slow ? "sleep" : "io"), route);
    add(profile.tags.with(paying, "duration.route",
                          is_slow           ? "3000ms"
                          : tick / 100 == 7 ? "1000ms"
                                            : "2000ms"),
        is_slow ? in("retry", 60, 61) : in("pay", 50, 51));
  });
  return profile;
}

// 200 threads in 4 processes over ten minutes, each of which changes its stack and its state every second or so. The
// last thread always waits for a lock.
Profile crowd() {
  Profile profile;
  profile.recording.has_states = true;
  std::mt19937 random(2);  // NOLINT(bugprone-random-generator-seed): the tests need the same profile each time.
  std::vector<StackId> stacks;
  for (int id = 0; id < 500; ++id) {
    Calls calls;
    for (int depth = 0; depth < 30; ++depth)
      calls.emplace_back(python(fmt::format("step_{}_{}", depth, id % (1 + depth * depth))), 2);
    stacks.push_back(stack_of(profile, calls));
  }
  std::vector<SampleKey> keys(200);
  record(profile, 60'000, [&](int tick) {
    for (Pid index = 0; index < 200; ++index) {
      SampleKey& key = keys[static_cast<std::size_t>(index)];
      if (tick == 0 || random() % 100 == 0) {
        const TagSetId thread =
            tags_for(profile.tags, {1000 * (1 + index / 50), 1000 * (1 + index / 50) + index % 50, "worker"});
        key = {profile.tags.with(thread, "state",
                                 index == 199 ? "lock" : std::array{"cpu", "io", "gil", "idle"}.at(random() % 4)),
               stacks[random() % stacks.size()]};
      }
      test::add_samples(profile, key, 1);
    }
  });
  return profile;
}

// `encode` is called from `save` with 32% of the run, spread over four callees, and from `send` with 14% in one.
Profile shared_callee() {
  Profile profile;
  const auto add = [&](const char* caller, const char* callee, std::uint64_t count) {
    const Calls calls{{python("main"), 2}, {python(caller), 3}, {python("encode"), 4}, {python(callee), 5}};
    test::add_samples(profile, {kNoTags, stack_of(profile, calls)}, count);
  };
  for (const char* callee : {"ints", "floats", "lists", "dicts"}) add("save", callee, 8);
  add("send", "strings", 14);
  test::add_samples(profile, {kNoTags, stack_of(profile, {{python("main"), 6}})}, 54);
  return profile;
}

// Names that are alike, long, or odd, and source in Latin-1.
Profile names() {
  Profile profile;
  profile.sources["/srv/shop/views.py"] = {{1, "# -*- coding: latin-1 -*-"}, {9, "    return 'caf\xe9'"}};
  const std::string start(150, 'x');
  std::uint64_t count = 16;
  for (const Function& function :
       {python("get", "/srv/shop/views.py", 8), python("get", "/srv/blog/views.py", 8), python(start + "_first"),
        python(start + "_second"), python("odd", "/srv/we\\x1bird.py"), python("Cart.total", "/srv/shop/cart.py"),
        python("dumps", "/usr/lib/python3.12/json/__init__.py"), python("dumps", "/srv/site-packages/yaml/api.py")})
    test::add_samples(profile, {kNoTags, stack_of(profile, {{python("main"), 2}, {function, 9}})}, count--);
  return profile;
}

// A thin tower of imports, and a slow line in the middle of a long function.
Profile tower() {
  Profile profile;
  Calls imports{{python("<module>"), 1}};
  imports.resize(70, {python("_find_and_load", "<frozen importlib._bootstrap>"), 5});
  for (int line = 10; line < 90; ++line) profile.sources["/srv/app.py"][line] = "    step()";
  record(profile, 100, [&](int tick) {
    const Calls working{{python("<module>"), 95}, {python("work", "/srv/app.py", 10), tick < 80 ? 60 : tick - 69}};
    test::add_samples(profile, {kNoTags, stack_of(profile, tick == 0 ? imports : working)}, 1);
  });
  return profile;
}

// Under 25 wrappers, `parse` grows from 30% to 50% on its second line, and moves down its file. `render` shrinks from
// 60% to 43.75%. A third function goes, and a fourth comes.
void write_diff() {
  const auto run = [](int shift, std::uint64_t slow, std::uint64_t rendering, const char* third) {
    Profile profile;
    profile.recording.subject = kHostile;
    profile.sources["/srv/app.py"] = {
        {10 + shift, "def parse():"}, {11 + shift, "    read()"}, {12 + shift, "    split()"}};
    Calls calls{{python("main"), 2}};
    const auto add = [&](const Function& function, int line, std::uint64_t count) {
      calls.emplace_back(function, line);
      test::add_samples(profile, {kNoTags, stack_of(profile, calls)}, count);
      calls.pop_back();
    };
    add(python("render"), 31, rendering);
    add(python(third), 41, 9000 - slow - rendering);
    for (int wrapper = 0; wrapper < 25; ++wrapper) calls.emplace_back(python("wrap_" + std::to_string(wrapper)), 5);
    add(python("parse", "/srv/app.py", 10 + shift), 11 + shift, 1000);
    add(python("parse", "/srv/app.py", 10 + shift), 12 + shift, slow);
    return profile;
  };
  Comparer comparer(Measure::Share);
  comparer.add_after(run(5, 4000, 4375, "fresh"));
  comparer.add_before(run(0, 2000, 6000, kHostile));
  write_diff_page(comparer.compare({}), std::cout);
}

// A route that has 2% of the run moves most of its time from one function to another.
void write_diff_of_groups() {
  const auto run = [](std::uint64_t signing) {
    Profile profile;
    const auto add = [&](const char* route, const char* name, std::uint64_t count) {
      const Calls calls{{{FrameKind::Marker, route, ""}, kNoLine}, {python(name), 2}};
      test::add_samples(profile, {kNoTags, stack_of(profile, calls)}, count);
    };
    add("route=pay", "sign", signing);
    add("route=pay", "send", 500 - signing);
    add("route=list", "query", 24'500);
    return profile;
  };
  Comparer comparer(Measure::Share, 1);
  comparer.add_after(run(400));
  comparer.add_before(run(100));
  write_diff_page(comparer.compare({}), std::cout);
}

}  // namespace
}  // namespace pystack

int main(int argc, char** argv) try {
  using namespace pystack;
  const std::map<std::string, std::function<Profile()>> profiles{{"known", known},
                                                                 {"waiting", waiting},
                                                                 {"uneven", uneven},
                                                                 {"cpu", cpu},
                                                                 {"amounts", amounts},
                                                                 {"tagged", tagged},
                                                                 {"many-tags", many_tags},
                                                                 {"callback", callback},
                                                                 {"hostile", hostile},
                                                                 {"deep", deep},
                                                                 {"wide", wide},
                                                                 {"server", server},
                                                                 {"crowd", crowd},
                                                                 {"shared-callee", shared_callee},
                                                                 {"names", names},
                                                                 {"tower", tower},
                                                                 {"empty", [] { return Profile(); }}};
  const std::string name = argc > 1 ? argv[1] : "";
  if (name == "diff") {
    write_diff();
  } else if (name == "diff-groups") {
    write_diff_of_groups();
  } else if (profiles.contains(name)) {
    write_html(profiles.at(name)(), std::cout);
  } else {
    std::cerr << "usage: html_fixture NAME, which is diff or diff-groups";
    for (const auto& [known_name, make] : profiles) std::cerr << " or " << known_name;
    std::cerr << '\n';
    return 2;
  }
  return std::cout.flush() ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << "html_fixture: " << error.what() << '\n';
  return 1;
}
