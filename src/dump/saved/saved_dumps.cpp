#include "dump/saved/saved_dumps.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <set>

#include "base/tag_keys.h"
#include "base/text.h"
#include "dump/render/json_names.h"
#include "dump/saved/documents.h"
#include "dump/saved/json_tree.h"

namespace pystack {
namespace {

using namespace dump_json;

std::int32_t position_in(Json json) { return static_cast<std::int32_t>(json.integer().value_or(-1)); }

std::optional<Duration> seconds_in(Json json) {
  constexpr double kMost = 1e9;
  const std::optional<double> seconds = json.number();
  if (!seconds) return std::nullopt;
  return std::chrono::round<Duration>(std::chrono::duration<double>(std::clamp(*seconds, 0.0, kMost)));
}

// From "0x7f11e0". Null if it is none.
Address address_in(Json json) {
  const std::string_view digits = json.text().value_or("");
  Address address = 0;
  if (digits.starts_with("0x")) std::from_chars(digits.data() + 2, digits.data() + digits.size(), address, 16);
  return address;
}

template <class Enum, std::size_t kCount>
Enum one_of(Json json, const std::array<std::string_view, kCount>& names, Enum otherwise) {
  const auto found = std::ranges::find(names, json.text());
  return found == names.end() ? otherwise : static_cast<Enum>(found - names.begin());
}

python::Census heap_in(Json json) {
  const auto natural = [](Json value) {
    return static_cast<std::uint64_t>(std::max<std::int64_t>(value.integer().value_or(0), 0));
  };
  python::Census heap;
  heap.count = natural(json["count"]);
  heap.bytes = natural(json["bytes"]);
  heap.missed = natural(json["missed"]);
  if (json["resident_bytes"].integer()) heap.resident_bytes = natural(json["resident_bytes"]);
  for (const Json& type : json["types"].items())
    heap.types.push_back({type["name"].string(), natural(type["count"]), natural(type["bytes"])});
  for (const Json& holder : json["holders"].items())
    heap.holders.push_back(
        {holder["path"].string(), holder["type"].string(), natural(holder["count"]), natural(holder["bytes"])});
  return heap;
}

class ProcessReader {
 public:
  ProcessReader(Json json, SavedDumps::Stacks& stacks) : json_(json), stacks_(stacks) {}

  Dump read() && {
    dump_.pid = json_["pid"].integer().value_or(0);
    dump_.command_line = json_["command"].string();
    dump_.python = printable(json_["python"].string());
    dump_.free_threaded = json_["free_threaded"].is_true();
    dump_.host = json_["host"].string();
    dump_.time = json_["time"].string();
    dump_.parent = json_["parent"].integer().value_or(0);
    dump_.is_fork = json_["fork"].is_true();
    if (json_["heap"].is_object()) dump_.heap = heap_in(json_["heap"]);
    if (const std::optional<std::int64_t> rank = json_["rank"].integer())
      dump_.rank = static_cast<std::uint64_t>(*rank);
    dump_.stop_reason = one_of(json_["stopped_by"], kStopReasons, StopReason::None);
    if (const Json signal = json_["signal"]; signal.is_object())
      dump_.signal = {position_in(signal["number"]), printable(signal["name"].string()),
                      signal["tid"].integer().value_or(0)};
    for (const Json& warning : json_["warnings"].items()) dump_.warnings.push_back(warning.string());
    for (const Json& pid : json_["unread_descendants"].items())
      dump_.unread_pythons.push_back(pid.integer().value_or(0));

    const std::vector<Json> threads = json_["threads"].items();
    const std::vector<Json> tasks = json_["tasks"].items();
    for (const Json& thread : threads) add_thread(thread);
    for (const Json& task : tasks) add_task(task);
    for (std::size_t index = 0; index < threads.size(); ++index) link_holder(dump_.threads[index], threads[index]);
    for (std::size_t index = 0; index < tasks.size(); ++index) link_holder(dump_.tasks[index], tasks[index]);
    link_semaphores();
    link_awaiters(tasks);
    return std::move(dump_);
  }

 private:
  std::shared_ptr<const Frames> frames_of(Json activity) {
    Frames frames;
    std::string key;
    for (const Json& json : activity["frames"].items()) {
      DumpedFrame& frame =
          frames.emplace_back(DumpedFrame{one_of(json["kind"], kFrameKinds, FrameKind::Marker),
                                          json["function"].string(),
                                          json["file"].string(),
                                          {position_in(json["line"]), position_in(json["end_line"]),
                                           position_in(json["column"]), position_in(json["end_column"])},
                                          json["module"].string()});
      frame.is_inherited = json["inherited"].is_true();
      const python::Position& at = frame.position;
      key += fmt::format("{} {} {} {} {} {} {}:{}{}:{}{}:{}", static_cast<int>(frame.kind), frame.is_inherited, at.line,
                         at.end_line, at.column, at.end_column, frame.function.size(), frame.function,
                         frame.file.size(), frame.file, frame.module.size(), frame.module);
    }
    std::shared_ptr<const Frames>& shared = stacks_[std::move(key)];
    if (!shared) shared = std::make_shared<Frames>(std::move(frames));
    return shared;
  }

  static DumpedWait wait_of(Json json) {
    DumpedWait wait{one_of(json["kind"], kWaitKinds, WaitKind::Other), json["detail"].string(),
                    address_in(json["object"])};
    wait.is_timed = json["timed"].is_true();
    wait.is_polling = json["polling"].is_true();
    wait.is_uninterruptible = json["uninterruptible"].is_true();
    wait.outlives_child = json["child_ended"].is_true();
    wait.pool = address_in(json["pool"]);
    wait.peers.link = one_of(json["through"], kLinks, Peers::Link::None);
    for (const Json& pid : json["peers"].items()) wait.peers.pids.push_back(pid.integer().value_or(0));
    wait.peers.local_port = static_cast<std::uint16_t>(json["local_port"].integer().value_or(0));
    if (json["holder_ended"].is_true()) wait.owner = kEndedThread;
    if (json["at_exit"].is_true()) wait.object = python::kExitOfProcess;
    // A lock of `multiprocessing` goes by its holder here. See `link_shared_locks`.
    if (wait.peers.link == Peers::Link::Semaphore)
      wait.peers.semaphore = static_cast<std::uint64_t>(json["held_by"].integer().value_or(0));
    return wait;
  }

  void read_activity(Json json, Activity& activity) {
    activity.frames = frames_of(json);
    activity.error = printable(json["error"].string());
    activity.running = json["state"].text() == "running";
    activity.is_idle = json["idle"].is_true();
    activity.progress = one_of(json["loop"], kLoops, one_of(json["progress"], kProgress, Progress::Unknown));
    activity.was_proved_hung = json["never_wakes"].is_true();
    if (json["waits_for"].is_object()) activity.wait = wait_of(json["waits_for"]);
    for (const std::string_view key : kRequestTags) {
      if (json[key].text()) activity.requests.emplace_back(key, json[key].string());
    }
  }

  void add_thread(Json json) {
    DumpedThread& thread = dump_.threads.emplace_back();
    read_activity(json, thread);
    thread.tid = json["tid"].integer().value_or(0);
    if (json["name"].text()) thread.name = json["name"].string();
    thread.interpreter = json["interpreter"].integer().value_or(0);
    thread.holds_gil = json["holds_gil"].is_true();
    thread.ident = kEndedThread + dump_.threads.size();
    thread.has_ended = json["ended"].is_true();
    thread.stuck_for = seconds_in(json["stuck_for"]);
    threads_.try_emplace(thread.tid, static_cast<std::uint32_t>(dump_.threads.size() - 1));
  }

  void add_task(Json json) {
    DumpedTask& task = dump_.tasks.emplace_back();
    read_activity(json, task);
    task.id = address_in(json["id"]);
    task.name = json["name"].string();
    task.is_greenlet = json["kind"].text() == "greenlet";
    task.interpreter = json["interpreter"].integer().value_or(0);
    task.thread = index_in(threads_, json["thread"].integer().value_or(-1));
    tasks_.try_emplace(task.id, static_cast<std::uint32_t>(dump_.tasks.size() - 1));
  }

  template <class Id>
  static std::optional<std::uint32_t> index_in(const std::map<Id, std::uint32_t>& indexes,
                                               std::type_identity_t<Id> id) {
    const auto found = indexes.find(id);
    return found == indexes.end() ? std::nullopt : std::optional(found->second);
  }

  void add_holding(std::optional<std::uint32_t> task, std::optional<std::uint32_t> thread, Address object) {
    if (object == 0 || (!task && !thread)) return;
    Activity& holder = task ? static_cast<Activity&>(dump_.tasks[*task]) : dump_.threads[*thread];
    if (holdings_.emplace(&holder, object).second) holder.holds.push_back(object);
  }

  void link_holder(Activity& waiter, Json json) {
    const Json saved = json["waits_for"];
    if (!waiter.wait || waiter.wait->kind == WaitKind::Task || waiter.wait->peers.link != Peers::Link::None) return;
    DumpedWait& wait = *waiter.wait;
    const auto task = index_in(tasks_, address_in(saved["held_by_task"]));
    const auto thread = index_in(threads_, saved["held_by"].integer().value_or(-1));
    if (thread && (saved["evidence"].text() == "recorded" || wait.object == 0))
      wait.owner = dump_.threads[*thread].ident;
    add_holding(task, thread, wait.held_object());
  }

  void link_semaphores() {
    for (const Json& semaphore : json_["semaphores"].items()) {
      for (const Json& holder : semaphore["holders"].items()) {
        add_holding(index_in(tasks_, address_in(holder)), index_in(threads_, holder.integer().value_or(-1)),
                    address_in(semaphore["object"]));
      }
    }
  }

  // The JSON does not say how a task depends on one that it awaits. It is blocked on it if both are proved to hang.
  void link_awaiters(std::span<const Json> tasks) {
    for (const Json& cycle : json_["task_deadlocks"].items()) {
      for (const Json& id : cycle.items()) {
        if (const auto index = index_in(tasks_, address_in(id))) dump_.tasks[*index].was_proved_hung = true;
      }
    }
    for (std::size_t index = 0; index < tasks.size(); ++index) {
      DumpedTask& task = dump_.tasks[index];
      for (const Json& id : tasks[index]["awaited_by"].items()) {
        const std::optional<std::uint32_t> parent = index_in(tasks_, address_in(id));
        if (!parent) continue;
        const DumpedTask& awaiter = dump_.tasks[*parent];
        using python::Dependency;
        const bool awaits = awaiter.wait && awaiter.wait->kind == WaitKind::Task;
        const bool is_blocked = awaiter.was_proved_hung && task.was_proved_hung;
        task.awaiters.push_back({*parent, !awaits      ? Dependency::Deferred
                                          : is_blocked ? Dependency::Blocking
                                                       : Dependency::AnyOf});
      }
    }
  }

  Json json_;
  SavedDumps::Stacks& stacks_;
  Dump dump_;
  std::map<Pid, std::uint32_t> threads_;
  std::map<Address, std::uint32_t> tasks_;
  std::set<std::pair<const Activity*, Address>> holdings_;
};

void link_shared_locks(std::span<Dump> dumps) {
  std::set<std::uint64_t> holders;
  for (const Dump& dump : dumps) {
    for (const DumpedThread& thread : dump.threads) holders.insert(thread.wait ? thread.wait->peers.semaphore : 0);
  }
  for (Dump& dump : dumps) {
    for (DumpedThread& thread : dump.threads) {
      const auto id = static_cast<std::uint64_t>(thread.tid);
      if (id != 0 && holders.contains(id)) thread.shared_locks = {id};
    }
  }
}

// Each error of these two is the cause and the remedy.
tl::expected<void, std::string> read_dump(Json json, const std::string& host, SavedDumps::Stacks& stacks,
                                          std::vector<Dump>& dumps) {
  if (json["schema"].integer() < kSchema || !json["processes"].is_array())
    return tl::make_unexpected("it is JSON, but not a dump. Give what `dump --json` prints.");
  if (json["schema"].integer() != kSchema)
    return tl::make_unexpected("a later release has written it. Upgrade pystack-sample.");
  const std::size_t first = dumps.size();
  for (const std::string_view list : {"processes", "related"}) {
    for (const Json& process : json[list].items()) {
      if (!process["pid"].integer() || !process["threads"].is_array())
        return tl::make_unexpected("a process in it lacks its id or its threads. Save it again.");
      Dump& dump = dumps.emplace_back(ProcessReader(process, stacks).read());
      dump.is_related = list == "related";
      if (dump.host.empty()) dump.host = host;
    }
  }
  link_shared_locks(std::span(dumps).subspan(first));
  return {};
}

tl::expected<void, std::string> read_host(HostOutput& host, const std::string& name, SavedDumps::Stacks& stacks,
                                          std::vector<Dump>& dumps) {
  for (JsonDocuments documents(std::move(host.json)); !documents.is_at_end();) {
    const std::optional<Json> json = documents.next();
    if (!json) {
      return tl::make_unexpected(fmt::format(
          "the JSON{} is cut short or damaged, or has over 32 Mi values. Save it again. If several hosts write to one "
          "file, have their lines labelled, as by `srun --label`.",
          host.label.empty() ? "" : " of " + printable(host.label)));
    }
    TRY(read_dump(*json, host.label.empty() ? name : host.label, stacks, dumps));
  }
  return {};
}

}  // namespace

Result<std::size_t> SavedDumps::add(std::string_view text, const std::string& name) {
  const auto refuse = [&](std::string_view why) {
    return fail(ErrorKind::File, fmt::format("cannot read {}: {}", printable(name), why));
  };
  CollectedOutput output = split_by_host(text);
  if (output.hosts.empty())
    return refuse("it has no JSON. Save the dump with --json, and look for an error of that run.");
  std::vector<Dump> dumps;
  for (HostOutput& host : output.hosts) {
    if (const auto read = read_host(host, name, stacks_, dumps); !read) return refuse(read.error());
  }
  if (dumps.empty()) return refuse("it has no process. Look for an error of the run that saved it.");
  std::ranges::move(dumps, std::back_inserter(dumps_));
  return output.other_lines;
}

std::vector<Dump> SavedDumps::take() && {
  std::stable_partition(dumps_.begin(), dumps_.end(), [](const Dump& dump) { return !dump.is_related; });
  // Containers may have the same host name and pids, so a named process is dropped only if it is a copy.
  std::map<std::pair<std::string, Pid>, std::set<std::string>> seen;
  std::erase_if(dumps_, [&](const Dump& dump) {
    std::string content = fmt::format("{} {}", dump.time, dump.rank.value_or(0));
    for (const DumpedThread& thread : dump.threads)
      content += fmt::format(" {} {}", fmt::ptr(thread.frames.get()), thread.stuck_for.value_or(Duration()).count());
    std::set<std::string>& contents = seen[{dump.host, dump.pid}];
    return (dump.is_related && !contents.empty()) || !contents.insert(std::move(content)).second;
  });
  return std::move(dumps_);
}

}  // namespace pystack
