#pragma once

#include <vector>

#include "target/host.h"

namespace pystack {

bool runs_python(const ProcessTree& tree, Pid pid);

// Once that many are found, the search ends.
constexpr std::size_t kMaxDescendants = 4096;

// The nearest first.
std::vector<Pid> descendants_of(const ProcessTree& tree, Pid pid);

// Up to 64 of those that run Python, among the nearest 256.
std::vector<Pid> some_python_descendants(const ProcessTree& tree, Pid pid);

// Adds to the refusal of a process that is not Python which ones are.
Error with_python_descendants(Error error, const ProcessTree& tree, Pid pid);

}  // namespace pystack
