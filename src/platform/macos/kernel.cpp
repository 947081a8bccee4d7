// All our calls of Mach and libproc. Each comment names the file in Apple's XNU source that defines the call's
// behaviour.
#include "platform/macos/logic/kernel.h"

#include <libproc.h>
#include <mach/mach.h>
#include <sys/sysctl.h>

#include <array>
#include <climits>
#include <cstring>

#if __has_include(<mach/mach_vm.h>)
#include <mach/mach_vm.h>
#else
// zig's macOS headers lack mach_vm.h. These declarations follow osfmk/mach/mach_vm.defs.
extern "C" kern_return_t mach_vm_read_overwrite(vm_map_read_t, mach_vm_address_t, mach_vm_size_t, mach_vm_address_t,
                                                mach_vm_size_t*);
extern "C" kern_return_t mach_vm_region(vm_map_read_t, mach_vm_address_t*, mach_vm_size_t*, vm_region_flavor_t,
                                        vm_region_info_t, mach_msg_type_number_t*, mach_port_t*);
#endif

// Declared as in bsd/sys/codesign.h, which no SDK includes.
extern "C" int csops(pid_t, unsigned int, void*, size_t);

namespace pystack::platform::macos {
namespace {

// Wraps task_info, thread_info and thread_get_state, which share a signature and count sizes in 32-bit words.
template <class Info, class Word, class Flavor>
std::optional<Info> ask(kern_return_t (*call)(mach_port_t, Flavor, Word*, mach_msg_type_number_t*), PortName port,
                        int flavor) {
  Info info{};
  mach_msg_type_number_t count = sizeof info / sizeof(Word);
  if (call(port, static_cast<Flavor>(flavor), reinterpret_cast<Word*>(&info), &count) != KERN_SUCCESS) return {};
  return info;
}

// bsd/kern/proc_info.c. The result is the count of bytes.
template <class Info>
std::optional<Info> ask_process(Pid pid, int flavor, std::uint64_t argument = 0) {
  Info info{};
  if (pid > INT_MAX) return {};
  if (proc_pidinfo(static_cast<int>(pid), flavor, argument, &info, sizeof info) != sizeof info) return {};
  return info;
}

template <class Array>
std::string text_of(const Array& bytes) {
  return {bytes, strnlen(bytes, sizeof bytes)};
}

class MachKernel final : public Kernel {
 public:
  // bsd/vm/vm_unix.c. Every refusal is KERN_FAILURE, and so is a process that does not exist.
  PortName task_of(Pid pid) override {
    mach_port_t task = MACH_PORT_NULL;
    const bool has = task_for_pid(mach_task_self(), static_cast<int>(pid), &task) == KERN_SUCCESS;
    return has && MACH_PORT_VALID(task) ? task : 0;
  }

  void release(PortName port) override { mach_port_deallocate(mach_task_self(), port); }

  // osfmk/vm/vm_user.c. The port of a task that is ending still takes messages, but leads to no address space.
  Read<void> read(PortName task, Address address, std::span<std::byte> into) override {
    mach_vm_size_t size = 0;
    const auto place = reinterpret_cast<mach_vm_address_t>(into.data());
    const kern_return_t outcome = mach_vm_read_overwrite(task, address, into.size(), place, &size);
    if (outcome == KERN_SUCCESS) return {};
    const bool is_dead = outcome == MACH_SEND_INVALID_DEST || (outcome == KERN_INVALID_ARGUMENT && !image_list(task));
    return fail(is_dead ? Fault::ProcessGone : Fault::Unmapped);
  }

  // osfmk/kern/task.c. It fails for a task that is no longer active.
  std::optional<Address> image_list(PortName task) override {
    const auto info = ask<task_dyld_info>(task_info, task, TASK_DYLD_INFO);
    return info ? std::optional<Address>(info->all_image_info_addr) : std::nullopt;
  }

  // osfmk/mach/mach_vm.defs.
  std::optional<Region> region_from(PortName task, Address address) override {
    mach_vm_address_t start = address;
    mach_vm_size_t size = 0;
    vm_region_basic_info_64 info{};
    mach_msg_type_number_t count = VM_REGION_BASIC_INFO_COUNT_64;
    mach_port_t object = MACH_PORT_NULL;
    if (mach_vm_region(task, &start, &size, VM_REGION_BASIC_INFO_64, reinterpret_cast<vm_region_info_t>(&info), &count,
                       &object) != KERN_SUCCESS) {
      return std::nullopt;
    }
    const Port owned(*this, object);
    return Region{start, start + size, (info.protection & VM_PROT_EXECUTE) != 0};
  }

  // osfmk/kern/task.c. The token is a send-once right, and `task_suspension_send_once` resumes the task when that right
  // is destroyed, as at our death. A `thread_suspend` would outlive us. `thread_hold`, in osfmk/kern/thread_act.c, does
  // not interrupt a thread's wait.
  PortName suspend(PortName task) override {
    task_suspension_token_t token = MACH_PORT_NULL;
    return task_suspend2(task, &token) == KERN_SUCCESS && MACH_PORT_VALID(token) ? token : 0;
  }

  // task_resume2 consumes the right, unless the task has died. Then we must release it.
  void resume(PortName token) override {
    if (task_resume2(token) == MACH_SEND_INVALID_DEST) release(token);
  }

  // osfmk/kern/task.c. The kernel allocates the array in our address space, so we must free it.
  std::vector<PortName> threads_of(PortName task) override {
    thread_act_array_t array = nullptr;
    mach_msg_type_number_t count = 0;
    if (task_threads(task, &array, &count) != KERN_SUCCESS) return {};
    std::vector<PortName> threads(array, array + count);
    vm_deallocate(mach_task_self(), reinterpret_cast<vm_address_t>(array), count * sizeof *array);
    std::erase_if(threads, [](PortName thread) { return !MACH_PORT_VALID(thread); });
    return threads;
  }

  // osfmk/kern/thread.c, for this and the next.
  std::optional<ThreadIdentity> identity_of(PortName thread) override {
    const auto info = ask<thread_identifier_info>(thread_info, thread, THREAD_IDENTIFIER_INFO);
    if (!info) return std::nullopt;
    return ThreadIdentity{static_cast<Pid>(info->thread_id), info->thread_handle};
  }

  std::optional<ThreadActivity> activity_of(PortName thread) override {
    const auto info = ask<thread_extended_info>(thread_info, thread, THREAD_EXTENDED_INFO);
    if (!info) return std::nullopt;
    return ThreadActivity{info->pth_run_state == TH_STATE_RUNNING, info->pth_user_time + info->pth_system_time,
                          text_of(info->pth_name)};
  }

  // osfmk/kern/thread_act.c.
  std::optional<cpu::Registers> registers_of(PortName thread) override {
#ifdef __aarch64__
    const auto state = ask<arm_thread_state64_t>(thread_get_state, thread, ARM_THREAD_STATE64);
    if (!state) return std::nullopt;
    std::array<std::uint64_t, cpu::kRegisterCount> values{};
    std::copy(std::begin(state->__x), std::end(state->__x), values.begin());
    values[cpu::kFramePointer] = arm_thread_state64_get_fp(*state);
    values[cpu::kReturnAddress] = arm_thread_state64_get_lr(*state);
    values[cpu::kStackPointer] = arm_thread_state64_get_sp(*state);
    values[cpu::kProgramCounter] = arm_thread_state64_get_pc(*state);
#else
    const auto state = ask<x86_thread_state64_t>(thread_get_state, thread, x86_THREAD_STATE64);
    if (!state) return std::nullopt;
    const std::array<std::uint64_t, cpu::kRegisterCount> values{
        state->__rax, state->__rdx, state->__rcx, state->__rbx, state->__rsi, state->__rdi,
        state->__rbp, state->__rsp, state->__r8,  state->__r9,  state->__r10, state->__r11,
        state->__r12, state->__r13, state->__r14, state->__r15, state->__rip};
#endif
    return cpu::Registers{values, (std::uint64_t{1} << values.size()) - 1};
  }

  // bsd/kern/proc_info.c. Without a buffer, proc_listpids returns the size needed for all processes plus twenty.
  std::vector<Pid> processes(std::optional<Pid> parent) override {
    const auto list = [&](std::span<pid_t> into) {
      const int size = proc_listpids(parent ? PROC_PPID_ONLY : PROC_ALL_PIDS, static_cast<uint32_t>(parent.value_or(0)),
                                     into.data(), static_cast<int>(into.size_bytes()));
      return static_cast<std::size_t>(std::max(size, 0)) / sizeof(pid_t);
    };
    std::vector<pid_t> pids(list({}));
    if (!pids.empty()) pids.resize(list(pids));
    return {pids.begin(), pids.end()};
  }

  std::optional<ProcessFacts> facts_of(Pid pid) override {
    const auto info = ask_process<proc_bsdshortinfo>(pid, PROC_PIDT_SHORTBSDINFO);
    if (!info || info->pbsi_status == SZOMB || (info->pbsi_flags & PROC_FLAG_INEXIT) != 0) return std::nullopt;
    const auto whole = ask_process<proc_bsdinfo>(pid, PROC_PIDTBSDINFO);
    return ProcessFacts{
        info->pbsi_ppid, info->pbsi_uid, text_of(info->pbsi_comm), (info->pbsi_flags & PROC_FLAG_EXEC) == 0,
        whole ? std::optional(whole->pbi_start_tvsec * 1'000'000 + whole->pbi_start_tvusec) : std::nullopt};
  }

  // The bits are CS_PLATFORM_BINARY, CS_RUNTIME and CS_GET_TASK_ALLOW of osfmk/kern/cs_blobs.h.
  std::optional<Signature> signature_of(Pid pid) override {
    constexpr unsigned kStatus = 0;
    std::uint32_t flags = 0;
    if (csops(static_cast<pid_t>(pid), kStatus, &flags, sizeof flags) != 0) return std::nullopt;
    return Signature{(flags & 0x04000000) != 0, (flags & 0x00010000) != 0, (flags & 0x00000004) != 0};
  }

  // bsd/kern/kern_sysctl.c. A buffer that is too small gets the tail of the data instead of an error.
  std::optional<std::string> arguments_of(Pid pid) override {
    std::array<int, 3> name{CTL_KERN, KERN_PROCARGS2, static_cast<int>(pid)};
    std::string bytes(ARG_MAX, '\0');
    std::size_t size = bytes.size();
    if (sysctl(name.data(), name.size(), bytes.data(), &size, nullptr, 0) != 0) return std::nullopt;
    return bytes.substr(0, size);
  }

  std::optional<std::uint64_t> address_space_of(Pid pid) override {
    const auto info = ask_process<proc_taskinfo>(pid, PROC_PIDTASKINFO);
    return info ? std::optional(info->pti_virtual_size) : std::nullopt;
  }

  std::optional<std::uint64_t> resident_size_of(Pid pid) override {
    const auto info = ask_process<proc_taskinfo>(pid, PROC_PIDTASKINFO);
    return info ? std::optional(info->pti_resident_size) : std::nullopt;
  }

  std::optional<Folders> folders_of(Pid pid) override {
    const auto info = ask_process<proc_vnodepathinfo>(pid, PROC_PIDVNODEPATHINFO);
    if (!info) return std::nullopt;
    return Folders{text_of(info->pvi_rdir.vip_path), text_of(info->pvi_cdir.vip_path)};
  }

  std::optional<MappedRegion> mapping_from(Pid pid, Address address) override {
    const auto info = ask_process<proc_regionwithpathinfo>(pid, PROC_PIDREGIONPATHINFO, address);
    if (!info) return std::nullopt;
    return MappedRegion{info->prp_prinfo.pri_address + info->prp_prinfo.pri_size, text_of(info->prp_vip.vip_path)};
  }
};

}  // namespace

Kernel& kernel() {
  static MachKernel real;  // It has no state.
  return real;
}

}  // namespace pystack::platform::macos
