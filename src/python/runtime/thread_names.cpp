#include "python/runtime/thread_names.h"

namespace pystack::python {

Read<Address> ThreadNames::find_registry() const {
  return objects_.global(objects_.module(interpreter_, "threading"), "_active");
}

IntegerMap<std::string> ThreadNames::read() {
  if (registry_ == 0) {
    registry_ = find_registry().value_or(0);
    objects_.memory().release();  // It has a page for the name of each module, in each of many processes.
  }
  IntegerMap<std::string> names;
  const Read<std::vector<Objects::Item>> threads = objects_.items(registry_);
  if (!threads) {
    registry_ = 0;
    return names;
  }
  for (const auto& [key, thread] : *threads) {
    const Read<std::uint64_t> ident = objects_.natural(key);
    Read<std::string> name = objects_.string(objects_.attribute(thread, "_name").value_or(0));
    if (ident && name) names[*ident] = std::move(*name);
  }
  return names;
}

}  // namespace pystack::python
