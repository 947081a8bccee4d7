#pragma once

#include <functional>
#include <string>
#include <vector>

#include "profile/stack_table.h"
#include "target/target.h"

namespace pystack::native {

// Gets the debug file with this build id from elsewhere, or gives null.
using FetchDebugFile = std::function<File(const std::string& build_id)>;

struct NamedFrame {
  Function function;
  int line = kNoLine;
};

// The files of one program or library, by link-time addresses. They are opened while the target lives, and read only
// when something is asked of them.
class Binary {
 public:
  Binary() = default;
  Binary(const Binary&) = delete;
  Binary& operator=(const Binary&) = delete;
  virtual ~Binary() = default;

  // The function at that address, then those inlined there. `function_start` may be null.
  virtual std::vector<NamedFrame> frames_at(Address address, Address function_start, const FetchDebugFile& fetch) = 0;
};

}  // namespace pystack::native
