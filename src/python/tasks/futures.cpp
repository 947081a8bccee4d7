#include "python/tasks/futures.h"

#include <algorithm>

namespace pystack::python {
namespace {

constexpr int kMaxNesting = 100;               // Of futures that complete other futures.
constexpr std::size_t kMaxSuccessors = 1024;   // Of one callback.
constexpr std::uint64_t kMaxLinks = 32 << 20;  // In a round. Any number of futures may point to one long list.
constexpr std::size_t kMostReadsOfTask = 96;
constexpr std::size_t kMostReadsShared = 24;  // Enough for the way through one `gather` or `wait`.

// Adds `beyond`, a successor of `next`, with the weaker of the two dependencies.
void add_through(const Futures::Successor& next, const Futures::Successor& beyond,
                 std::vector<Futures::Successor>& found) {
  const bool is_known =
      std::any_of(found.begin(), found.end(), [&](const auto& other) { return other.address == beyond.address; });
  if (!is_known && found.size() < kMaxSuccessors)
    found.push_back({beyond.address, std::min(next.dependency, beyond.dependency), next.cancels && beyond.cancels,
                     beyond.is_woken});
}

}  // namespace

Futures::Class Futures::class_of(Address object) {
  const auto [entry, is_new] = classes_.try_emplace(objects_.type_of(object));
  if (!is_new) return entry->second;
  if (const Address base = objects_.base_named(object, "_asyncio.Future")) {
    const auto size = static_cast<Address>(get(objects_.memory(), base, layout_.type.basic_size).value_or(0));
    return entry.value() = {true, objects_.is_instance(object, "_asyncio.Task"), size};
  }
  return entry.value() = {objects_.is_instance(object, "Future"), objects_.is_instance(object, "Task"), 0};
}

Futures::Callable Futures::callable_of(Address object) {
  const auto [entry, is_new] = callables_.try_emplace(objects_.type_of(object), Callable::Other);
  if (!is_new) return entry->second;
  if (objects_.has_type(object, "function")) return entry.value() = Callable::Function;
  if (objects_.has_type(object, "TaskWakeupMethWrapper")) return entry.value() = Callable::Wakeup;
  if (objects_.is_instance(object, "builtin_function_or_method")) return entry.value() = Callable::Builtin;
  if (objects_.has_type(object, "method")) return entry.value() = Callable::Method;
  if (objects_.has_type(object, "functools.partial")) return entry.value() = Callable::Partial;
  return Callable::Other;
}

bool Futures::tracks_reads() const { return read_set_.size() - first_read_ < kMostReadsOfTask; }

Address Futures::tracked_read(Address object, Field<Address> field) {
  return tracks_reads() ? read_set_.member(objects_, object, field) : objects_.member(object, field);
}

Address Futures::follow(Address instance, std::string_view path) {
  return tracks_reads() ? read_set_.follow(objects_, instance, path) : objects_.follow(instance, path);
}

std::optional<Futures::Future> Futures::read(Address object) {
  const Class type = class_of(object);
  if (!type.is_future) return std::nullopt;
  if (type.size == 0) {
    // A pending future has no `_state` of its own: it inherits that of its class.
    const Address state = follow(object, "_state");
    return Future{type.is_task, state == 0 || objects_.string(state) == "PENDING", 0};
  }
  const Address end = object + type.size;
  const auto state = static_cast<std::uint32_t>(read_set_.word(objects_, end - layout_.future.state_before_end));
  return Future{type.is_task, state == 0, end};
}

Address Futures::loop_of(Address object, const Future& future) const {
  return future.end == 0 ? objects_.follow(object, "_loop")
                         : objects_.word(object + layout_.object_header_size() + layout_.future.loop);
}

void Futures::begin_round() {
  decoded_.clear();
  links_ = 0;
  is_cut_ = false;
}

bool Futures::take_links(std::uint64_t count) {
  const bool fits = count <= kMaxLinks - links_;
  links_ += fits ? count : 0;
  is_cut_ = is_cut_ || !fits;
  return fits;
}

std::vector<Address> Futures::awaiters_in(Address set) {
  if (!objects_.is_instance(set, "set") || !take_links(get(objects_.memory(), set, layout_.set.mask).value_or(0)))
    return {};
  return objects_.set_items(set).value_or(std::vector<Address>());
}

// `fut_callback0` and `fut_callbacks`, or `_callbacks` of a future written in Python.
std::vector<Address> Futures::callbacks_of(Address object, const Future& future) {
  std::vector<Address> callbacks;
  const Address members = object + layout_.object_header_size();
  const Address list =
      future.end == 0 ? follow(object, "_callbacks") : tracked_read(members, {layout_.future.callbacks});
  if (future.end != 0) {
    if (const Address first = tracked_read(members, {layout_.future.first_callback})) callbacks.push_back(first);
  }
  if (!objects_.is_of(list, Objects::List)) return callbacks;
  const std::uint64_t count = tracked_read(list, {layout_.sequence.size.offset});
  if (!take_links(count)) return callbacks;
  // Each item of `fut_callbacks` is a tuple of a callback and its context.
  for (const Address pair : objects_.sequence(list, count).value_or(std::vector<Address>())) {
    callbacks.push_back(tracked_read(pair, {layout_.sequence.tuple_items}));
  }
  return callbacks;
}

CodeCache::Pointer Futures::asyncio_code_of(Address function) {
  if (callable_of(function) != Callable::Function) return nullptr;
  CodeCache::Pointer code = variables_.codes().find(tracked_read(function, layout_.function.code)).value_or(nullptr);
  return code && code->function.file.find("asyncio") != std::string::npos ? code : nullptr;
}

Address Futures::closed_over(Address function, CachedCode& code, std::string_view name) {
  const Address closure = tracked_read(function, layout_.function.closure);
  const auto place = variables_.place_in_closure(code, tracked_read(closure, {layout_.sequence.size.offset}), name);
  if (!place) return 0;
  const Address cell = tracked_read(closure + *place * kWord, {layout_.sequence.tuple_items});
  return tracked_read(cell, {layout_.object_header_size()});
}

std::vector<Futures::Successor> Futures::of_closure(Address function, CachedCode& code) {
  const auto variable = [&](std::string_view name) { return closed_over(function, code, name); };
  const std::string_view name = code.function.bare_name();
  if (name == "_done_callback" || name == "_inner_done_callback")
    return {{variable("outer"), Dependency::Blocking, name == "_done_callback"}};  // gather, shield
  if (name == "task_done")
    return {{follow(variable("self"), "cancel_scope._host_task"), Dependency::Deferred, true},
            {follow(variable("self"), "_on_completed_fut"), Dependency::Blocking, true}};  // anyio's groups
  if (name != "_on_completion") return {};
  const Address waiter = variable("waiter");
  if (waiter == 0) return {{variable("done"), Dependency::AnyOf}};  // as_completed
  const bool is_one_of_several =
      objects_.string(variable("return_when")) == "FIRST_COMPLETED" && objects_.natural(variable("counter")) != 1U;
  if (is_one_of_several) return {{waiter, Dependency::AnyOf}};
  return {
      {waiter, objects_.has_type(variable("timeout_handle"), "NoneType") ? Dependency::Blocking : Dependency::Timed}};
}

std::vector<Futures::Successor> Futures::direct_successors(Address callback) {
  const Field<Address> first_member{layout_.object_header_size()};
  tracked_read(callback, layout_.object.type);
  const Callable kind = callable_of(callback);
  if (const CodeCache::Pointer code = asyncio_code_of(callback)) return of_closure(callback, *code);
  // A task is woken by its built-in method `task_wakeup` or, before 3.10, by a `TaskWakeupMethWrapper`.
  if (kind == Callable::Wakeup) return {{tracked_read(callback, first_member), Dependency::Deferred, false, true}};
  if (kind == Callable::Builtin) {
    const Address self = tracked_read(callback, layout_.method.builtin_self);
    const Address name = objects_.word(tracked_read(callback, first_member));
    if (class_of(self).is_task && objects_.is_text(name, "task_wakeup"))
      return {{self, Dependency::Deferred, false, true}};
  }
  if (kind == Callable::Method) {
    const CodeCache::Pointer code = asyncio_code_of(tracked_read(callback, layout_.method.function));
    const auto member = [&](std::string_view name) {
      return follow(tracked_read(callback, layout_.method.self), name);
    };
    if (code && code->function.bare_name() == "_handle_completion")
      return {{member("_done"), Dependency::AnyOf}};  // as_completed
    if (code && code->function.bare_name() == "_on_task_done") {
      return {{member("_parent_task"), Dependency::Deferred, true},
              {member("_on_completed_fut"), Dependency::Blocking, true}};  // TaskGroup
    }
  }
  if (kind == Callable::Partial) {
    const CodeCache::Pointer code = asyncio_code_of(tracked_read(callback, first_member));
    if (code && code->function.bare_name() == "_release_waiter")
      return {{tracked_read(follow(callback, "args"), {layout_.sequence.tuple_items}), Dependency::Timed,
               true}};  // wait_for
  }
  return {};
}

// NOLINTNEXTLINE(misc-no-recursion): it ends at `kMaxNesting`.
std::vector<Futures::Successor> Futures::all_successors(Address callback, int depth) {
  if (const auto [known, is_new] = decoded_.try_emplace(callback); !is_new) {
    const auto& [successors, begin, end] = known->second;
    if (!take_links(successors.size())) return {};
    if (tracks_reads()) read_set_.repeat(begin, end);
    return successors;
  }
  const std::size_t first_read = read_set_.size();
  const std::vector<Successor> direct = direct_successors(callback);
  std::vector<Successor> found = direct;
  bool is_shared = false;
  for (const Successor& next : direct) {
    if (depth >= kMaxNesting || next.is_woken) continue;
    tracked_read(next.address, layout_.object.type);
    const std::optional<Future> future = read(next.address);
    if (!future || future->is_task) continue;
    const std::vector<Address> callbacks = callbacks_of(next.address, *future);
    is_shared = is_shared || !callbacks.empty();
    for (const Address further : callbacks) {
      for (const Successor& beyond : all_successors(further, depth + 1)) add_through(next, beyond, found);
    }
  }
  if (!take_links(found.size())) found.clear();
  if (is_shared) {
    decoded_[callback] = {found, first_read, std::min(read_set_.size(), first_read + kMostReadsShared)};
  } else {
    decoded_.erase(callback);
  }
  return found;
}

std::vector<Futures::Successor> Futures::successors_of(Address object, const Future& future) {
  std::vector<Successor> found;
  for (const Address callback : callbacks_of(object, future)) {
    const std::vector<Successor> more = all_successors(callback, 0);
    found.insert(found.end(), more.begin(), more.end());
  }
  return found;
}

Address Futures::source_of(Address object, const Future& future) {
  for (const Address callback : callbacks_of(object, future)) {
    const CodeCache::Pointer code = asyncio_code_of(callback);
    if (code && code->function.bare_name() == "_call_check_cancel") return closed_over(callback, *code, "source");
  }
  return 0;
}

// `future` is a `concurrent.futures.Future`.
Address Futures::closed_over_by_callback(Address future, std::string_view callback_name, std::string_view variable) {
  constexpr std::size_t kMaxCallbacks = 16;
  const auto callbacks = objects_.sequence(objects_.follow(future, "_done_callbacks"), kMaxCallbacks);
  for (const Address callback : callbacks.value_or(std::vector<Address>())) {
    const CodeCache::Pointer code = asyncio_code_of(callback);
    if (code && code->function.bare_name() == callback_name) return closed_over(callback, *code, variable);
  }
  return 0;
}

Address Futures::wrapper_of(Address source) {
  return closed_over_by_callback(source, "_call_set_state", "destination");
}
Address Futures::task_behind(Address future) { return closed_over_by_callback(future, "_call_check_cancel", "source"); }

Address Futures::future_scheduled_by(Address handle) {
  const Address callback = objects_.follow(handle, "_callback");
  const CodeCache::Pointer code = asyncio_code_of(callback);
  return code && code->function.bare_name() == "callback" ? closed_over(callback, *code, "future") : 0;
}

Address Futures::coroutine_of(Address task, const Future& future) const {
  return future.end == 0 ? objects_.follow(task, "_coro") : objects_.word(future.end + layout_.task.coroutine);
}

Address Futures::context_of(Address task, const Future& future) const {
  return future.end == 0 ? objects_.follow(task, "_context") : objects_.word(future.end + layout_.task.context);
}

}  // namespace pystack::python
