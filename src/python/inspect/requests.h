#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "libraries/request_functions.h"
#include "python/inspect/await_chain.h"
#include "python/tasks/futures.h"

namespace pystack::python {

// A route, a job or a test on which a stack works.
struct Request {
  std::string_view key;     // One of `kRequestTags`.
  std::string name;         // Empty while it is not known, as before a URL has been matched. It is not masked yet.
  std::size_t frame = 0;    // The index of the frame whose call lasts as long as the stack works on it.
  bool is_in_pool = false;  // That call is only a job, for which the request waits in another thread.
};

// Whether a frame of this function can tell a request.
bool may_tell_request(const Function& function);

// Finds requests from the objects on a stack, by the tables in libraries/request_functions.cpp.
class Requests {
 public:
  static constexpr std::size_t kMaxNameLength = 1024;

  Requests(const Variables& variables, Futures& futures, AwaitChains& chains)
      : variables_(variables), objects_(variables.objects()), futures_(futures), chains_(chains) {}

  // At most one for each key: the innermost. A job in a pool's thread has those of the task that waits for it. `frames`
  // are outermost first.
  std::vector<Request> of(std::span<const LiveFrame> frames);

 private:
  [[nodiscard]] std::vector<Request> on_stack(std::span<const LiveFrame> frames) const;
  [[nodiscard]] std::string name_in(const LiveFrame& frame, const RequestFunction& rule, std::string outer) const;
  Address task_woken_by(Address future);
  std::vector<Request> awaiting(Address future);

  const Variables& variables_;
  const Objects& objects_;
  Futures& futures_;
  AwaitChains& chains_;
};

}  // namespace pystack::python
