#include "python/tasks/greenlet_joins.h"

#include <algorithm>

namespace pystack::python {
namespace {

constexpr Address kMaxSize = 64 * kWord;
constexpr std::size_t kMaxLinks = 1024;

// `Greenlet.join` adds the caller's bound `switch` to the list `_links`. Cython keeps that list in a C field that has
// no name and moves between releases, so this takes the objects of the methods in every list among the fields.
// `PyMethodObject.im_self` and `PyCFunctionObject.m_self` are both the second member.
std::vector<Address> linked_to(const Objects& objects, Address greenlet) {
  const Layout& layout = objects.layout();
  const Address type = objects.base_named(greenlet, "gevent._gevent_cgreenlet.Greenlet");
  const Address size = std::min(objects.member(type, {layout.type.basic_size.offset}), kMaxSize);
  std::vector<Address> linked;
  for (Address offset = layout.object_header_size(); offset < size; offset += kWord) {
    const Address list = objects.word(greenlet + offset);
    if (!objects.is_of(list, Objects::List)) continue;
    for (const Address link : objects.sequence(list, kMaxLinks).value_or(std::vector<Address>())) {
      if (objects.has_type(link, "method") || objects.has_type(link, "builtin_function_or_method"))
        linked.push_back(objects.word(link + layout.object_header_size() + kWord));
    }
  }
  return linked;
}

}  // namespace

void link_joiners(const Objects& objects, std::vector<Task>& tasks, std::size_t first) {
  IntegerMap<std::uint32_t> unexplained;
  for (std::size_t index = first; index < tasks.size(); ++index) {
    const Task& task = tasks[index];
    if (task.wait && task.wait->kind == WaitKind::Other && task.name != "Hub")
      unexplained[task.address] = static_cast<std::uint32_t>(index);
  }
  for (std::size_t index = first; index < tasks.size() && !unexplained.empty(); ++index) {
    for (const Address greenlet : linked_to(objects, tasks[index].address)) {
      const auto joiner = unexplained.find(greenlet);
      if (joiner == unexplained.end()) continue;
      // Nothing shows whether the join has a time-out, so it is no proof of a deadlock.
      tasks[index].awaiters.push_back({joiner->second, Dependency::AnyOf});
      tasks[joiner->second].wait = {WaitKind::Task, "", tasks[index].address};
    }
  }
}

}  // namespace pystack::python
