#pragma once

#include "python/inspect/waits.h"
#include "python/runtime/interpreter.h"

namespace pystack {

// Reads what the frames of one interpreter hold and wait for.
struct Inspector {
  explicit Inspector(python::Interpreter& interpreter) : variables(interpreter.objects(), interpreter.codes()) {}

  python::Variables variables;
  python::ReadSet unused;
  python::AwaitChains chains{variables, unused};
  python::Waits waits{variables, chains};
};

}  // namespace pystack
