#include "python/tasks/registry.h"

#include <algorithm>

#include "base/cycle_guard.h"

namespace pystack::python {
namespace {

constexpr int kMaxAttempts = 4;

}  // namespace

// The table has a section of its own in the binary, but the module's `asyncio_state` points to it too. Searching that
// state for the pointer needs no file, and works whether `_asyncio` is an extension or is built in.
std::optional<AsyncioDebug> TaskRegistry::find_offsets() const {
  constexpr std::size_t kMaxStateWords = 64;
  const Layout& layout = objects_.layout();
  if (!layout.task.has_debug_offsets) return std::nullopt;
  const Address module = objects_.module(interpreter_.address(), "_asyncio");
  const Address state = objects_.member(module, layout.module.state);
  const auto size = get(objects_.memory(), objects_.global(module, "Task").value_or(0), layout.type.basic_size);
  for (std::size_t index = 0; size && index < kMaxStateWords; ++index) {
    const Read<AsyncioDebug> table =
        get(objects_.memory(), objects_.word(state + index * kWord), Field<AsyncioDebug>{0});
    if (table && table->task_size == static_cast<Address>(*size) &&
        std::max({table->name, table->awaited_by, table->awaited_by_is_set, table->coroutine, table->node}) <
            table->task_size &&
        table->interpreter_tasks < table->interpreter_size && table->thread_tasks < table->thread_size) {
      return *table;
    }
  }
  return std::nullopt;
}

// asyncio may be imported at any time, so this looks again whenever the number of modules has changed.
void TaskRegistry::find_modules() {
  const Layout& layout = objects_.layout();
  if (weak_set_ != 0 && (offsets_ || !layout.task.has_debug_offsets)) return;
  const Address modules = objects_.member(interpreter_.address(), layout.interpreter.modules);
  const std::uint64_t count = get(objects_.memory(), modules, layout.dict.used).value_or(0);
  if (std::exchange(modules_seen_, count) == count) return;

  const Address module = objects_.module(interpreter_.address(), "asyncio.tasks");
  if (module == 0) return;
  const auto global = [&](std::string_view name) { return objects_.global(module, name).value_or(0); };
  const Address scheduled = global("_scheduled_tasks");
  weak_set_ = objects_.follow(scheduled != 0 ? scheduled : global("_all_tasks"), "data");
  eager_set_ = global("_eager_tasks");
  offsets_ = find_offsets();
}

bool TaskRegistry::add_set(Address set, bool is_weak, std::vector<Address>& tasks) const {
  if (set == 0) return true;
  const Field<Address> table = objects_.layout().set.table;
  const Address before = objects_.member(set, table);
  Read<std::vector<Address>> items = objects_.set_items(set);
  // A set that grows frees its table, so `PySetObject.table` is read once more, past the cache.
  Address after = 0;
  const Read<void> checked =
      objects_.memory().target().read_into(set + table.offset, std::as_writable_bytes(std::span(&after, 1)));
  if (!items || items->size() > kMaxTasks || !checked || after != before) return false;
  // `set_table_resize` installs the new table first, and then inserts the entries one by one. Meanwhile the table has
  // fewer entries than `used`, and `fill`, the field before `used`, equals `used`.
  const Address used = set + objects_.layout().set.used.offset;
  const bool is_being_filled =
      items->size() < objects_.word(used) && objects_.word(used - kWord) == objects_.word(used);
  // Sorted by address, most items lie on the same page as the one before.
  std::sort(items->begin(), items->end());
  for (const Address item : *items) tasks.push_back(is_weak ? objects_.first_member(item) : item);
  return !is_being_filled;
}

// A circular list of `llist_node`, whose first field is `next`. Each node is the `task_node` of a `TaskObj`.
bool TaskRegistry::add_list(Address head, std::size_t enough, std::vector<Address>& tasks) const {
  CycleGuard guard;
  Address node = objects_.word(head);
  if (node == 0) return true;  // The thread is being set up.
  for (; node != head && tasks.size() <= enough; node = objects_.word(node)) {
    if (node == 0 || tasks.size() >= kMaxTasks || guard.has_looped(node)) return false;
    tasks.push_back(node - offsets_->node);
  }
  return true;
}

TaskRegistry::Listing TaskRegistry::list(std::size_t enough) {
  find_modules();
  Listing listing;
  // A list or set that changes while it is read is read again. The tasks found so far are kept, since a task may have
  // moved to another list.
  const auto persist = [&](const auto& add) {
    for (int attempt = 0; attempt < kMaxAttempts; ++attempt) {
      if (add()) return;
      objects_.memory().forget();
    }
    listing.is_whole = false;
  };
  if (offsets_) {
    for (const Interpreter::Member& member : interpreter_.members()) {
      persist([&] { return add_list(member.thread->address() + offsets_->thread_tasks, enough, listing.tasks); });
    }
    persist([&] { return add_list(interpreter_.address() + offsets_->interpreter_tasks, enough, listing.tasks); });
  }
  persist([&] { return add_set(eager_set_, false, listing.tasks); });
  persist([&] { return add_set(weak_set_, true, listing.tasks); });
  return listing;
}

}  // namespace pystack::python
