#include "output/dump_text.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"

namespace pystack {
namespace {

constexpr std::ptrdiff_t kRepeatsShown = 3;

std::string frame_line(const DumpedFrame& frame) {
  if (frame.kind != FrameKind::Python) return fmt::format("  {}\n", frame.function);
  const std::string line = frame.position.line < 0 ? "" : fmt::format(", line {}", frame.position.line);
  return fmt::format("  File \"{}\"{}, in {}\n", printable(frame.file), line, printable(frame.function));
}

void write_frames(const std::vector<DumpedFrame>& frames, std::ostream& out) {
  for (auto first = frames.begin(); first != frames.end();) {
    const auto end = std::find_if(first, frames.end(), [&](const DumpedFrame& frame) { return frame != *first; });
    const std::string line = frame_line(*first);
    for (std::ptrdiff_t shown = 0; shown < std::min(end - first, kRepeatsShown); ++shown) out << line;
    if (const std::ptrdiff_t more = end - first - kRepeatsShown; more > 0) {
      out << fmt::format("  [Previous line repeated {} more time{}]\n", more, more == 1 ? "" : "s");
    }
    first = end;
  }
}

void write_thread(const DumpedThread& thread, std::ostream& out) {
  out << "\nThread " << thread.tid;
  if (thread.name) out << " \"" << printable(*thread.name) << '"';
  if (thread.interpreter != 0) out << " in interpreter " << thread.interpreter;
  out << (thread.running ? ", running" : ", blocked") << (thread.holds_gil ? ", holds the GIL" : "");
  out << (thread.frames.empty() ? ":\n" : " (most recent call last):\n");
  write_frames(thread.frames, out);
  if (!thread.error.empty()) {
    out << "  [" << thread.error << "]\n";
  } else if (thread.frames.empty()) {
    out << "  [no Python frames]\n";
  }
}

}  // namespace

void write_dump_text(std::span<const Dump> dumps, std::ostream& out) {
  const char* separator = "";
  for (const Dump& dump : dumps) {
    out << std::exchange(separator, "\n")
        << fmt::format("Process {}: {} (CPython {}{})\n", dump.pid, printable(dump.command_line), dump.python,
                       dump.free_threaded ? ", free-threaded" : "");
    for (const std::string& warning : dump.warnings) out << "Warning: " << warning << '\n';
    for (const DumpedThread& thread : dump.threads) write_thread(thread, out);
  }
}

}  // namespace pystack
