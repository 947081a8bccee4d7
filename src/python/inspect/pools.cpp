#include "python/inspect/pools.h"

#include <algorithm>

#include "base/source_path.h"
#include "libraries/connection_pools.h"

namespace pystack::python {
namespace {

constexpr std::size_t kMaxFrames = 512;
constexpr std::size_t kMaxObjects = 4096;  // Of one stack.
constexpr std::size_t kMaxQueued = 1 << 20;
constexpr std::size_t kMaxLeases = 64;  // Of one object.

const LiveFrame* find_frame(std::span<const LiveFrame> frames, std::string_view file, std::string_view name) {
  const auto found = std::find_if(frames.rbegin(), frames.rend(), [&](const LiveFrame& frame) {
    return frame.code->function.bare_name() == name && is_file(frame.code->function.file, file);
  });
  return found == frames.rend() ? nullptr : &*found;
}

void add_pools(const Objects& objects, Address object, std::string_view function, std::vector<Address>& pools) {
  std::vector<Address> leases{object};
  for (const PoolLease& lease : pool_leases()) {
    if (lease.leases.empty() || !objects.is_instance(object, lease.type)) continue;
    const auto items = objects.items(objects.follow(object, lease.leases), kMaxLeases);
    for (const Objects::Item& item : items.value_or(std::vector<Objects::Item>())) leases.push_back(item.key);
  }
  for (const Address next : leases) {
    for (const PoolLease& lease : pool_leases()) {
      const bool applies = lease.leases.empty() && (lease.function.empty() || lease.function == function);
      const Address connection =
          applies && objects.is_instance(next, lease.type) ? objects.follow(next, lease.connection) : 0;
      if (connection != 0 && !objects.has_type(connection, "NoneType"))
        pools.push_back(objects.follow(next, lease.pool));
    }
  }
}

// `simplequeueobject` has a list as its third word and the index of the first item after it. From 3.13 it has a flag,
// and then a `RingBuf`: `put_idx`, `get_idx`, `items`, `items_cap` and `num_items`.
std::vector<Address> items_in_simple_queue(const Objects& objects, Address queue) {
  const auto field = [&](Address index) {
    return objects.word(queue + objects.layout().object_header_size() + index * kWord);
  };
  std::vector<Address> items;
  if (objects.is_of(field(2), Objects::List)) return objects.sequence(field(2), kMaxQueued).value_or(items);
  const Address capacity = field(4);
  for (Address index = 0; index < std::min<Address>({field(5), capacity, kMaxQueued}); ++index)
    items.push_back(objects.word(field(3) + (field(2) + index) % capacity * kWord));
  return items;
}

// A `dequeobject` has its size, `leftblock`, `rightblock` and `leftindex`. A `block` is a link, 64 items and a link.
std::vector<Address> items_in_deque(const Objects& objects, Address deque) {
  constexpr Address kBlockLength = 64;
  std::vector<Address> items;
  if (!objects.is_instance(deque, "collections.deque")) return items;
  const Address fields = deque + objects.layout().object_header_size();
  const Address size = std::min<Address>(objects.word(fields), kMaxQueued);
  Address block = objects.word(fields + kWord);
  for (Address index = objects.word(fields + 3 * kWord); block != 0 && index < kBlockLength && items.size() < size;) {
    items.push_back(objects.word(block + (1 + index) * kWord));
    index = (index + 1) % kBlockLength;
    if (index == 0) block = objects.word(block + (1 + kBlockLength) * kWord);
  }
  return items;
}

}  // namespace

std::optional<Wait> wait_for_connection(const Variables& variables, std::span<const LiveFrame> frames) {
  constexpr std::size_t kFramesOfQueue = 4;
  for (const PoolWait& wait : pool_waits()) {
    if (const LiveFrame* frame = find_frame(frames.last(std::min(frames.size(), kFramesOfQueue)), wait.file, wait.name))
      return Wait{WaitKind::Semaphore, wait.what, variables.find(*frame, "self")};
  }
  return std::nullopt;
}

std::vector<Address> pools_leased_by(Inspector& inspector, std::span<const LiveFrame> frames) {
  const Variables& variables = inspector.variables;
  std::vector<Address> pools;
  std::size_t count = 0;
  for (const LiveFrame& frame : frames.last(std::min(frames.size(), kMaxFrames))) {
    std::vector<Address> objects;
    variables.add_managers(frame, objects);
    // `Engine.begin` is a generator, which has the connection.
    for (const Address manager : std::vector(objects)) {
      const Address generator = variables.objects().follow(manager, "gen");
      const Read<LiveFrame> inner = generator != 0
                                        ? read_suspended_frame(variables, inspector.chains.frame_of(generator))
                                        : fail(Fault::Unmapped);
      if (inner) variables.add_managers(*inner, objects);
    }
    for (const Objects::Attribute& variable : variables.all(frame)) objects.push_back(variable.value);
    for (const Address object : objects) {
      if (++count <= kMaxObjects) add_pools(variables.objects(), object, frame.code->function.bare_name(), pools);
    }
  }
  std::ranges::sort(pools);
  pools.erase(std::unique(pools.begin(), pools.end()), pools.end());
  return pools;
}

std::optional<Executor> executor_served_by(const Variables& variables, std::span<const LiveFrame> frames) {
  const LiveFrame* worker = find_frame(frames, "concurrent/futures/thread.py", "_worker");
  if (worker == nullptr) return std::nullopt;
  const Objects& objects = variables.objects();
  const Address executor = objects.first_member(variables.find(*worker, "executor_reference"));
  const Read<std::uint64_t> most = objects.natural(objects.follow(executor, "_max_workers"));
  if (!most && !objects.has_type(executor, "NoneType")) return std::nullopt;
  return Executor{variables.find(*worker, "work_queue"), most.value_or(0)};
}

std::vector<Address> queued_futures(const Objects& objects, const Executor& executor) {
  if (!objects.is_instance(executor.queue, "_queue.SimpleQueue")) return {};
  std::vector<Address> items = items_in_simple_queue(objects, executor.queue);
  for (Address& item : items) item = objects.follow(item, "future");
  return items;
}

std::vector<Address> futures_scheduled_on(Inspector& inspector, std::span<const LiveFrame> frames) {
  const LiveFrame* loop = find_frame(frames, "asyncio/base_events.py", "_run_once");
  if (loop == nullptr) return {};
  std::vector<Address> items =
      items_in_deque(inspector.variables.objects(), inspector.variables.find(*loop, "self._ready"));
  for (Address& item : items) item = inspector.futures.future_scheduled_by(item);
  std::erase(items, 0);
  return items;
}

}  // namespace pystack::python
