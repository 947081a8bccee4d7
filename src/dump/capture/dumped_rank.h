#pragma once

#include <cstdint>
#include <optional>

#include "python/runtime/interpreter.h"

namespace pystack {

// The process's rank in a distributed job, from `os.environ`: that also has what a program has set after its start.
std::optional<std::uint64_t> rank_of(const python::Interpreter& interpreter);

}  // namespace pystack
