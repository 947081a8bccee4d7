#pragma once

#include <vector>

#include "target/host.h"

namespace pystack {

bool runs_python(const ProcessTree& tree, Pid pid);

// `descendants_of` stops searching once it has found this many.
constexpr std::size_t kMaxDescendants = 4096;

// Children first, then grandchildren, and so on.
std::vector<Pid> descendants_of(const ProcessTree& tree, Pid pid);

// Up to 64 descendants that run Python. Only the nearest 256 are tried.
std::vector<Pid> some_python_descendants(const ProcessTree& tree, Pid pid);

// If `error` says that `pid` is not Python, adds to its message which descendants are.
Error with_python_descendants(Error error, const ProcessTree& tree, Pid pid);

}  // namespace pystack
