#include "dump/capture/task_locals.h"

#include <algorithm>

#include "python/tasks/await_forest.h"

namespace pystack {
namespace {

constexpr std::size_t kFirstOfEachKind = 32;

std::uint64_t mixed(std::uint64_t hash, std::uint64_t more) { return MixingHash()(MixingHash()(hash) + more); }

// A hash for each task, of its stack and state and those of the tasks below and above it.
std::vector<std::uint64_t> kinds_of(std::span<const DumpedTask> tasks) {
  const python::AwaitForest forest(tasks);
  std::vector<std::uint64_t> kinds(tasks.size());
  for (auto index = forest.order.rbegin(); index != forest.order.rend(); ++index) {
    const DumpedTask& task = tasks[*index];
    std::uint64_t& kind = kinds[*index];
    kind = mixed(kind, reinterpret_cast<std::uintptr_t>(task.frames.get()));
    kind = mixed(kind, task.wait ? 2 + static_cast<std::uint64_t>(task.wait->kind) : task.running ? 1 : 0);
    kind = mixed(kind, task.holds.size());
    if (forest.parents[*index] != python::AwaitForest::kRoot) kinds[forest.parents[*index]] += kind;
  }
  for (const std::uint32_t index : forest.order) {
    if (forest.parents[index] != python::AwaitForest::kRoot)
      kinds[index] = mixed(kinds[index], kinds[forest.parents[index]]);
  }
  return kinds;
}

}  // namespace

void read_task_locals(std::span<DumpedTask> tasks, std::span<const LiveTask> live, const DumpRequest& request,
                      LocalsReader& reader) {
  // Tasks that lie side by side were mostly made one after another, and so their objects share pages too.
  std::vector<std::pair<Address, std::uint32_t>> order;
  order.reserve(tasks.size());
  for (const DumpedTask& task : tasks) order.emplace_back(task.id, order.size());
  std::sort(order.begin(), order.end());

  IntegerMap<std::vector<bool>> hidden;  // By the address of the Frames.
  const auto read = [&](std::uint32_t index) {
    DumpedTask& task = tasks[index];
    const auto [entry, is_new] = hidden.try_emplace(reinterpret_cast<std::uintptr_t>(task.frames.get()));
    if (is_new && request.hidden_in_summary != nullptr) entry.value() = request.hidden_in_summary(*task.frames);
    python::Interpreter& interpreter = *live[index].interpreter;
    reader.add(live[index].frames, {interpreter.objects(), interpreter.codes()}, task.locals, entry->second);
  };
  const std::vector<std::uint64_t> kinds = kinds_of(tasks);
  IntegerMap<std::size_t> seen;
  std::vector<std::uint32_t> rest;
  for (const auto& [address, index] : order)
    ++seen[kinds[index]] <= kFirstOfEachKind ? read(index) : rest.push_back(index);
  reader.finish();

  const LocalsReader::Seconds end = reader.time_taken() + kTimeForLikeTasks;
  for (const std::uint32_t index : rest) {
    if (request.hidden_in_summary != nullptr && reader.time_taken() > end) break;
    read(index);
  }
  reader.finish();
}

}  // namespace pystack
