#include "python/inspect/requests.h"

#include <algorithm>

namespace pystack::python {
namespace {

// A handler may start a task that starts the job, as `gather` and `wait_for` do.
constexpr int kMaxAwaiters = 8;

}  // namespace

bool may_tell_request(const Function& function) {
  return find_request_function(function.file, function.bare_name()) != nullptr ||
         find_pool_function(function.file, function.bare_name()) != nullptr;
}

// `outer` is the name that a frame further out has given, or is empty.
std::string Requests::name_in(const LiveFrame& frame, const RequestFunction& rule, std::string outer) const {
  const Read<std::string> value = objects_.string(variables_.find(frame, rule.value), kMaxNameLength);
  if (!value) return outer;
  if (rule.method.empty()) return *value;
  if (rule.extends_outer && !outer.empty()) {
    // A router that is mounted at the root has an empty path, and so got the slash below.
    if (outer.ends_with(" /")) outer.pop_back();
    return outer.size() < kMaxNameLength ? outer + *value : outer;
  }
  const auto text_at = [&](std::string_view path) {
    return objects_.string(variables_.find(frame, path), kMaxNameLength);
  };
  const Read<std::string> text = text_at(rule.method);
  if (!text && (rule.protocol.empty() || text_at(rule.protocol) != "websocket")) return outer;
  // Django's patterns lack the first slash.
  const bool lacks_slash = !value->starts_with('/') && !value->starts_with('^');
  return std::string(text ? known_http_method(*text) : "WEBSOCKET") + (lacks_slash ? " /" : " ") + *value;
}

std::vector<Request> Requests::on_stack(std::span<const LiveFrame> frames) const {
  std::vector<Request> found;
  for (std::size_t index = 0; index < frames.size(); ++index) {
    const Function& function = frames[index].code->function;
    const RequestFunction* rule = find_request_function(function.file, function.bare_name());
    if (rule == nullptr) continue;
    auto request = std::find_if(found.begin(), found.end(), [&](const Request& next) { return next.key == rule->key; });
    if (request == found.end()) request = found.insert(request, {rule->key, {}, index});
    std::string name = name_in(frames[index], *rule, request->name);
    if (name == request->name) continue;
    if (!rule->extends_outer) request->frame = index;
    request->name = std::move(name);
  }
  return found;
}

Address Requests::task_woken_by(Address future) {
  const std::optional<Futures::Future> read = futures_.read(future);
  if (!read) return 0;
  futures_.begin_round();
  for (const Futures::Successor& next : futures_.successors_of(future, *read)) {
    const std::optional<Futures::Future> successor = futures_.read(next.address);
    if (successor && successor->is_task) return next.address;
  }
  return 0;
}

std::vector<Request> Requests::awaiting(Address future) {
  if (const Address wrapper = futures_.wrapper_of(future)) future = wrapper;
  std::vector<LiveFrame> frames;
  for (int awaiters = 0; awaiters < kMaxAwaiters; ++awaiters) {
    future = task_woken_by(future);
    const std::optional<Futures::Future> task = future != 0 ? futures_.read(future) : std::nullopt;
    if (!task) break;
    frames.clear();
    chains_.follow(futures_.coroutine_of(future, *task), frames);
    if (std::vector<Request> found = on_stack(frames); !found.empty()) return found;
  }
  return {};
}

std::vector<Request> Requests::of(std::span<const LiveFrame> frames) {
  std::vector<Request> found = on_stack(frames);
  for (std::size_t index = 0; index < frames.size() && found.empty(); ++index) {
    const Function& function = frames[index].code->function;
    const PoolFunction* rule = find_pool_function(function.file, function.bare_name());
    if (const Address future = rule != nullptr ? variables_.find(frames[index], rule->future) : 0)
      found = awaiting(future);
    // The pool's own frame may outlast the job.
    for (Request& request : found) request = {request.key, request.name, std::min(index + 1, frames.size() - 1), true};
  }
  return found;
}

}  // namespace pystack::python
