#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace pystack::python {

class Runtime;

// What fills the heap of a process, and what holds it. It has names, and no value of any object.
struct Census {
  static constexpr std::size_t kMaxTypes = 1000;
  static constexpr std::size_t kMaxHolders = 100;

  struct Type {
    std::string name;
    std::uint64_t count = 0;
    std::uint64_t bytes = 0;
  };

  // No object counts for two holders.
  struct Holder {
    std::string path;         // Such as "shop.cache.RECENT", or "load().rows, a local of thread MainThread".
    std::string type;         // Of the object there. Empty if the path stands for no one object.
    std::uint64_t count = 0;  // Of that object, and all that it holds.
    std::uint64_t bytes = 0;
  };

  std::uint64_t count = 0;
  std::uint64_t bytes = 0;
  std::vector<Type> types;  // The largest first, like the holders.
  std::vector<Holder> holders;
  std::uint64_t missed = 0;         // References whose object was gone, or could not be read.
  bool is_cut = false;              // The time limit has ended the walk.
  bool lacks_unreferenced = false;  // The garbage collector's lists kept changing, or were too long.

  // Without files and shared memory. A core file does not say.
  std::optional<std::uint64_t> resident_bytes = {};

  // Not known either if the objects are the larger, since some of them are then not resident.
  [[nodiscard]] std::optional<std::uint64_t> unexplained_bytes() const {
    return resident_bytes >= bytes ? std::optional(*resident_bytes - bytes) : std::nullopt;
  }
};

constexpr std::chrono::seconds kTimeForCensus{300};

// Walks all objects that it can reach, breadth first, so that each belongs to its shortest path. The roots are the
// globals of modules, then the locals of threads and tasks, and last whatever else the garbage collector knows.
// `runtime` must just have been sampled.
Census take_census(const Runtime& runtime);

}  // namespace pystack::python
