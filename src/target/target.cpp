#include "target/target.h"

#include <fmt/format.h>

#include "target/hints.h"

namespace pystack {

Read<void> Target::read_into(Address address, std::span<std::byte> into) {
  if (into.empty()) return {};
  ReadRequest request{address, into};
  TRY(read({&request, 1}));
  if (!request.filled) return fail(Fault::Unmapped);
  return {};
}

MemoryReader Target::memory_reader() {
  return [this](Address address, std::span<std::byte> into) { return read_into(address, into).has_value(); };
}

std::string Target::describe_descriptor(int descriptor) { return fmt::format("descriptor {}", descriptor); }

std::string Target::describe_child(Pid own_id, Secrets /*secrets*/) {
  return own_id == 0 ? "a child process" : fmt::format("process {}", own_id);
}

Error Target::error_for(Fault fault) const {
  return fault == Fault::Denied ? Error{ErrorKind::Denied, explain_denial()} : no_such_process(pid());
}

Error no_such_process(Pid pid) {
  return {ErrorKind::NoSuchProcess,
          fmt::format("there is no process {}, or it has ended. {}", pid, how_to_list_pythons())};
}

}  // namespace pystack
