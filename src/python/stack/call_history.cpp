#include "python/stack/call_history.h"

#include <algorithm>

namespace pystack::python {
namespace {

// Past these, a caller's callees are learnt anew, and further lines of one call are not known.
constexpr std::size_t kMaxCallees = 4096;
constexpr std::size_t kMaxLines = 1024;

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

CallSites::CallSites(const Code& caller, const Code& callee) {
  if (only_line_of(caller)) add(line_of(caller, 0), call_after(caller, 0, callee).value_or(0));
  // The code of a comprehension is loaded where it is called, and that of a function only where it is defined.
  const std::string& name = callee.function.name;
  const bool is_comprehension = name.starts_with('<') && name.ends_with("comp>");
  for (const Mention& mention : caller.mentions) {
    const bool is_constant = caller.sites[mention.unit].action == Action::Inert;
    const bool is_named = !is_constant && mention.object == callee.name_object;
    if (!is_named && (mention.object != callee.address || !name.starts_with('<'))) continue;
    is_mentioned_ = true;
    const bool may_call = is_named || is_comprehension || callee.is_resumable;
    add(line_of(caller, mention.unit), may_call ? call_after(caller, mention.unit, callee) : std::nullopt);
  }
}

void CallSites::add(std::int32_t number, std::optional<std::uint32_t> call) {
  const auto known = std::find_if(lines_.begin(), lines_.end(), [&](const Line& line) { return line.number == number; });
  if (known == lines_.end() && lines_.size() < kMaxLines) lines_.push_back({number, call});
  else if (known != lines_.end() && call) known->call = call;
}

void CallSites::add(const Code& caller, std::uint32_t unit) {
  is_proven_ = true;
  add(line_of(caller, unit), unit);
}

bool CallSites::includes(const Code& caller, std::uint32_t unit) const {
  const std::int32_t number = line_of(caller, unit);
  return std::any_of(lines_.begin(), lines_.end(), [&](const Line& line) { return line.number == number; });
}

std::optional<std::uint32_t> CallSites::only_site() const { return lines_.size() == 1 ? lines_[0].call : std::nullopt; }

CallHistory& history_of(CachedCode& code) {
  if (!code.history) code.history = std::make_shared<CallHistory>();
  return *code.history;
}

CallSites& sites_of(CodeCache& codes, CachedCode& caller, CachedCode& callee) {
  IntegerMap<CallSites>& callees = history_of(caller).callees;
  if (callees.size() > kMaxCallees) callees.clear();
  return callees.try_emplace(codes.function_of(callee), caller, callee).first.value();
}

std::optional<std::uint32_t> only_line_of(const Code& code) {
  return code.lines.has_one_line() ? std::optional<std::uint32_t>(0) : std::nullopt;
}

}  // namespace pystack::python
