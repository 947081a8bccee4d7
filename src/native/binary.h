#pragma once

#include <functional>
#include <string>
#include <vector>

#include "profile/stack_table.h"
#include "target/target.h"

namespace pystack::native {

// Downloads the debug file with this build id, or returns null.
using FetchDebugFile = std::function<File(const std::string& build_id)>;

struct NamedFrame {
  Function function;
  int line = kNoLine;
};

// The files of one program or library, queried by link-time addresses. They are opened while the target is alive, and
// read only when a name is first needed.
class Binary {
 public:
  Binary() = default;
  Binary(const Binary&) = delete;
  Binary& operator=(const Binary&) = delete;
  virtual ~Binary() = default;

  // The function at `address`, followed by those inlined there, outermost first. `function_start` is 0 if unknown.
  virtual std::vector<NamedFrame> frames_at(Address address, Address function_start, const FetchDebugFile& fetch) = 0;
};

}  // namespace pystack::native
