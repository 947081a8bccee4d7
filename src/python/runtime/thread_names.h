#pragma once

#include <string>

#include "base/integer_map.h"
#include "python/objects/objects.h"

namespace pystack::python {

// The names that one interpreter's `threading` module has for its threads.
class ThreadNames {
 public:
  ThreadNames(const Objects& objects, Address interpreter) : objects_(objects), interpreter_(interpreter) {}

  // The `_name` of each `Thread` in `threading._active`, by `threading.get_ident()`.
  // A thread whose name cannot be read is left out.
  IntegerMap<std::string> read();

 private:
  [[nodiscard]] Read<Address> find_registry() const;

  const Objects& objects_;
  Address interpreter_;
  Address registry_ = 0;  // `threading._active`, which lives as long as the module.
};

}  // namespace pystack::python
