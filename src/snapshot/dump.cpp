#include "snapshot/dump.h"

#include <fmt/format.h>

namespace pystack {
namespace {

using python::Quality;

const char* error_of(Quality quality) {
  switch (quality) {
    case Quality::Unfinished: return "the innermost call may be missing: it ended before it could be read";
    case Quality::Broken: return "the outer frames could not be read";
    case Quality::Lost: return "the stack could not be read";
    case Quality::Whole: break;
  }
  return "";
}

std::vector<DumpedFrame> frames_of(const python::Thread& thread) {
  std::vector<DumpedFrame> frames;
  if (thread.quality() == Quality::Lost) return frames;
  const auto add_marker = [&](const char* text) { frames.push_back({FrameKind::Marker, text, {}, {}}); };
  if (const char* marker = thread.chain().marker()) add_marker(marker);
  for (const python::ChainedFrame& frame : thread.chain().frames()) {
    if (frame.shown) {
      const python::Code& code = *frame.code;
      frames.push_back({FrameKind::Python, code.function.name, code.function.file, code.position_of(frame.unit)});
    }
    if (frame.address != 0 && frame.address == thread.collecting_frame()) add_marker(python::kCollectorMarker);
  }
  return frames;
}

Read<Dump> read_dump(PythonProcess& process, bool pause) {
  Target& target = process.target();
  const python::Version& version = process.runtime().version();
  Dump dump{target.pid(), target.command_line(), version.text(), version.free_threaded, {}, {}};

  // This first sample learns what to copy, so that the second is one read and its pause is short.
  for (const auto& interpreter : process.runtime().interpreters()) interpreter->distrust_list();
  TRY(process.sample());
  IntegerMap<bool> running;  // Asked now, since a pause would change it.
  process.for_each_thread([&](const python::Interpreter& /*interpreter*/, const python::Thread& thread) {
    running[thread.address()] = target.is_running(thread.tid().value_or(0));
  });
  if (pause) {
    TRY_SET(const bool paused, process.sample_paused());
    if (!paused) dump.warnings.emplace_back("read without a pause: the process is traced already, or would not stop");
  } else {
    TRY(process.sample());
  }

  const python::Interpreter* named = nullptr;
  IntegerMap<std::string> names;
  process.for_each_thread([&](python::Interpreter& interpreter, const python::Thread& thread) {
    if (std::exchange(named, &interpreter) != &interpreter) names = process.thread_names(interpreter);
    const auto name = names.find(thread.state().ident);
    dump.threads.push_back({thread.tid().value_or(0), name == names.end() ? std::nullopt : std::optional(name->second),
                            interpreter.id(), running[thread.address()], interpreter.holds_gil(thread),
                            frames_of(thread), error_of(thread.quality())});
  });
  for (const auto& interpreter : process.runtime().interpreters()) {
    if (!interpreter->lacks_threads()) continue;
    dump.warnings.push_back(
        fmt::format("threads may be missing: the list of interpreter {} breaks off", interpreter->id()));
  }
  return dump;
}

}  // namespace

Result<Dump> take_dump(PythonProcess& process, bool pause) {
  Read<Dump> dump = read_dump(process, pause);
  if (!dump) return tl::make_unexpected(process.target().error_for(dump.error()));
  if (process.target().was_replaced()) return tl::make_unexpected(no_such_process(dump->pid));
  return std::move(*dump);
}

}  // namespace pystack
