#include "top/census.h"

#include <fmt/format.h>

#include <algorithm>

namespace pystack::top {
namespace {

std::uint64_t key_of(Pid pid, const python::Thread& thread) {
  return pair_key(static_cast<std::uint32_t>(pid), static_cast<std::uint32_t>(thread.tid().value_or(0)));
}

double share(std::uint64_t part, std::uint64_t whole) {
  return static_cast<double>(part) / static_cast<double>(std::max<std::uint64_t>(whole, 1));
}

}  // namespace

Place place_of(const Function& function, int line) {
  if (function.file.empty()) return {function.name, function.module};
  return {function.name, line > 0 ? fmt::format("{}:{}", function.file, line) : function.file};
}

void Census::after_sample(const PythonProcess& process) {
  const Pid pid = process.target().pid();
  bool is_held = false;
  process.for_each_thread([&](const python::Interpreter& interpreter, const python::Thread& thread) {
    if (!interpreter.runs_python(thread) || process.target().has_ended(thread.tid().value_or(0))) return;
    ++holds_[key_of(pid, thread)];
    has_gil_ = interpreter.holds_gil(thread);
    is_held = true;
  });
  ++samples_[static_cast<std::uint64_t>(pid)];
  ++all_samples_;
  all_held_ += is_held ? 1 : 0;
}

void Census::add(const PythonProcess& process, const StackTable& stacks) {
  const Pid pid = process.target().pid();
  IntegerMap<std::string> names;
  for (const auto& interpreter : process.runtime().interpreters()) {
    for (const auto& [ident, name] : process.thread_names(*interpreter)) names[ident] = name;
  }
  IntegerMap<bool> is_listed;  // A thread has a state in each interpreter that it has entered.
  process.for_each_thread([&](const python::Interpreter& /*interpreter*/, const python::Thread& thread) {
    if (process.target().has_ended(thread.tid().value_or(0))) return;
    if (!is_listed.try_emplace(thread.state().ident).second) return;
    ThreadRow row{{pid, thread.tid().value_or(0)},
                  names[thread.state().ident],
                  share(holds_[key_of(pid, thread)], samples_[static_cast<std::uint64_t>(pid)]),
                  {}};
    if (thread.stack() != kEmptyStack) {
      const Frame& frame = stacks.frame(stacks.innermost(thread.stack()));
      row.innermost = place_of(stacks.function(frame.function), frame.line);
    }
    activity_.threads.push_back(std::move(row));
  });
  ++activity_.processes;
}

Activity Census::take() {
  activity_.gil_share = share(std::exchange(all_held_, 0), std::exchange(all_samples_, 0));
  activity_.has_gil = has_gil_;
  std::stable_sort(activity_.threads.begin(), activity_.threads.end(),
                   [](const ThreadRow& a, const ThreadRow& b) { return a.gil_share > b.gil_share; });
  samples_.clear();
  holds_.clear();
  return std::exchange(activity_, {});
}

}  // namespace pystack::top
