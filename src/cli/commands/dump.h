#pragma once

#include <string>
#include <vector>

#include "base/address.h"
#include "corefile/core_file.h"
#include "snapshot/native_names.h"
#include "target/host.h"

namespace pystack::cli {

struct DumpOptions {
  std::vector<Pid> pids;
  std::vector<std::string> patterns;
  CoreOptions core;                // Used instead of `pids` and `patterns`.
  std::vector<std::string> saved;  // Likewise: files to merge.
  Duration look = std::chrono::milliseconds(500);
  bool fails_on_hang = false;
  std::optional<NativeOptions> native;
  bool subprocesses = false;
  bool blocking = false;
  bool locals = false;
  bool heap = false;
  Secrets secrets = Secrets::Masked;
  bool full = false;
  bool json = false;
};

// Returns the exit status.
int dump(const DumpOptions& options);

}  // namespace pystack::cli
