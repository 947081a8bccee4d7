#include "dump/render/dump_json.h"

#include <fmt/compile.h>
#include <fmt/format.h>
#include <tsl/robin_map.h>

#include <array>
#include <map>

#include "base/json_string.h"

namespace pystack {
namespace {

constexpr int kSchema = 1;

// By WaitKind.
constexpr std::array<std::string_view, 14> kWaitKinds{"gil",     "lock",  "semaphore", "event", "condition",
                                                      "barrier", "queue", "future",    "join",  "task",
                                                      "sleep",   "child", "io",        "other"};

// By StopReason.
constexpr std::array<std::string_view, 4> kStopReasons{"", "signal", "tracer", "freezer"};

const char* kind_name(FrameKind kind) {
  switch (kind) {
    case FrameKind::Python: return "python";
    case FrameKind::Native: return "native";
    case FrameKind::Jit: return "jit";
    default: return "marker";
  }
}

std::string number_or_null(std::int32_t number) { return number < 0 ? "null" : std::to_string(number); }

class Writer {
 public:
  explicit Writer(std::ostream& out) : out_(out) {}

  void write(std::span<const WaitGraph> processes) {
    text_ = fmt::format(R"({{"schema": {}, "processes": )", kSchema);
    list(processes, [&](const WaitGraph& graph) { process(graph); });
    out_ << text_ << "}\n";
  }

 private:
  template <class Items, class Write>
  void list(const Items& items, Write write_item) {
    constexpr std::size_t kBlock = 1 << 16;
    text_ += '[';
    const char* separator = "";
    for (const auto& item : items) {
      text_ += std::exchange(separator, ", ");
      write_item(item);
      if (text_.size() > kBlock && !is_rendering_) {
        out_ << text_;
        text_.clear();
      }
    }
    text_ += ']';
  }

  // The same few texts fill most of a dump.
  void common(const std::string& text) {
    auto entry = quoted_.find(text);
    if (entry == quoted_.end()) entry = quoted_.emplace(text, json_string(text)).first;
    text_ += entry->second;
  }

  void address(Address value) { fmt::format_to(std::back_inserter(text_), FMT_COMPILE("\"{:#x}\""), value); }

  void tid(std::optional<Actor> thread) {
    text_ += thread ? std::to_string(graph_->dump().threads[*thread].tid) : "null";
  }

  void frame(const DumpedFrame& frame) {
    const bool is_python = frame.kind == FrameKind::Python;
    text_.append(R"({"kind": ")").append(kind_name(frame.kind)).append(R"(", "function": )");
    common(frame.function);
    if (!frame.module.empty()) {
      text_ += R"(, "module": )";
      common(frame.module);
      text_ += R"(, "file": )";
      frame.file.empty() ? void(text_ += "null") : common(frame.file);
      text_ += R"(, "line": )" + number_or_null(frame.position.line);
    }
    if (is_python) {
      const python::Position& at = frame.position;
      text_ += R"(, "file": )";
      common(frame.file);
      text_ += fmt::format(R"(, "line": {}, "end_line": {}, "column": {}, "end_column": {})", number_or_null(at.line),
                           number_or_null(at.end_line), number_or_null(at.column), number_or_null(at.end_column));
    }
    if (frame.locals) {
      text_ += R"(, "locals": {)";
      for (const auto& local : *frame.locals) {
        text_ += fmt::format("{}{}: {}", &local == frame.locals->data() ? "" : ", ", json_string(local.name),
                             json_string(local.value));
      }
      text_ += '}';
    }
    text_ += '}';
  }

  void frames(const std::shared_ptr<const Frames>& stack) {
    const auto write_all = [&] { list(*stack, [&](const DumpedFrame& next) { frame(next); }); };
    if (stack.use_count() == 1) return write_all();
    std::string& rendered = stacks_[reinterpret_cast<std::uintptr_t>(stack.get())];
    if (rendered.empty()) {
      std::swap(text_, rendered);
      is_rendering_ = true;
      write_all();
      is_rendering_ = false;
      std::swap(text_, rendered);
    }
    text_ += rendered;
  }

  void wait(Actor actor, const DumpedWait& wait) {
    const Holders& holders = graph_->holders(actor);
    const bool has_one = holders.actors.size() == 1;
    const DumpedTask* task = has_one ? graph_->task(holders.actors[0]) : nullptr;
    text_.append(R"({"kind": ")").append(kWaitKinds.at(static_cast<std::size_t>(wait.kind))).append(R"(", "object": )");
    wait.object > python::kExitOfProcess ? address(wait.object) : void(text_ += "null");
    text_ += R"(, "held_by": )";
    // Among tasks, the holder's thread says nothing.
    tid(has_one && (task == nullptr || graph_->task(actor) == nullptr) ? graph_->thread_of(holders.actors[0])
                                                                       : std::nullopt);
    text_ += R"(, "held_by_task": )";
    task != nullptr ? address(task->id) : void(text_ += "null");
    text_ += R"(, "evidence": )";
    text_ += holders.actors.empty() ? "null" : holders.is_recorded ? R"("recorded")" : R"("inferred")";
    text_ += graph_->is_timed(actor) ? R"(, "timed": true, "detail": )" : R"(, "timed": false, "detail": )";
    common(wait.what);
    text_ += wait.is_uninterruptible ? R"(, "uninterruptible": true})" : "}";
    if (holders.actors.size() > 1 && wait.kind == WaitKind::Semaphore) shared_[wait.object] = &holders;
  }

  void activity(Actor actor) {
    const Activity& activity = graph_->activity(actor);
    text_ += activity.running ? R"(, "state": "running", "waits_for": )" : R"(, "state": "blocked", "waits_for": )";
    activity.wait ? wait(actor, *activity.wait) : void(text_ += "null");
    if (!activity.error.empty()) text_ += R"(, "error": )" + json_string(activity.error);
    text_ += R"(, "frames": )";
    frames(activity.frames);
    text_ += '}';
  }

  void thread(const DumpedThread& thread) {
    text_ += fmt::format(
        "\n  "
        R"({{"tid": {}, "name": {}, "interpreter": {}, "holds_gil": {})",
        thread.tid, thread.name ? json_string(*thread.name) : "null", thread.interpreter, thread.holds_gil);
    if (thread.has_ended) text_ += R"(, "ended": true)";
    activity(static_cast<Actor>(&thread - graph_->dump().threads.data()));
  }

  void task(const DumpedTask& task) {
    const std::vector<DumpedTask>& tasks = graph_->dump().tasks;
    text_ += "\n  {\"id\": ";
    address(task.id);
    text_.append(R"(, "name": )").append(json_string(task.name));
    text_ += task.is_greenlet ? R"(, "kind": "greenlet", "interpreter": )" : R"(, "kind": "asyncio", "interpreter": )";
    text_.append(std::to_string(task.interpreter)).append(R"(, "thread": )");
    tid(task.thread);
    text_ += R"(, "awaited_by": )";
    list(task.awaiters, [&](const python::Awaiter& awaiter) { address(tasks[awaiter.task].id); });
    activity(graph_->actor_of_task(static_cast<std::size_t>(&task - tasks.data())));
  }

  void id_of(Actor actor) { graph_->task(actor) != nullptr ? address(graph_->task(actor)->id) : tid(actor); }

  // A cycle with a thread in it is one of threads.
  void deadlocks(bool of_tasks) {
    std::vector<std::vector<Actor>> cycles;
    for (const Cycle& cycle : graph_->cycles()) {
      std::vector<Actor> threads = cycle.actors;
      std::erase_if(threads, [&](Actor actor) { return graph_->task(actor) != nullptr; });
      if (!cycle.is_timed && threads.empty() == of_tasks) cycles.push_back(of_tasks ? cycle.actors : threads);
    }
    list(cycles, [&](const std::vector<Actor>& cycle) { list(cycle, [&](Actor actor) { id_of(actor); }); });
  }

  void process(const WaitGraph& graph) {
    const Dump& dump = graph.dump();
    graph_ = &graph;
    shared_.clear();
    text_ += fmt::format(
        "\n "
        R"({{"pid": {}, "command": {}, "python": {}, "free_threaded": {}, "signal": )",
        dump.pid, json_string(dump.command_line), json_string(dump.python), dump.free_threaded);
    text_ += dump.signal ? fmt::format(R"({{"number": {}, "name": {}, "tid": {}}})", dump.signal->number,
                                       json_string(dump.signal->name), dump.signal->tid)
                         : "null";
    if (dump.stop_reason != StopReason::None)
      text_ += fmt::format(R"(, "stopped_by": "{}")", kStopReasons.at(static_cast<std::size_t>(dump.stop_reason)));
    if (!dump.unread_pythons.empty())
      text_ += fmt::format(R"(, "unread_descendants": [{}])", fmt::join(dump.unread_pythons, ", "));
    text_ += R"(, "warnings": )";
    list(dump.warnings, [&](const std::string& warning) { common(warning); });
    text_ += R"(, "deadlocks": )";
    deadlocks(false);
    text_ += R"(, "task_deadlocks": )";
    deadlocks(true);
    text_ += R"(, "threads": )";
    list(dump.threads, [&](const DumpedThread& next) { thread(next); });
    text_ += R"(, "tasks": )";
    list(dump.tasks, [&](const DumpedTask& next) { task(next); });
    text_ += R"(, "semaphores": )";
    list(shared_, [&](const auto& entry) {
      text_ += R"({"object": )";
      address(entry.first);
      text_ += R"(, "holders": )";
      list(entry.second->actors, [&](Actor actor) { id_of(actor); });
      text_ += '}';
    });
    text_ += '}';
  }

  std::ostream& out_;
  std::string text_;
  bool is_rendering_ = false;  // `text_` is for `stacks_`, and not yet for the output.
  const WaitGraph* graph_ = nullptr;
  std::map<Address, const Holders*> shared_;
  IntegerMap<std::string> stacks_;
  tsl::robin_map<std::string, std::string> quoted_;
};

}  // namespace

void write_dump_json(std::span<const WaitGraph> processes, std::ostream& out) { Writer(out).write(processes); }

}  // namespace pystack
