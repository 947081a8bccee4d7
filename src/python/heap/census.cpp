#include "python/heap/census.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "base/text.h"
#include "python/heap/object_walk.h"
#include "python/inspect/variables.h"
#include "python/runtime/runtime.h"
#include "python/tasks/gc_lists.h"
#include "python/tasks/task_reader.h"

namespace pystack::python {
namespace {

constexpr std::size_t kLongestModuleName = 200;
constexpr std::size_t kObjectsBetweenRuns = 1 << 16;

class CensusTaker {
 public:
  CensusTaker(const Runtime& runtime, const Objects& objects) : runtime_(runtime), objects_(objects) {}

  Census take() && {
    // Frames move on, so their variables are read before the long walk.
    for (const auto& interpreter : runtime_.interpreters()) note_locals_of_threads(*interpreter);
    for (const auto& interpreter : runtime_.interpreters()) note_locals_of_tasks(*interpreter);
    for (const auto& interpreter : runtime_.interpreters()) add_modules(*interpreter);
    walk_.run();
    add_locals(variables_);
    walk_.include_frames();
    walk_.run();
    add_locals(operands_);  // These come last, because some are stale.
    const HolderTree::Path others = tree_.add_root("<native code, or garbage that awaits collection>");
    tree_.keep_whole(others);
    for (const auto& interpreter : runtime_.interpreters()) add_tracked_objects(*interpreter, others);
    list_types();
    census_.holders = tree_.holders();
    for (Census::Holder& holder : census_.holders) {
      if (holder.path.starts_with('<')) holder.type.clear();
    }
    return std::move(census_);
  }

 private:
  // One variable of a function, in all the threads or all the tasks that are in it.
  struct Local {
    std::vector<Address> objects;
    std::string first_owner;  // Such as "thread MainThread".
    const void* last_owner = nullptr;
    std::size_t owners = 0;
  };

  using Locals = std::map<std::tuple<bool, std::string, std::string>, Local>;  // By whether of tasks, text, and file.

  void note_locals(const Variables& variables, std::span<const LiveFrame> frames, const void* owner,
                   const std::string& kind, const std::string& name) {
    for (const LiveFrame& frame : frames) {
      const Function& function = frame.code->function;
      const auto note = [&](Locals& locals, std::string_view variable, Address object) {
        Local& local = locals[{kind == "task", fmt::format("{}().{}", function.name, variable), function.file}];
        local.objects.push_back(object);
        if (std::exchange(local.last_owner, owner) != owner && local.owners++ == 0)
          local.first_owner = fmt::format("{} {}", kind, name);
      };
      for (const auto& [variable, object] : variables.all(frame)) note(variables_, variable, object);
      for (const Address object : variables.possible_operands(frame)) note(operands_, "<temporary>", object);
    }
  }

  void note_locals_of_threads(Interpreter& interpreter) {
    const Variables variables(interpreter.objects(), interpreter.codes());
    const IntegerMap<std::string> names = interpreter.names().read();
    for (const Interpreter::Member& member : interpreter.members()) {
      const Thread& thread = *member.thread;
      if (thread.quality() == Quality::Lost) continue;
      const auto name = names.find(thread.state().ident);
      note_locals(variables, live_frames(thread.chain().frames()), &thread, "thread",
                  name != names.end()                     ? name->second
                  : &thread == interpreter.first_thread() ? "MainThread"
                                                          : std::to_string(thread.tid().value_or(0)));
    }
  }

  void note_locals_of_tasks(Interpreter& interpreter) {
    const Variables variables(interpreter.objects(), interpreter.codes());
    const TaskList list = interpreter.tasks().read(TaskReader::Detail::StacksAndHoldings);
    for (const Task& task : list.tasks) note_locals(variables, task.frames, &task, "task", task.name);
  }

  // A module moves to the end of `sys.modules` once its import is complete. So the one that defines a global comes
  // before those that import it, except for `__main__`.
  void add_modules(const Interpreter& interpreter) {
    const Address modules = objects_.member(interpreter.address(), objects_.layout().interpreter.modules);
    std::vector<Objects::Item> items = objects_.items(modules).value_or(std::vector<Objects::Item>());
    const auto name_of = [&](const Objects::Item& item) {
      return objects_.string(item.key, kLongestModuleName).value_or("?");
    };
    std::stable_partition(items.begin(), items.end(), [&](const auto& item) { return name_of(item) != "__main__"; });
    for (const Objects::Item& item : items) walk_.add_root(item.value, tree_.add_root(name_of(item)));
  }

  void add_locals(const Locals& locals) {
    for (const auto& [key, local] : locals) {
      const auto& [is_of_tasks, text, file] = key;
      const HolderTree::Path path = tree_.add_root(text);
      const std::string owners = fmt::format("{} {}", with_commas(local.owners), is_of_tasks ? "tasks" : "threads");
      tree_.set_suffix(path, fmt::format(", a local of {} ({})", local.owners == 1 ? local.first_owner : owners, file));
      for (const Address object : local.objects) walk_.add_root(object, path, true);
    }
    walk_.run();
  }

  // A free-threaded build has no such lists.
  void add_tracked_objects(const Interpreter& interpreter, HolderTree::Path path) {
    GcLists lists(objects_);
    for (lists.begin_walk(interpreter.collector()); lists.is_walking() && !census_.is_cut; walk_.run())
      lists.continue_walk(kObjectsBetweenRuns, [&](Address object) { walk_.add_root(object, path, true); });
    if (lists.is_incomplete()) census_.lacks_unreferenced = true;
  }

  void list_types() {
    std::map<std::string_view, Census::Type> by_name;
    for (const HeapType& type : types_.all()) {
      if (type.count == 0) continue;
      Census::Type& sum = by_name.try_emplace(type.name, Census::Type{type.name}).first->second;
      sum.count += type.count;
      sum.bytes += type.bytes;
      census_.count += type.count;
      census_.bytes += type.bytes;
    }
    for (auto& [name, sum] : by_name) census_.types.push_back(std::move(sum));
    std::ranges::stable_sort(census_.types, std::greater(), &Census::Type::bytes);
    census_.types.resize(std::min(census_.types.size(), Census::kMaxTypes));
  }

  const Runtime& runtime_;
  const Objects& objects_;
  Census census_;
  HeapTypes types_{objects_};
  HolderTree tree_{objects_};
  ObjectWalk walk_{objects_, types_, tree_, census_};
  Locals variables_;
  Locals operands_;  // What lies on value stacks, such as the iterator of a `for` loop.
};

}  // namespace

Census take_census(const Runtime& runtime) {
  if (runtime.interpreters().empty()) return {};
  const Objects& shared = runtime.interpreters()[0]->objects();
  Target& target = shared.memory().target();
  const std::optional<ResidentSize> resident = target.resident_size();
  PageCache memory(target);
  Census census = CensusTaker(runtime, Objects(shared.layout(), memory)).take();
  if (resident) census.resident_bytes = resident->anonymous;
  return census;
}

}  // namespace pystack::python
