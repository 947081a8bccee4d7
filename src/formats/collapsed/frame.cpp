#include "formats/collapsed/frame.h"

#include <algorithm>
#include <array>
#include <optional>

#include "formats/reading/number.h"
#include "formats/reading/words.h"

namespace pystack::input {
namespace {

using Role = CollapsedFrame::Role;
using Text = std::string_view;

constexpr std::size_t kNowhere = Text::npos;

std::optional<Pid> id_in(Text text) { return text.starts_with('-') ? std::nullopt : number_in<Pid>(text); }

std::optional<Pid> id_after(Text prefix, Text text) {
  return text.starts_with(prefix) ? id_in(text.substr(prefix.size())) : std::nullopt;
}

CollapsedFrame label(FrameKind kind, Text name) { return {Function{kind, std::string(name), {}, kNoLine}}; }

CollapsedFrame owner(Text text, Role role, Pid id, Text name = {}) {
  return {label(FrameKind::Group, text).function, kNoLine, role, id, name};
}

// tachyon: `tid:4242`. Austin: `P4242;T4243`, or in later releases `T0:4243`, with the interpreter's number.
std::optional<CollapsedFrame> parse_short_owner(Text text) {
  if (const auto pid = id_after("P", text)) return owner(text, Role::AustinProcess, *pid);
  const std::size_t colon = text.find(':');
  const bool is_austins = colon == kNowhere ? text.starts_with('T') : id_after("T", text.substr(0, colon)).has_value();
  if (!is_austins && !text.starts_with("tid:")) return std::nullopt;
  const Text id = text.substr(colon == kNowhere ? 1 : colon + 1);
  if (id.empty() || id.find_first_not_of("0123456789abcdef") != kNowhere) return std::nullopt;
  return owner(text, is_austins ? Role::AustinThread : Role::TachyonThread, id_in(id).value_or(0),
               id_in(id) ? Text() : id);
}

std::optional<CollapsedFrame> parse_owner(Text text) {
  // Our own format. py-spy's is the same, with the command line after the pid.
  if (const auto pid = id_after("process ", text.substr(0, text.find(":\"")))) return owner(text, Role::Process, *pid);
  if (const auto tid = id_after("thread ", text)) return owner(text, Role::Thread, *tid);
  if (const std::size_t open = text.rfind(" (thread "); open != kNowhere && text.ends_with(')')) {
    const auto tid = id_after(" (thread ", text.substr(open, text.size() - 1 - open));
    if (tid) return owner(text, Role::Thread, *tid, text.substr(0, open));
  }
  // py-spy: `thread (4242): name`. If py-spy does not know the thread id, it writes an address.
  if (const std::size_t close = text.find(')'); text.starts_with("thread (") && close != kNowhere) {
    const Text id = text.substr(8, close - 8);
    const Text name = text.substr(std::min(close + 3, text.size()));
    if (id_in(id) || id.starts_with("0x")) {
      return owner(text, Role::Thread, id_in(id).value_or(0), name.empty() && !id_in(id) ? id : name);
    }
  }
  return parse_short_owner(text);
}

bool is_native_source(Text file) {
  constexpr std::array kEndings{".c", ".cc", ".cpp", ".cxx", ".h", ".hh", ".hpp", ".tcc", ".rs", ".S", ".f", ".f90"};
  return std::any_of(kEndings.begin(), kEndings.end(), [&](Text ending) { return file.ends_with(ending); });
}

CollapsedFrame located(Text name, Text file, int line) {
  const FrameKind kind = is_native_source(file) ? FrameKind::Native : FrameKind::Python;
  return {Function{kind, std::string(name), std::string(file), kNoLine}, line > 0 ? line : kNoLine};
}

// Returns the position of the opening bracket in `name (place)`. Both parts may contain brackets of their own.
std::size_t find_place(Text text) {
  if (!text.ends_with(')')) return kNowhere;
  std::size_t depth = 0;
  for (std::size_t index = text.size() - 1; index > 0; --index) {
    if (text[index] == ')') ++depth;
    if (text[index] != '(' || --depth > 0) continue;
    if (text[index - 1] == ' ') return index - 1;
    break;
  }
  return text.find(" (");
}

// `name (file:line)`, `name (file)` or `name (module)`.
CollapsedFrame parse_bracketed(Text name, Text place) {
  const std::size_t colon = place.rfind(':');
  const auto line = colon == kNowhere ? std::nullopt : number_in<int>(place.substr(colon + 1));
  if (line) return located(name, place.substr(0, colon), *line);
  if (is_python_source(place)) return located(name, place, kNoLine);
  return {Function{FrameKind::Native, std::string(name), {}, kNoLine, std::string(place)}};
}

// `file:name:line`.
std::optional<CollapsedFrame> parse_colons(Text text) {
  const std::size_t last = text.rfind(':');
  if (last == kNowhere || last == 0) return std::nullopt;
  const std::size_t first = text.rfind(':', last - 1);
  const auto line = number_in<int>(text.substr(last + 1));
  // Reject text such as `12:30:45`, which is a time of day.
  if (first == kNowhere || !line || number_in<int>(text.substr(first + 1, last - first - 1))) return std::nullopt;
  return located(text.substr(first + 1, last - first - 1), text.substr(0, first), *line);
}

// Pyroscope: `file:line - name`, with -1 for a line that is not known, or `file - name`.
std::optional<CollapsedFrame> parse_dashed(Text text) {
  for (std::size_t dash = text.find(" - "); dash != kNowhere; dash = text.find(" - ", dash + 1)) {
    const Text place = text.substr(0, dash);
    const std::size_t digits = place.find_last_not_of("-0123456789");
    const bool has_colon = digits != kNowhere && place[digits] == ':';
    const auto line = has_colon ? number_in<int>(place.substr(digits + 1)) : std::nullopt;
    const Text file = line ? place.substr(0, digits) : place;
    // Reject text such as `Run at 12:30 - nightly`, which names no file.
    if (line ? file.empty() || !is_digit(file.back()) : file.ends_with(".py") && !contains(file, " ")) {
      return located(text.substr(dash + 3), file, line.value_or(kNoLine));
    }
  }
  return std::nullopt;
}

}  // namespace

CollapsedFrame frame_in_file(Text name, Text file, int line) {
  const bool is_binary = file.ends_with(".so") || contains(file, ".so.") || file.ends_with(".dylib") ||
                         file.ends_with(".dll") || file.ends_with(".pyd") || file.ends_with(".exe");
  if (line > 0 || !is_binary) return located(name, file, line);
  return {Function{FrameKind::Native, std::string(name), {}, kNoLine, std::string(file)}};
}

CollapsedFrame parse_frame(Text text) {
  if (auto owner = parse_owner(text)) return *std::move(owner);
  const std::size_t open = find_place(text);
  if (text == "task" || text == "greenlet" || (text.starts_with("task ") && open != 4)) {
    return {label(FrameKind::Group, text).function, kNoLine, Role::Task};
  }
  if (open != kNowhere) return parse_bracketed(text.substr(0, open), text.substr(open + 2, text.size() - open - 3));
  if (auto frame = parse_dashed(text)) return *std::move(frame);
  if (auto frame = parse_colons(text)) return *std::move(frame);
  if (text == ":GC:") return label(FrameKind::Marker, "<GC>");
  if (text == ":INVALID:") return label(FrameKind::Marker, "<invalid>");
  return label(text.starts_with('<') && text.ends_with('>') ? FrameKind::Marker : FrameKind::Python, text);
}

}  // namespace pystack::input
