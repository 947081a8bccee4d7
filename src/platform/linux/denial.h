#pragma once

#include <string>

#include "base/address.h"

namespace pystack::platform {

// The inputs of the kernel's ptrace access check, which decides whether we may read a process. See ptrace(2).
struct AccessFacts {
  long long our_uid = 0;
  long long its_uid = 0;
  bool same_ids = false;      // All its user and group ids are ours.
  bool we_may_trace = false;  // We have CAP_SYS_PTRACE.
  bool it_has_more = false;   // It has a capability that we lack.
  bool it_is_dumpable = true;
  int yama_scope = 0;
  bool is_hidden = false;    // /proc does not show it to us, so nothing is known of it.
  bool has_hidepid = false;  // /proc is mounted with hidepid.
};

AccessFacts access_facts(Pid pid);

// Whether a listing of /proc may lack processes.
bool proc_hides_processes();

// Why we may not read that process, and what to do about it.
std::string explain_denial(Pid pid, const AccessFacts& facts);

}  // namespace pystack::platform
