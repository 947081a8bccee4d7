#include "input/collapsed_frame.h"

#include <algorithm>
#include <array>
#include <optional>

#include "input/number.h"

namespace pystack::input {
namespace {

using Owner = CollapsedFrame::Owner;
using Text = std::string_view;

constexpr std::size_t kNowhere = Text::npos;

std::optional<Pid> id_in(Text text) { return text.starts_with('-') ? std::nullopt : number_in<Pid>(text); }

std::optional<Pid> id_after(Text prefix, Text text) {
  return text.starts_with(prefix) ? id_in(text.substr(prefix.size())) : std::nullopt;
}

CollapsedFrame label(FrameKind kind, Text name) { return {Function{kind, std::string(name), {}, kNoLine}}; }

std::optional<CollapsedFrame> parse_owner(Text text) {
  const auto owner = [&](Owner kind, Pid id, Text name, bool is_always_written) {
    return CollapsedFrame{label(FrameKind::Group, text).function, kNoLine, kind, id, name, is_always_written};
  };
  // Ours. py-spy puts the command line after the process.
  if (const auto pid = id_after("process ", text.substr(0, text.find(":\""))))
    return owner(Owner::Process, *pid, {}, false);
  if (const auto tid = id_after("thread ", text)) return owner(Owner::Thread, *tid, {}, false);
  if (const std::size_t open = text.rfind(" (thread "); open != kNowhere && text.ends_with(')')) {
    const auto tid = id_after(" (thread ", text.substr(open, text.size() - 1 - open));
    if (tid) return owner(Owner::Thread, *tid, text.substr(0, open), false);
  }
  // py-spy: `thread (4242): name`. Where it does not know the id, it gives an address.
  if (const std::size_t close = text.find(')'); text.starts_with("thread (") && close != kNowhere) {
    const Text id = text.substr(8, close - 8);
    const Text name = text.substr(std::min(close + 3, text.size()));
    if (id_in(id) || id.starts_with("0x")) {
      return owner(Owner::Thread, id_in(id).value_or(0), name.empty() && !id_in(id) ? id : name, false);
    }
  }
  // tachyon: `tid:4242`. Austin: `P4242;T0:4243`, with the interpreter's number.
  if (const auto pid = id_after("P", text)) return owner(Owner::Process, *pid, {}, true);
  const std::size_t colon = text.find(':');
  if (colon != kNowhere && (text.starts_with("tid:") || id_after("T", text.substr(0, colon)))) {
    const Text id = text.substr(colon + 1);
    if (!id.empty() && id.find_first_not_of("0123456789abcdef") == kNowhere) {
      return owner(Owner::Thread, id_in(id).value_or(0), id_in(id) ? Text() : id, true);
    }
  }
  return std::nullopt;
}

bool is_native_source(Text file) {
  constexpr std::array kEndings{".c", ".cc", ".cpp", ".cxx", ".h", ".hh", ".hpp", ".tcc", ".rs", ".S", ".f", ".f90"};
  return std::any_of(kEndings.begin(), kEndings.end(), [&](Text ending) { return file.ends_with(ending); });
}

CollapsedFrame located(Text name, Text file, int line) {
  const FrameKind kind = is_native_source(file) ? FrameKind::Native : FrameKind::Python;
  return {Function{kind, std::string(name), std::string(file), kNoLine}, line > 0 ? line : kNoLine};
}

// Where the brackets of `name (place)` open. Both the name and the place may hold brackets of their own.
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
  if (place.ends_with(".py") || place.starts_with('<')) return located(name, place, kNoLine);
  return {Function{FrameKind::Native, std::string(name), {}, kNoLine, std::string(place)}};
}

// `file:name:line`.
std::optional<CollapsedFrame> parse_colons(Text text) {
  const std::size_t last = text.rfind(':');
  if (last == kNowhere || last == 0) return std::nullopt;
  const std::size_t first = text.rfind(':', last - 1);
  const auto line = number_in<int>(text.substr(last + 1));
  if (first == kNowhere || !line) return std::nullopt;
  return located(text.substr(first + 1, last - first - 1), text.substr(0, first), *line);
}

}  // namespace

CollapsedFrame parse_frame(Text text) {
  if (auto owner = parse_owner(text)) return *std::move(owner);
  if (text == "task" || text == "greenlet" || text.starts_with("task ")) {
    const std::size_t open = find_place(text);
    if (open != 4) return label(FrameKind::Group, text);
  }
  if (const std::size_t open = find_place(text); open != kNowhere) {
    return parse_bracketed(text.substr(0, open), text.substr(open + 2, text.size() - open - 3));
  }
  if (auto frame = parse_colons(text)) return *std::move(frame);
  if (text == ":GC:") return label(FrameKind::Marker, "<GC>");
  if (text == ":INVALID:") return label(FrameKind::Marker, "<invalid>");
  return label(text.starts_with('<') && text.ends_with('>') ? FrameKind::Marker : FrameKind::Python, text);
}

}  // namespace pystack::input
