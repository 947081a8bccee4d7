#pragma once

#include <span>
#include <string_view>

namespace pystack {

// The function in which a thread or a task waits for a connection. Its `self` is the pool.
struct PoolWait {
  std::string_view file;  // The end of its `co_filename`.
  std::string_view name;
  std::string_view what;  // Completes "waits for ".
};

// A class whose instances keep a connection out of its pool.
struct PoolLease {
  std::string_view type;
  std::string_view pool;             // The attributes that lead to the pool.
  std::string_view connection = {};  // If given, an attribute that is None once the connection has gone back.
  std::string_view function = {};    // If given, the instance counts only as a variable of this function.
  std::string_view leases = {};      // In place of `pool`: the attributes that lead to a dict with leases as its keys.
};

std::span<const PoolWait> pool_waits();
std::span<const PoolLease> pool_leases();

}  // namespace pystack
