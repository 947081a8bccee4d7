#include "libraries/request_functions.h"

#include <algorithm>
#include <array>

#include "base/source_path.h"
#include "base/tag_keys.h"

namespace pystack {
namespace {

using Row = RequestFunction;

constexpr std::array kRequestFunctions{
    Row{"django/core/handlers/base.py", "get_response", kRouteTag, "request.resolver_match.route", "request.method"},
    Row{"django/core/handlers/base.py", "get_response_async", kRouteTag, "request.resolver_match.route",
        "request.method"},
    Row{"flask/app.py", "wsgi_app", kRouteTag, "ctx.request.url_rule.rule", "ctx.request.method"},
    // `Route`, `WebSocketRoute` and `Mount`. FastAPI's routes inherit from them.
    Row{"starlette/routing.py", "handle", kRouteTag, "self.path", "scope.method", true, "scope.type"},
    Row{"celery/app/trace.py", "trace_task", kJobTag, "name"},
    // It sets up the fixtures, calls the test, and tears them down.
    Row{"_pytest/runner.py", "runtestprotocol", kTestTag, "item._nodeid"},
};

constexpr std::array kPoolFunctions{
    PoolFunction{"concurrent/futures/thread.py", "run", "self.future"},
    PoolFunction{"anyio/_backends/_asyncio.py", "run", "future"},
};

constexpr std::array kPoolCallers{
    PoolFunction{"asyncio/threads.py", "to_thread", {}},
    PoolFunction{"anyio/to_thread.py", "run_sync", {}},
    PoolFunction{"asgiref/sync.py", "__call__", {}},
};

constexpr std::array<std::string_view, 10> kMethods{"GET",     "HEAD",    "POST",  "PUT",   "DELETE",
                                                    "CONNECT", "OPTIONS", "TRACE", "PATCH", "QUERY"};

template <class Table>
auto find_in(const Table& table, std::string_view file, std::string_view name) -> decltype(table.data()) {
  for (const auto& row : table) {
    if (row.name == name && is_file(file, row.file)) return &row;
  }
  return nullptr;
}

}  // namespace

const RequestFunction* find_request_function(std::string_view file, std::string_view name) {
  return find_in(kRequestFunctions, file, name);
}

const PoolFunction* find_pool_function(std::string_view file, std::string_view name) {
  return find_in(kPoolFunctions, file, name);
}

bool awaits_pool_job(std::string_view file, std::string_view name) {
  return find_in(kPoolCallers, file, name) != nullptr;
}

std::string_view known_http_method(std::string_view method) {
  const auto known = std::find(kMethods.begin(), kMethods.end(), method);
  return known != kMethods.end() ? *known : "OTHER";
}

}  // namespace pystack
