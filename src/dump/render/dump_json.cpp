#include "dump/render/dump_json.h"

#include <fmt/compile.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>

#include "base/json_writer.h"
#include "dump/render/heap.h"
#include "dump/render/json_names.h"

namespace pystack {
namespace {

using namespace dump_json;

template <std::size_t kCount>
std::string_view name_in(const std::array<std::string_view, kCount>& names, auto value) {
  return names.at(static_cast<std::size_t>(value));
}

std::optional<std::string_view> if_any(std::string_view text) {
  return text.empty() ? std::nullopt : std::optional(text);
}

std::vector<Pid> threads_among(std::span<const Member> members) {
  std::vector<Pid> tids;
  for (const Member& member : members) {
    if (member.thread() != nullptr) tids.push_back(member.thread()->tid);
  }
  return tids;
}

// The cycles that have a thread, by their threads: those within `graph`, or all if that is null.
std::vector<std::vector<Pid>> deadlocks_in(const WaitNetwork& network, const WaitGraph* graph) {
  std::vector<std::vector<Pid>> deadlocks;
  for (const WaitGraph& next : graph != nullptr ? std::span(graph, 1) : network.all()) {
    for (const Cycle& cycle : next.cycles()) {
      std::vector<Member> members;
      members.reserve(cycle.actors.size());
      for (const Actor actor : cycle.actors) members.push_back({&next, actor});
      if (!cycle.is_timed) deadlocks.push_back(threads_among(members));
    }
  }
  for (const std::vector<Member>& cycle : network.further_deadlocks()) {
    if (graph == nullptr || std::ranges::all_of(cycle, [&](Member member) { return member.graph == graph; }))
      deadlocks.push_back(threads_among(cycle));
  }
  std::erase(deadlocks, std::vector<Pid>());
  return deadlocks;
}

void write_deadlocks(const WaitNetwork& network, const WaitGraph* graph, JsonWriter& json) {
  json.key("deadlocks").array(deadlocks_in(network, graph), [&](const std::vector<Pid>& tids) { json.array(tids); });
}

// A line or column that is not known is negative.
std::optional<std::int32_t> if_known(std::int32_t number) { return number < 0 ? std::nullopt : std::optional(number); }

void write_place(const DumpedFrame& frame, JsonWriter& json) {
  json.member("kind", name_in(kFrameKinds, frame.kind));
  if (frame.is_inherited) json.member("inherited", true);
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
  ProcessWriter(const WaitNetwork& network, const WaitGraph& graph, JsonWriter& json)
      : network_(network), graph_(graph), dump_(graph.dump()), json_(json) {}

  void write() {
    json_.begin_object_on_new_line();
    json_.member("pid", dump_.pid);
    json_.member("host", if_any(dump_.host));
    json_.member("time", if_any(dump_.time));
    if (dump_.parent != 0) json_.member("parent", dump_.parent);
    if (dump_.is_fork) json_.member("fork", true);
    if (dump_.rank) json_.member("rank", dump_.rank);
    json_.member("command", dump_.command_line);
    json_.member("python", if_any(dump_.python));
    json_.member("free_threaded", dump_.free_threaded);
    write_signal();
    if (dump_.stop_reason != StopReason::None) json_.member("stopped_by", name_in(kStopReasons, dump_.stop_reason));
    if (!dump_.unread_pythons.empty()) json_.key("unread_descendants").array(dump_.unread_pythons);
    json_.key("warnings").array(dump_.warnings);
    write_deadlocks(network_, &graph_, json_);
    write_task_deadlocks();
    json_.key("threads").array(dump_.threads, [&](const DumpedThread& thread) { write_thread(thread); });
    json_.key("tasks").array(dump_.tasks, [&](const DumpedTask& task) { write_task(task); });
    if (dump_.heap) write_heap_json(*dump_.heap, json_);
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

  void write_task_deadlocks() {
    json_.key("task_deadlocks").array(graph_.cycles(), [&](const Cycle& cycle) {
      const auto is_task = [&](Actor actor) { return graph_.task(actor) != nullptr; };
      if (!cycle.is_timed && std::ranges::all_of(cycle.actors, is_task)) write_ids(cycle.actors);
    });
  }

  struct Holder {
    std::optional<Pid> pid = {};
    std::optional<Pid> tid = {};
  };

  // The waiter's own process often has both ends of a pipe, and then counts only if no other has one.
  [[nodiscard]] Holder holder_outside(Actor actor, const DumpedWait& wait) const {
    if (const std::optional<Member> holder = network_.shared_holder_for({&graph_, actor}))
      return {holder->graph->dump().pid, holder->thread()->tid};
    std::vector<Pid> pids = wait.peers.pids;
    if (pids.size() > 1) std::erase(pids, dump_.pid);
    if (pids.size() != 1 || wait.peers.link == Peers::Link::Semaphore || wait.peers.link == Peers::Link::Child)
      return {};
    const WaitGraph* peer = pids[0] != dump_.pid ? network_.find(graph_, pids[0]) : nullptr;
    if (peer == nullptr || peer->dump().threads.size() != 1) return {pids[0]};
    return {pids[0], peer->dump().threads[0].tid};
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
    json_.member("kind", name_in(kWaitKinds, wait.kind));
    write_address("object", wait.object > python::kExitOfProcess ? std::optional(wait.object) : std::nullopt);
    const Holder holder =
        holders.actors.empty()
            ? holder_outside(actor, wait)
            : Holder{dump_.pid, tid_of(names_thread ? graph_.thread_of(holders.actors[0]) : std::nullopt)};
    json_.member("held_by", holder.tid);
    json_.member("held_by_pid", holder.pid);
    write_address("held_by_task", holding_task != nullptr ? std::optional(holding_task->id) : std::nullopt);
    json_.key("evidence");
    const bool is_recorded = holders.actors.empty() ? wait.peers.semaphore == 0 : holders.is_recorded;
    holder.tid || !holders.actors.empty() ? json_.value(is_recorded ? "recorded" : "inferred") : json_.value(nullptr);
    json_.member("timed", graph_.is_timed(actor));
    json_.member("detail", wait.what);
    if (wait.is_uninterruptible) json_.member("uninterruptible", true);
    if (wait.is_polling) json_.member("polling", true);
    if (wait.object == python::kExitOfProcess) json_.member("at_exit", true);
    if (holders.has_ended) json_.member("holder_ended", true);
    if (wait.outlives_child) json_.member("child_ended", true);
    if (wait.pool != 0) write_address("pool", wait.pool);
    if (wait.peers.link != Peers::Link::None) {
      json_.member("through", name_in(kLinks, wait.peers.link));
      json_.key("peers").array(wait.peers.pids);
    }
    if (wait.peers.local_port != 0) json_.member("local_port", wait.peers.local_port);
    json_.end_object();
    if (holders.actors.size() > 1 && (wait.kind == WaitKind::Semaphore || wait.pool != 0))
      semaphores_[wait.held_object()] = &holders;
  }

  // The members that threads and tasks have in common.
  void write_activity(Actor actor) {
    const Activity& activity = graph_.activity(actor);
    json_.member("state", activity.running ? "running" : "blocked");
    if (activity.is_idle) json_.member("idle", true);
    json_.member("progress", if_any(name_in(kProgress, activity.progress)));
    if (const std::string_view loop = name_in(kLoops, activity.progress); !loop.empty()) json_.member("loop", loop);
    json_.member("never_wakes", network_.never_wakes({&graph_, actor}));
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
    const auto milliseconds = std::chrono::round<std::chrono::milliseconds>(thread.stuck_for.value_or(Duration()));
    json_.member("stuck_for",
                 thread.stuck_for ? std::optional(static_cast<double>(milliseconds.count()) / 1000) : std::nullopt);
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

  const WaitNetwork& network_;
  const WaitGraph& graph_;
  const Dump& dump_;
  JsonWriter& json_;
  JsonWriter scratch_;
  IntegerMap<std::vector<JsonMembers>> shared_stacks_;  // Keyed by the address of the Frames.
  std::map<Address, const Holders*> semaphores_;        // Only semaphores with a waiter and several holders.
};

}  // namespace

void write_dump_json(const WaitNetwork& network, const Verdict& verdict, std::ostream& out) {
  JsonWriter json(out);
  json.begin_object();
  json.member("schema", kSchema);
  json.key("verdict").begin_object();
  json.member("status", name_in(kStatuses, verdict.status));
  json.key("lines").array(verdict.lines, [&](const VerdictLine& line) { json.value(line.text); });
  json.end_object();
  write_deadlocks(network, nullptr, json);
  const auto write_process = [&](const WaitGraph& graph) { ProcessWriter(network, graph, json).write(); };
  json.key("processes").array(network.named(), write_process);
  if (!network.related().empty()) json.key("related").array(network.related(), write_process);
  json.end_object();
}

}  // namespace pystack
