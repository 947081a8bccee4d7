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

// Whether the real, effective and saved ids all equal `ours`.
bool are_all(std::vector<Pid> ids, Pid ours) {
  ids.resize(3, -1);
  return std::all_of(ids.begin(), ids.end(), [&](Pid id) { return id == ours; });
}

// The kernel lists hidepid only if it is on. If /proc is mounted several times, the last mount hides the others.
bool has_hidepid() {
  const std::string mounts = read_proc_file("/proc/self/mounts").value_or("");
  bool is_on = false;
  for (std::string_view rest = mounts; !rest.empty();) {
    std::string_view line = take_line(rest);
    take_word(line);
    if (take_word(line) == "/proc") is_on = line.find(",hidepid=") != std::string_view::npos;
  }
  return is_on;
}

std::uint64_t our_capabilities() {
  return to_number(status_value(read_proc_file("/proc/self/status").value_or(""), "CapEff"), 16);
}

bool may_trace(std::uint64_t capabilities) { return (capabilities >> CAP_SYS_PTRACE & 1) != 0; }

std::string cause(const AccessFacts& facts) {
  if (facts.is_hidden) {
    return "it exists, but /proc is mounted with hidepid, which hides it because it belongs to another user or is not "
           "dumpable. Run as its user, or get CAP_SYS_PTRACE:";
  }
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
  const std::string its = read_proc_file(proc_path(pid, "status")).value_or("");
  const std::vector<Pid> its_uids = to_ids(status_value(its, "Uid"));
  const std::uint64_t capabilities = our_capabilities();

  AccessFacts facts;
  facts.our_uid = getuid();
  facts.its_uid = its_uids.size() > 1 ? its_uids[1] : -1;
  facts.same_ids = are_all(its_uids, getuid()) && are_all(to_ids(status_value(its, "Gid")), getgid());
  facts.we_may_trace = may_trace(capabilities);
  facts.it_has_more = (to_number(status_value(its, "CapPrm"), 16) & ~capabilities) != 0;
  // The /proc files of a process that is not dumpable belong to root.
  struct stat file {};
  facts.it_is_dumpable = stat(proc_path(pid, "mem").c_str(), &file) != 0 || file.st_uid == facts.its_uid;
  facts.yama_scope = static_cast<int>(to_number(read_proc_file("/proc/sys/kernel/yama/ptrace_scope").value_or("")));
  facts.is_hidden = its.empty();
  facts.has_hidepid = has_hidepid();
  return facts;
}

bool proc_hides_processes() { return has_hidepid() && !may_trace(our_capabilities()); }

std::string explain_denial(Pid pid, const AccessFacts& facts) {
  const std::string opening = fmt::format("not allowed to read process {}: ", pid);
  if (facts.is_hidden && !facts.has_hidepid) {
    return opening +
           "it exists, but /proc does not show it. Either that is not mounted for our pid namespace (`mount -t proc "
           "proc /proc`), or a sandbox closes it.";
  }
  if (facts.yama_scope == 3) {
    return opening + "Yama (kernel.yama.ptrace_scope = 3) forbids it to everyone. Lower that setting, and reboot.";
  }
  if (facts.we_may_trace) {
    return opening +
           "we have CAP_SYS_PTRACE, so either it lies outside our user namespace, or SELinux or AppArmor forbids it. "
           "Run pystack-sample on the host, or look in the audit log. In a sandbox that refuses process_vm_readv, "
           "another user's process takes CAP_DAC_READ_SEARCH too.";
  }
  std::string_view remedies = kGetCapability;
  if (facts.our_uid == 0) remedies.remove_prefix(remedies.find('\n') + 1);  // Root gains nothing by sudo.
  return opening + cause(facts) + '\n' + std::string(remedies);
}

}  // namespace pystack::platform
