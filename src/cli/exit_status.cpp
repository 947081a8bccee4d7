#include "cli/exit_status.h"

#include <iostream>

namespace pystack::cli {
namespace {

int status_of(ErrorKind kind) {
  switch (kind) {
    case ErrorKind::NoSuchProcess: return 3;
    case ErrorKind::Denied: return 4;
    case ErrorKind::NotPython:
    case ErrorKind::NotRunning:
    case ErrorKind::Unsupported: return 5;
    case ErrorKind::CommandNotRunnable: return 126;
    case ErrorKind::CommandNotFound: return 127;
    case ErrorKind::Usage:
    case ErrorKind::File: break;
  }
  return 2;
}

}  // namespace

int report(const Error& error, bool with_command) {
  std::cerr << "error: " + error.message + '\n';
  const int status = status_of(error.kind);
  return with_command && status < kWeFailed ? kWeFailed : status;
}

}  // namespace pystack::cli
