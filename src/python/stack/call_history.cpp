#include "python/stack/call_history.h"

#include <algorithm>

namespace pystack::python {
namespace {

// Past these, a caller's callees are learnt anew, and further lines of one call are not known.
constexpr std::size_t kMaxCallees = 4096;
constexpr std::size_t kMaxLines = 1024;

// After so many sightings of one line and none of another, we take it for the only one.
constexpr int kManySightings = 32;

std::int32_t line_of(const Code& code, std::uint32_t unit) { return code.position_of(unit).line; }

// The first instruction after `unit`, and on its line, that can run the callee.
std::optional<std::uint32_t> call_after(const Code& caller, std::uint32_t unit, const Code& callee) {
  constexpr std::uint32_t kMaxDistance = 256;
  const Action action = callee.is_resumable ? Action::Resumes : Action::Calls;
  const std::int32_t line = line_of(caller, unit);
  for (std::uint32_t next = unit + 1; next < std::min(caller.unit_count(), unit + kMaxDistance); ++next) {
    if (caller.sites[next].action == action && line_of(caller, next) == line) return next;
  }
  return std::nullopt;
}

}  // namespace

CallSites::CallSites(const Code& caller, std::span<const Mention> mentions, const Code& callee) {
  if (only_line_of(caller)) add(line_of(caller, 0), call_after(caller, 0, callee).value_or(0));
  // The code of a comprehension is loaded where it is called, and that of a function only where it is defined.
  const std::string_view name = std::string_view(callee.function.name).substr(callee.function.name.rfind('.') + 1);
  const bool is_comprehension = name.starts_with('<') && name.ends_with("comp>");
  for (const Mention& mention : mentions) {
    const bool is_constant = caller.sites[mention.unit].action == Action::Inert;
    const bool is_named = !is_constant && mention.object == callee.name_object;
    if (!is_named && (mention.object != callee.address || !name.starts_with('<'))) continue;
    is_mentioned_ = true;
    const bool may_call = is_named || is_comprehension || callee.is_resumable;
    add(line_of(caller, mention.unit), may_call ? call_after(caller, mention.unit, callee) : std::nullopt);
  }
}

CallSites::Line* CallSites::add(std::int32_t number, std::optional<std::uint32_t> call) {
  const auto known =
      std::find_if(lines_.begin(), lines_.end(), [&](const Line& line) { return line.number == number; });
  if (known == lines_.end()) return lines_.size() < kMaxLines ? &lines_.emplace_back(Line{number, call}) : nullptr;
  if (call) known->call = call;
  return &*known;
}

void CallSites::add(const Code& caller, std::uint32_t unit) {
  Line* line = add(line_of(caller, unit), unit);
  if (line != nullptr && line->sightings < kManySightings && line->sightings++ == 0) ++lines_seen_;
}

bool CallSites::includes(const Code& caller, std::uint32_t unit) const {
  const std::int32_t number = line_of(caller, unit);
  return std::any_of(lines_.begin(), lines_.end(), [&](const Line& line) { return line.number == number; });
}

std::optional<std::uint32_t> CallSites::only_site() const {
  if (lines_.size() == 1) return lines_[0].call;
  const auto usual =
      std::find_if(lines_.begin(), lines_.end(), [](const Line& line) { return line.sightings == kManySightings; });
  return lines_seen_ == 1 && usual != lines_.end() ? usual->call : std::nullopt;
}

void note_calling(CachedCode& code, std::uint32_t unit) {
  CallHistory& history = history_of(code);
  if (history.calls_from_line > 0 && line_of(code, unit) != line_of(code, history.calling_unit))
    history.calls_from_several_lines = true;
  history.calling_unit = unit;
  history.calls_from_line = std::min(history.calls_from_line + 1, kManySightings);
}

std::optional<std::uint32_t> only_calling_site(CachedCode& code) {
  const CallHistory& history = history_of(code);
  if (history.calls_from_several_lines || history.calls_from_line < kManySightings) return std::nullopt;
  return history.calling_unit;
}

CallHistory& history_of(CachedCode& code) {
  if (!code.history) code.history = std::make_shared<CallHistory>();
  return *code.history;
}

CallSites& sites_of(CodeCache& codes, CachedCode& caller, CachedCode& callee) {
  CallHistory& history = history_of(caller);
  if (!history.mentions) history.mentions = read_mentions(codes.objects(), caller);
  if (history.callees.size() > kMaxCallees) history.callees.clear();
  return history.callees.try_emplace(codes.function_of(callee), caller, *history.mentions, callee).first.value();
}

std::optional<std::uint32_t> only_line_of(const Code& code) {
  return code.lines.has_one_line() ? std::optional<std::uint32_t>(0) : std::nullopt;
}

}  // namespace pystack::python
