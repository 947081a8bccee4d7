#pragma once

#include <string_view>

namespace pystack {

// A library's function that runs for as long as one request, job or test. Paths begin at one of its variables, and lead
// through attributes and the items of dicts.
struct RequestFunction {
  std::string_view file;  // The end of its `co_filename`.
  std::string_view name;  // Without its class.
  std::string_view key;   // One of `kRequestTags`.
  std::string_view value;
  std::string_view method = {};    // For a route: the path to the HTTP method.
  bool extends_outer = false;      // Its value follows that of such a frame further out, as under a mounted router.
  std::string_view protocol = {};  // The path to a text that is "websocket" for a request without a method.
};

// A function in which a pool's thread runs a job, for whose result an asyncio task may wait.
struct PoolFunction {
  std::string_view file;
  std::string_view name;
  std::string_view future;  // The path to the job's future, which is of asyncio or of `concurrent.futures`.
};

// Null if the function is none.
const RequestFunction* find_request_function(std::string_view file, std::string_view name);
const PoolFunction* find_pool_function(std::string_view file, std::string_view name);

// Whether it is a coroutine that hands a job to a pool's thread, and waits for it.
bool awaits_pool_job(std::string_view file, std::string_view name);

// A client may send any text as its method, and that must not reach a profile. So all but the usual ones are "OTHER".
std::string_view known_http_method(std::string_view method);

}  // namespace pystack
