#include "diagnosis/phrases.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/source_path.h"
#include "base/text.h"

namespace pystack {
namespace {

std::string object_of(const WaitGraph& graph, Actor actor) {
  const DumpedWait& wait = *graph.activity(actor).wait;
  const Holders& holders = graph.holders(actor);
  const std::string what = printable(wait.what);
  if (holders.has_ended) return what + " held by a thread that has ended";
  if (holders.actors.empty()) return wait.kind == WaitKind::Lock ? what + " whose holder is not known" : what;
  const std::string names = name_or_count(graph, holders.actors);
  switch (wait.kind) {
    case WaitKind::Task: return "for " + names;
    case WaitKind::Future: return fmt::format("{} that {} works on", what, names);
    case WaitKind::Join:
      return fmt::format("for the end of {}{}", names,
                         wait.object == python::kExitOfProcess ? " before the process exits" : "");
    default: return fmt::format("{} held by {}", what, holders.actors == std::vector{actor} ? "itself" : names);
  }
}

}  // namespace

std::string name_of(const WaitGraph& graph, Actor actor) {
  if (const DumpedTask* task = graph.task(actor)) {
    return task->is_greenlet ? fmt::format("greenlet {} {:#x}", printable(task->name), task->id)
                             : "task " + printable(task->name);
  }
  const DumpedThread& thread = graph.dump().threads[actor];
  if (!thread.name) return fmt::format("thread {}", thread.tid);
  return printable(*thread.name) + (graph.has_namesake(thread) ? fmt::format(" ({})", thread.tid) : "");
}

std::string name_or_count(const WaitGraph& graph, std::span<const Actor> actors) {
  if (actors.size() == 1) return name_of(graph, actors[0]);
  const auto noun = [&](Actor actor) -> std::string_view {
    return graph.task(actor) == nullptr ? "threads" : graph.task(actor)->is_greenlet ? "greenlets" : "tasks";
  };
  const bool alike =
      std::all_of(actors.begin(), actors.end(), [&](Actor actor) { return noun(actor) == noun(actors[0]); });
  return fmt::format("{} {}", with_commas(actors.size()), alike ? noun(actors[0]) : "threads and tasks");
}

std::string predicate_of(const WaitGraph& graph, Actor actor, bool plural) {
  const Activity& activity = graph.activity(actor);
  const char* ending = plural ? "" : "s";
  if (activity.running) {
    // A task is running even while the call that it has made blocks.
    const std::optional<Actor> thread = graph.thread_of(actor);
    if (!thread || !graph.activity(*thread).wait) return fmt::format("run{}", ending);
    actor = *thread;
  }
  const std::optional<DumpedWait>& wait = graph.activity(actor).wait;
  if (!wait) return fmt::format("{} in a state that is not known", plural ? "are" : "is");
  return fmt::format("wait{} {}{}{}", ending, wait->is_uninterruptible ? "uninterruptibly " : "",
                     object_of(graph, actor), graph.is_timed(actor) ? " (with a time-out)" : "");
}

const DumpedFrame* telling_frame(const Frames& frames) {
  const auto innermost = [&](auto is_wanted) -> const DumpedFrame* {
    const auto found = std::find_if(frames.rbegin(), frames.rend(), [&](const DumpedFrame& frame) {
      return frame.kind == FrameKind::Python && is_wanted(frame.file);
    });
    return found == frames.rend() ? nullptr : &*found;
  };
  const DumpedFrame* own = innermost([](std::string_view file) { return !is_in_library(file); });
  const DumpedFrame* packaged = innermost(is_in_package);
  const auto outermost =
      std::find_if(frames.begin(), frames.end(), [](const auto& frame) { return frame.kind == FrameKind::Python; });
  // The script that starts a server, such as bin/gunicorn, is no part of the program.
  if (own != nullptr && !(packaged != nullptr && own->file.find("/bin/") != std::string::npos && own == &*outermost))
    return own;
  return packaged != nullptr ? packaged : innermost([](std::string_view /*file*/) { return true; });
}

std::string source_of(const Dump& dump, const DumpedFrame& frame) {
  const auto file = dump.sources.find(frame.file);
  if (file == dump.sources.end()) return "";
  const auto line = file->second.find(frame.position.line);
  return line == file->second.end() ? "" : printable(line->second);
}

std::string place_of(const WaitGraph& graph, Actor actor) {
  return place_of(graph.dump(), telling_frame(*graph.activity(actor).frames));
}

std::string place_of(const Dump& dump, const DumpedFrame* frame) {
  if (frame == nullptr) return "";
  const std::string source = source_of(dump, *frame);
  return fmt::format(", at {}{} in {}{}{}", printable(base_name(frame->file)),
                     frame->position.line < 0 ? "" : fmt::format(":{}", frame->position.line),
                     printable(frame->function), source.empty() ? "" : ": ", source);
}

}  // namespace pystack
