#include "snapshot/family.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"
#include "python/runtime/find_runtime.h"
#include "target/hints.h"

namespace pystack {
namespace {

constexpr std::size_t kMaxNamed = 8;

}  // namespace

bool runs_python(const ProcessTree& tree, Pid pid) {
  const Result<std::unique_ptr<Target>> target = tree.open(pid);
  return target && python::find_runtime(**target);
}

std::vector<Pid> descendants_of(const ProcessTree& tree, Pid pid) {
  std::vector<Pid> family{pid};
  for (std::size_t next = 0; next < family.size() && family.size() <= kMaxDescendants; ++next) {
    const std::vector<Pid> children = tree.children(family[next]);
    family.insert(family.end(), children.begin(), children.end());
  }
  family.erase(family.begin());
  return family;
}

std::vector<Pid> some_python_descendants(const ProcessTree& tree, Pid pid) {
  constexpr std::size_t kMaxTried = 256;
  constexpr std::size_t kMaxFound = 64;
  const std::vector<Pid> all = descendants_of(tree, pid);
  std::vector<Pid> found;
  for (std::size_t next = 0; next < std::min(all.size(), kMaxTried) && found.size() < kMaxFound; ++next) {
    if (runs_python(tree, all[next])) found.push_back(all[next]);
  }
  return found;
}

Error with_python_descendants(Error error, const ProcessTree& tree, Pid pid) {
  if (error.kind != ErrorKind::NotPython) return error;
  std::vector<Pid> found = descendants_of(tree, pid);
  std::optional<Error> refusal;
  std::erase_if(found, [&](Pid member) {
    const auto runtime = tree.open(member).and_then([](const auto& target) { return python::find_runtime(*target); });
    const bool is_unread =
        !runtime && (runtime.error().kind == ErrorKind::Denied || runtime.error().kind == ErrorKind::File);
    if (is_unread) refusal = runtime.error();
    return !runtime;
  });
  if (found.empty() && refusal) {
    error.message += " A descendant may be, but: " + refusal->message;
    return error;
  }
  if (found.empty()) {
    error.message += " Nor is any of its descendants. " + how_to_list_pythons();
    return error;
  }
  const std::string pids =
      abridged_list(found.size(), kMaxNamed, [&](std::size_t index) { return std::to_string(found[index]); });
  error.message += fmt::format(" Its descendant{} {} {}: try --pid {}, or add --subprocesses.",
                               found.size() > 1 ? "s" : "", pids, found.size() > 1 ? "are" : "is", found[0]);
  return error;
}

}  // namespace pystack
