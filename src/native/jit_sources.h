#pragma once

#include <map>
#include <memory>
#include <span>
#include <string>

#include "native/jit_files.h"
#include "native/jit_registries.h"
#include "native/module.h"
#include "native/throttle.h"

namespace pystack::native {

// What is known of one address. Each may be null.
struct Announcement {
  JitPointer name;
  JitPointer table;

  bool operator==(const Announcement&) const = default;
};

// All the ways in which the JITs of one process announce their code. None is looked at before a stack holds such code.
class JitSources {
 public:
  enum class Need : std::uint8_t {
    None,    // The code on the stack is announced.
    Known,   // Some is not, and was not before.
    Urgent,  // Some is not, and is new to us.
    Stale,   // Some has been replaced.
  };

  JitSources(PageCache& memory, Pid own_pid) : memory_(memory), own_pid_(own_pid), gdb_(memory), frames_(memory) {}

  // After each refresh of the map.
  void set_mappings(std::span<const Mapping> mappings, std::vector<std::shared_ptr<Module>> modules);

  // Reads what is new. Sources that cannot tell cheaply whether there is any are read as often as `need` justifies.
  void update(Need need);

  // Reads the rest of the files that are open. It needs no process.
  void read_files();

  // For an announcement whose witness has failed.
  void distrust(const JitFunction& function);

  // Changes whenever `find` may give another answer.
  [[nodiscard]] std::uint64_t version() const { return version_; }

  [[nodiscard]] Announcement find(Address address) const;

 private:
  struct Roots {
    Address descriptor = 0;
    std::vector<Address> frames;
  };

  static Roots roots_of(const Module& module);
  void open_files();
  void read_registries();

  PageCache& memory_;
  Pid own_pid_;
  std::vector<std::shared_ptr<Module>> modules_;
  std::map<std::shared_ptr<Module>, Roots> roots_;
  std::vector<Witness> descriptors_;
  Hearing hearing_;

  GdbRegistry gdb_;
  FrameRegistry frames_;
  PerfMap perf_map_;
  std::map<std::string, JitDump> dumps_;  // By their paths.
  Throttle throttle_;
  std::uint64_t version_ = 1;
};

}  // namespace pystack::native
