#include "dump/render/dump_json.h"

#include <fmt/compile.h>
#include <fmt/format.h>

#include <array>
#include <map>

#include "base/json_writer.h"

namespace pystack {
namespace {

constexpr int kSchema = 1;

// Indexed by WaitKind.
constexpr std::array<std::string_view, 14> kWaitKinds{"gil",     "lock",  "semaphore", "event", "condition",
                                                      "barrier", "queue", "future",    "join",  "task",
                                                      "sleep",   "child", "io",        "other"};

// Indexed by StopReason.
constexpr std::array<std::string_view, 4> kStopReasons{"", "signal", "tracer", "freezer"};

const char* kind_name(FrameKind kind) {
  switch (kind) {
    case FrameKind::Python: return "python";
    case FrameKind::Native: return "native";
    case FrameKind::Jit: return "jit";
    default: return "marker";
  }
}

// A line or column that is not known is negative.
std::optional<std::int32_t> if_known(std::int32_t number) { return number < 0 ? std::nullopt : std::optional(number); }

void write_place(const DumpedFrame& frame, JsonWriter& json) {
  json.member("kind", kind_name(frame.kind));
  json.member("function", frame.function);
  if (!frame.module.empty()) {
    json.member("module", frame.module);
    frame.file.empty() ? json.member("file", nullptr) : json.member("file", frame.file);
    json.member("line", if_known(frame.position.line));
  }
  if (frame.kind == FrameKind::Python) {
    json.member("file", frame.file);
    json.member("line", if_known(frame.position.line));
    json.member("end_line", if_known(frame.position.end_line));
    json.member("column", if_known(frame.position.column));
    json.member("end_column", if_known(frame.position.end_column));
  }
}

void write_locals(const std::vector<python::Local>& locals, JsonWriter& json) {
  json.key("locals").begin_object();
  for (const python::Local& local : locals) json.member(local.name, local.value);
  json.end_object();
}

class ProcessWriter {
 public:
  ProcessWriter(const WaitGraph& graph, JsonWriter& json) : graph_(graph), dump_(graph.dump()), json_(json) {}

  void write() {
    json_.begin_object_on_new_line();
    json_.member("pid", dump_.pid);
    json_.member("command", dump_.command_line);
    json_.member("python", dump_.python);
    json_.member("free_threaded", dump_.free_threaded);
    write_signal();
    if (dump_.stop_reason != StopReason::None)
      json_.member("stopped_by", kStopReasons.at(static_cast<std::size_t>(dump_.stop_reason)));
    if (!dump_.unread_pythons.empty()) json_.key("unread_descendants").array(dump_.unread_pythons);
    json_.key("warnings").array(dump_.warnings);
    write_deadlocks("deadlocks", false);
    write_deadlocks("task_deadlocks", true);
    json_.key("threads").array(dump_.threads, [&](const DumpedThread& thread) { write_thread(thread); });
    json_.key("tasks").array(dump_.tasks, [&](const DumpedTask& task) { write_task(task); });
    json_.key("semaphores").array(semaphores_, [&](const auto& entry) {
      json_.begin_object();
      write_address("object", entry.first);
      json_.key("holders");
      write_ids(entry.second->actors);
      json_.end_object();
    });
    json_.end_object();
  }

 private:
  void write_address(Address address) {
    std::array<char, 18> text{};
    const char* const end = fmt::format_to(text.data(), FMT_COMPILE("{:#x}"), address);
    json_.value(std::string_view(text.data(), static_cast<std::size_t>(end - text.data())));
  }

  void write_address(std::string_view key, std::optional<Address> address) {
    json_.key(key);
    address ? write_address(*address) : json_.value(nullptr);
  }

  [[nodiscard]] std::optional<Pid> tid_of(std::optional<Actor> thread) const {
    return thread ? std::optional(dump_.threads[*thread].tid) : std::nullopt;
  }

  // A task is identified by its address, and a thread by its id.
  void write_ids(std::span<const Actor> actors) {
    json_.array(actors, [&](Actor actor) {
      const DumpedTask* task = graph_.task(actor);
      task != nullptr ? write_address(task->id) : json_.value(tid_of(actor));
    });
  }

  void write_signal() {
    if (!dump_.signal) return json_.member("signal", nullptr);
    json_.key("signal").begin_object();
    json_.member("number", dump_.signal->number);
    json_.member("name", dump_.signal->name);
    json_.member("tid", dump_.signal->tid);
    json_.end_object();
  }

  // A cycle that contains a thread counts as a deadlock of threads, and only its threads are listed.
  void write_deadlocks(std::string_view key, bool of_tasks) {
    json_.key(key).array(graph_.cycles(), [&](const Cycle& cycle) {
      std::vector<Actor> threads = cycle.actors;
      std::erase_if(threads, [&](Actor actor) { return graph_.task(actor) != nullptr; });
      if (!cycle.is_timed && threads.empty() == of_tasks) write_ids(of_tasks ? cycle.actors : threads);
    });
  }

  // Thousands of tasks can share one stack, whose places are then encoded only once. Null for a stack that is not
  // shared.
  const std::vector<JsonMembers>* encoded_places(const std::shared_ptr<const Frames>& stack) {
    if (stack.use_count() == 1) return nullptr;
    const auto [entry, is_new] = shared_stacks_.try_emplace(reinterpret_cast<std::uintptr_t>(stack.get()));
    for (std::size_t index = 0; is_new && index < stack->size(); ++index) {
      write_place((*stack)[index], scratch_);
      entry.value().push_back(scratch_.take_members());
    }
    return &entry->second;
  }

  void write_stack(const Activity& activity) {
    const std::vector<JsonMembers>* const encoded = encoded_places(activity.frames);
    std::size_t python_frames = 0;
    json_.key("frames").array(*activity.frames, [&](const DumpedFrame& frame) {
      json_.begin_object();
      const auto index = static_cast<std::size_t>(&frame - activity.frames->data());
      encoded != nullptr ? json_.members((*encoded)[index]) : write_place(frame, json_);
      const auto* locals = frame.kind == FrameKind::Python ? activity.locals.of(python_frames++) : nullptr;
      if (locals != nullptr) write_locals(*locals, json_);
      json_.end_object();
    });
  }

  void write_wait(Actor actor, const DumpedWait& wait) {
    const Holders& holders = graph_.holders(actor);
    const bool has_one_holder = holders.actors.size() == 1;
    const DumpedTask* holding_task = has_one_holder ? graph_.task(holders.actors[0]) : nullptr;
    // When a task waits for another task, the thread that the holder runs on is not what blocks it.
    const bool names_thread = has_one_holder && (holding_task == nullptr || graph_.task(actor) == nullptr);
    json_.begin_object();
    json_.member("kind", kWaitKinds.at(static_cast<std::size_t>(wait.kind)));
    write_address("object", wait.object > python::kExitOfProcess ? std::optional(wait.object) : std::nullopt);
    json_.member("held_by", tid_of(names_thread ? graph_.thread_of(holders.actors[0]) : std::nullopt));
    write_address("held_by_task", holding_task != nullptr ? std::optional(holding_task->id) : std::nullopt);
    json_.key("evidence");
    holders.actors.empty() ? json_.value(nullptr) : json_.value(holders.is_recorded ? "recorded" : "inferred");
    json_.member("timed", graph_.is_timed(actor));
    json_.member("detail", wait.what);
    if (wait.is_uninterruptible) json_.member("uninterruptible", true);
    json_.end_object();
    if (holders.actors.size() > 1 && wait.kind == WaitKind::Semaphore) semaphores_[wait.object] = &holders;
  }

  // The members that threads and tasks have in common.
  void write_activity(Actor actor) {
    const Activity& activity = graph_.activity(actor);
    json_.member("state", activity.running ? "running" : "blocked");
    json_.key("waits_for");
    activity.wait ? write_wait(actor, *activity.wait) : json_.value(nullptr);
    for (const auto& [key, name] : activity.requests) json_.member(key, name);
    if (!activity.error.empty()) json_.member("error", activity.error);
    write_stack(activity);
  }

  void write_thread(const DumpedThread& thread) {
    json_.begin_object_on_new_line();
    json_.member("tid", thread.tid);
    json_.member("name", thread.name);
    json_.member("interpreter", thread.interpreter);
    json_.member("holds_gil", thread.holds_gil);
    if (thread.has_ended) json_.member("ended", true);
    write_activity(static_cast<Actor>(&thread - dump_.threads.data()));
    json_.end_object();
  }

  void write_task(const DumpedTask& task) {
    json_.begin_object_on_new_line();
    write_address("id", task.id);
    json_.member("name", task.name);
    json_.member("kind", task.is_greenlet ? "greenlet" : "asyncio");
    json_.member("interpreter", task.interpreter);
    json_.member("thread", tid_of(task.thread));
    json_.key("awaited_by").array(task.awaiters, [&](const python::Awaiter& awaiter) {
      write_address(dump_.tasks[awaiter.task].id);
    });
    write_activity(graph_.actor_of_task(static_cast<std::size_t>(&task - dump_.tasks.data())));
    json_.end_object();
  }

  const WaitGraph& graph_;
  const Dump& dump_;
  JsonWriter& json_;
  JsonWriter scratch_;
  IntegerMap<std::vector<JsonMembers>> shared_stacks_;  // Keyed by the address of the Frames.
  std::map<Address, const Holders*> semaphores_;        // Only semaphores with a waiter and several holders.
};

}  // namespace

void write_dump_json(std::span<const WaitGraph> processes, std::ostream& out) {
  JsonWriter json(out);
  json.begin_object();
  json.member("schema", kSchema);
  json.key("processes").array(processes, [&](const WaitGraph& graph) { ProcessWriter(graph, json).write(); });
  json.end_object();
}

}  // namespace pystack
