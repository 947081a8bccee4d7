#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "arch/cpu.h"
#include "base/address.h"
#include "corefile/elf_parts.h"
#include "target/target.h"

namespace pystack::corefile {

constexpr std::size_t kMaxThreads = 1 << 18;
constexpr std::size_t kMaxMappings = 1 << 21;
constexpr std::size_t kMaxPath = 4096;

struct CoreThread {
  Pid tid = 0;  // As the writer saw it: the kernel uses the process's pid namespace, and gdb its own.
  cpu::LinuxRegisters registers{};
  Address thread_pointer = 0;  // Null if the core does not have it.
};

struct FileMapping {
  Address start = 0;
  Address end = 0;
  std::uint64_t offset = 0;  // In the file.
  std::string path;          // Empty if it is not known.
};

// What a core says about its process, beside the memory. What it does not say is zero or empty.
struct Notes {
  Pid pid = 0;
  std::optional<Account> account;
  bool is_forked = false;  // It has made no exec since its fork.
  std::string arguments;   // The kernel keeps 79 bytes of them, and gdb the first one.
  int signal = 0;          // The fatal one, which the first thread took.
  std::vector<CoreThread> threads;
  std::vector<FileMapping> mappings;
  Address in_executable = 0;  // AT_ENTRY, an address inside the executable.
  Address random_bytes = 0;   // AT_RANDOM: on the initial stack, between argv and the arguments' text.
  Address started_as = 0;     // AT_EXECFN: the path given to exec, stored above the arguments' text.
  bool incomplete = false;    // A note is cut off, makes no sense, or is past a limit.

  void add(const Note& note);
};

}  // namespace pystack::corefile
