#include "dump/capture/dumped_native.h"

#include <algorithm>
#include <set>

#include "dump/capture/dumped_stacks.h"
#include "dump/capture/dumped_wait.h"
#include "snapshot/native_process.h"

namespace pystack {
namespace {

using Member = NativeProcess::Member;
using State = native::Threads::State;

bool same_places(const Frames& a, const Frames& b) {
  return std::equal(a.begin(), a.end(), b.begin(), b.end(), [](const DumpedFrame& one, const DumpedFrame& other) {
    return one.function == other.function && one.file == other.file && one.position == other.position;
  });
}

class NativeDumper {
 public:
  NativeDumper(PythonProcess& process, const DumpRequest& request, native::Catalog& catalog, Dump& dump)
      : request_(request),
        dump_(dump),
        target_(process.target()),
        catalog_(catalog),
        native_(process, catalog_, request.native->pausing, false),
        stacks_(request) {
    for (std::size_t index = 0; index < dump.threads.size(); ++index) {
      index_of_.try_emplace({dump.threads[index].tid, dump.threads[index].interpreter}, index);
    }
  }

  Read<void> run() && {
    TRY(native_.read_python());
    TRY(native_.pauses() ? read_with_pauses() : read_without_pauses());
    name_places();
    return {};
  }

 private:
  Read<void> read_with_pauses() {
    native_.threads().begin(true);
    for (bool is_done = false; !is_done;) {
      read_in_pause_.clear();
      TRY_SET(is_done, native_.read_round([&](const Member& member) {
        if (request_.locals && member.state->chain().size() <= kMaxFramesInPause) {
          read_in_pause_[member.state->address()] = python_frames(member);
        }
      }));
      for (native::Threads::Thread& thread : native_.threads().all()) {
        if (!thread.is_wanted || thread.state == State::Due || thread.state == State::Ended) continue;
        thread.is_wanted = false;
        take(thread);
      }
    }
    return {};
  }

  // A running thread is read again until the kernel's samples have given its Python stack all its native frames. The
  // first few readings only show whether it stays in one place.
  Read<void> read_without_pauses() {
    constexpr int kLeastReadings = 8;
    constexpr auto kPatience = std::chrono::milliseconds(100);
    std::set<Pid> taken;
    std::optional<Instant> deadline;
    for (int readings = 1, left = 1; left > 0; ++readings) {
      left = 0;
      TRY(native_.read_python());
      native_.threads().begin(true);
      for (auto& thread : native_.threads().all()) thread.is_wanted = !taken.contains(thread.status.tid);
      native_.read_native(std::chrono::steady_clock::now(), true);
      const Instant now = std::chrono::steady_clock::now();
      if (!deadline) deadline = now + kPatience;
      for (const native::Threads::Thread& thread : native_.threads().all()) {
        if (!thread.is_wanted || thread.state == State::Ended) continue;
        if (thread.state != State::Fresh &&
            (readings < kLeastReadings || (now < *deadline && native_.may_improve(thread)))) {
          ++left;
          continue;
        }
        taken.insert(thread.status.tid);
        take(thread);
      }
    }
    return {};
  }

  struct Taken {
    std::size_t thread;  // An index in `Dump::threads`.
    Frames frames;       // Has a placeholder native frame for each of `places`.
    std::vector<NativePlace> places;
  };

  DumpedStack python_frames(const Member& member) {
    if (const auto known = read_in_pause_.find(member.state->address()); known != read_in_pause_.end())
      return known->second;
    return stacks_.of(*member.state, {member.interpreter->objects(), member.interpreter->codes()});
  }

  void ask_kernel(DumpedThread& thread, const ThreadStatus& status) {
    if (thread.has_ended) return;
    const KernelWait kernel = request_.waits ? target_.kernel_wait(status.tid) : KernelWait();
    thread.running = status.running || kernel.kind == KernelWait::Kind::None;
    thread.wait.reset();
    if (!thread.running && request_.waits) thread.wait = describe_wait(std::nullopt, kernel, target_, request_.secrets);
    apply_stop_reason(thread.wait, kernel, dump_.stop_reason);
  }

  // A thread that is in several interpreters is listed once for each, with that interpreter's Python frames.
  void keep(std::size_t index, std::span<const MergedFrame> merged, const python::Thread* state, const Frames& python) {
    Taken& taken = taken_.emplace_back(Taken{index, {}, {}});
    const std::span<const python::ChainedFrame> chain =
        state != nullptr ? std::span(state->chain().frames()) : std::span<const python::ChainedFrame>();
    auto next = python.begin();
    for (const MergedFrame& frame : merged) {
      if (frame.marker != nullptr) {
        taken.frames.push_back({FrameKind::Marker, frame.marker, {}, {}});
      } else if (frame.python == nullptr) {
        taken.frames.push_back({FrameKind::Native, {}, {}, {}});
        taken.places.push_back(frame.native);
      } else if (!std::less()(frame.python, chain.data()) && std::less()(frame.python, chain.data() + chain.size())) {
        next =
            std::find_if(next, python.end(), [](const DumpedFrame& other) { return other.kind == FrameKind::Python; });
        taken.frames.push_back(*next++);
      }
    }
  }

  void take(const native::Threads::Thread& thread) {
    const Pid tid = thread.status.tid;
    const std::span<const Member> members = native_.members_of(tid);
    const std::span<const MergedFrame> merged = native_.merge(&thread, members);
    const auto first_listed = index_of_.lower_bound({tid, INT64_MIN});
    if (first_listed == index_of_.end() || first_listed->first.first != tid) {
      DumpedThread& added = dump_.threads.emplace_back();
      added.tid = tid;
      added.frames = std::make_shared<Frames>();
      if (std::string name = native_.threads().view().name_of(tid); !name.empty()) added.name = std::move(name);
      ask_kernel(added, thread.status);
      if (members.empty()) return keep(dump_.threads.size() - 1, merged, nullptr, {});
      added.interpreter = members[0].interpreter->id();
      index_of_[{tid, added.interpreter}] = dump_.threads.size() - 1;
    }
    for (const Member& member : members) {
      const auto listed = index_of_.find({tid, member.interpreter->id()});
      if (listed == index_of_.end() || member.state->quality() == python::Quality::Lost) continue;
      DumpedThread& dumped = dump_.threads[listed->second];
      auto [python, locals] = python_frames(member);
      dumped.locals = std::move(locals);
      if (!same_places(*python, *dumped.frames)) ask_kernel(dumped, thread.status);
      dumped.error = error_of(member.state->quality());
      keep(listed->second, merged, member.state, *python);
    }
  }

  const Frames& frames_at(NativePlace place) {
    const auto [entry, is_new] = named_.try_emplace(pair_key(place.location, static_cast<std::uint32_t>(place.role)));
    if (!is_new) return entry->second;
    for (auto& [function, line] : name_frames(catalog_, place, request_.native->shows_plumbing)) {
      DumpedFrame frame{function.kind, std::move(function.name), std::move(function.file), {}};
      frame.position.line = line;
      frame.module = std::move(function.module);
      entry.value().push_back(std::move(frame));
    }
    return entry->second;
  }

  // Symbolizes the native frames. This comes last because it may take a second, during which the threads would move.
  void name_places() {
    std::vector<bool> has_native_frames(dump_.threads.size());
    for (Taken& taken : taken_) {
      Frames frames;
      auto place = taken.places.begin();
      for (DumpedFrame& frame : taken.frames) {
        if (frame.kind != FrameKind::Native) {
          frames.push_back(std::move(frame));
          continue;
        }
        const Frames& named = frames_at(*place++);
        frames.insert(frames.end(), named.begin(), named.end());
      }
      dump_.threads[taken.thread].frames = std::make_shared<Frames>(std::move(frames));
      has_native_frames[taken.thread] = true;
    }
    for (std::size_t index = 0; index < dump_.threads.size(); ++index) {
      std::string& error = dump_.threads[index].error;
      if (!has_native_frames[index] && error.empty()) error = "no native frames: the thread has ended, or is not known";
    }
  }

  const DumpRequest& request_;
  Dump& dump_;
  Target& target_;
  native::Catalog& catalog_;
  NativeProcess native_;
  DumpedStacks stacks_;
  std::map<std::pair<Pid, std::int64_t>, std::size_t> index_of_;  // Keyed by thread id and interpreter id.
  IntegerMap<DumpedStack> read_in_pause_;                         // Keyed by the address of the PyThreadState.
  std::vector<Taken> taken_;
  IntegerMap<Frames> named_;
};

}  // namespace

Read<void> add_native_frames(PythonProcess& process, const DumpRequest& request, Dump& dump) {
  const auto catalog =
      request.catalog ? request.catalog : std::make_shared<native::Catalog>(request.native->fetch_debug_file);
  const Read<void> added = NativeDumper(process, request, *catalog, dump).run();
  catalog->finish_process();
  return added;
}

}  // namespace pystack
