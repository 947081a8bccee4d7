#include "platform/linux/denial.h"

#include <fmt/format.h>
#include <linux/capability.h>
#include <sys/stat.h>

#include <algorithm>

#include "platform/linux/procfs.h"

namespace pystack::platform {
namespace {

constexpr std::string_view kGetCapability =
    "  In a shell: run pystack-sample with sudo.\n"
    "  In Docker: start the container with --cap-add SYS_PTRACE, or use `docker exec --privileged -u root`.\n"
    "  In Kubernetes: add SYS_PTRACE to securityContext.capabilities.add and run as root, or use\n"
    "    `kubectl debug POD --target CONTAINER --profile general --image IMAGE`.";

// The real, effective and saved one.
bool are_all(std::vector<Pid> ids, Pid ours) {
  ids.resize(3, -1);
  return std::all_of(ids.begin(), ids.end(), [&](Pid id) { return id == ours; });
}

std::string cause(const AccessFacts& facts) {
  if (!facts.same_ids && facts.our_uid != facts.its_uid) {
    return fmt::format("it belongs to user {}, and we are user {} without CAP_SYS_PTRACE.{}", facts.its_uid,
                       facts.our_uid,
                       facts.our_uid == 0 ? " Root lacks that in most containers." : " Run as that user, or:");
  }
  if (!facts.same_ids) return "it runs under another group or has changed its user, and we lack CAP_SYS_PTRACE.";
  if (facts.it_has_more) return "it has capabilities that we do not, and we lack CAP_SYS_PTRACE.";
  if (!facts.it_is_dumpable) {
    return "it is not dumpable, as after it changed its user or called prctl(PR_SET_DUMPABLE, 0), and we lack "
           "CAP_SYS_PTRACE.";
  }
  if (facts.yama_scope == 1) {
    return "Yama (kernel.yama.ptrace_scope = 1) lets us read only our own descendants. Let us start the program, as "
           "in `pystack-sample -- python app.py`, or get CAP_SYS_PTRACE:";
  }
  if (facts.yama_scope == 2) return "Yama (kernel.yama.ptrace_scope = 2) asks for CAP_SYS_PTRACE, which we lack.";
  return "it is in another user namespace, or SELinux or AppArmor forbids it. CAP_SYS_PTRACE may help:";
}

}  // namespace

AccessFacts access_facts(Pid pid) {
  const std::string ours = read_proc_file("/proc/self/status").value_or("");
  const std::string its = read_proc_file(proc_path(pid, "status")).value_or("");
  const std::vector<Pid> its_uids = to_ids(status_value(its, "Uid"));
  const std::uint64_t our_capabilities = to_number(status_value(ours, "CapEff"), 16);

  AccessFacts facts;
  facts.our_uid = getuid();
  facts.its_uid = its_uids.size() > 1 ? its_uids[1] : -1;
  facts.same_ids = are_all(its_uids, getuid()) && are_all(to_ids(status_value(its, "Gid")), getgid());
  facts.we_may_trace = (our_capabilities >> CAP_SYS_PTRACE & 1) != 0;
  facts.it_has_more = (to_number(status_value(its, "CapPrm"), 16) & ~our_capabilities) != 0;
  // The kernel gives the files of a process that is not dumpable to root.
  struct stat file {};
  facts.it_is_dumpable = stat(proc_path(pid, "mem").c_str(), &file) != 0 || file.st_uid == facts.its_uid;
  facts.yama_scope = static_cast<int>(to_number(read_proc_file("/proc/sys/kernel/yama/ptrace_scope").value_or("")));
  return facts;
}

std::string explain_denial(Pid pid, const AccessFacts& facts) {
  const std::string opening = fmt::format("not allowed to read process {}: ", pid);
  if (facts.yama_scope == 3) {
    return opening + "Yama (kernel.yama.ptrace_scope = 3) forbids it to everyone. Lower that setting, and reboot.";
  }
  if (facts.we_may_trace) {
    return opening +
           "we have CAP_SYS_PTRACE, so either it lies outside our user namespace, or SELinux or AppArmor forbids it. "
           "Run pystack-sample on the host, or look in the audit log.";
  }
  std::string_view remedies = kGetCapability;
  if (facts.our_uid == 0) remedies.remove_prefix(remedies.find('\n') + 1);  // Root gains nothing by sudo.
  return opening + cause(facts) + '\n' + std::string(remedies);
}

}  // namespace pystack::platform
