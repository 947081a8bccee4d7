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

// gProfiler, Ray and others tell py-spy's failures apart by these words.
const char* opening_of_py_spy(ErrorKind kind) {
  switch (kind) {
    case ErrorKind::NoSuchProcess:
      return "Error: Failed to get process executable name. Check that the process is running.\n";
    case ErrorKind::NotPython: return "Error: Failed to find python version from target process\n";
    case ErrorKind::Denied: return "Permission Denied: ";
    default: return "Error: ";
  }
}

bool is_py_spy = false;

}  // namespace

void report_as_py_spy() { is_py_spy = true; }

int report(const Error& error, bool with_command) {
  if (is_py_spy) {
    std::cerr << opening_of_py_spy(error.kind) + error.message + '\n';
    return 1;
  }
  std::cerr << "error: " + error.message + '\n';
  const int status = status_of(error.kind);
  return with_command && status < kWeFailed ? kWeFailed : status;
}

}  // namespace pystack::cli
