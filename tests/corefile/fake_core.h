#pragma once

#include <elf.h>
#include <sys/procfs.h>
#include <sys/user.h>

#include <filesystem>
#include <random>
#include <string>
#include <vector>

#include "corefile/core_file.h"

namespace pystack::test {

// Writes cores with the system's own declarations of their structures, so that it shares no offset with the reader.
struct FakeCore {
  struct Segment {
    Address start;
    std::uint64_t size;
    std::string dumped;
    std::uint32_t flags = PF_R | PF_W;
  };
  struct Mapping {
    Address start, end, offset;
    std::string path;
  };

  void add_note(std::uint32_t type, const std::string& content);
  void add_thread(Pid tid, const user_regs_struct& registers, int signal = 0);
  void add_mappings(const std::vector<Mapping>& mappings);
  [[nodiscard]] std::string bytes() const;

  std::vector<Segment> segments;
  std::string notes;
};

// Three pages: two that are constant, the first with the headers, and a writable one. An empty id is left out.
std::string fake_library(const std::string& build_id, std::mt19937_64& random);

std::string random_bytes(std::size_t size, std::mt19937_64& random);

template <class T>
std::string raw(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

// Removed with all that it holds.
class Folder {
 public:
  Folder();
  Folder(const Folder&) = delete;
  Folder& operator=(const Folder&) = delete;
  ~Folder() { std::filesystem::remove_all(path_); }

  [[nodiscard]] std::string path(const std::string& name) const { return path_ / name; }
  std::string write(const std::string& name, const std::string& content);
  Result<std::unique_ptr<Target>> open(const std::string& core, CoreOptions options = {});

 private:
  std::filesystem::path path_;
};

}  // namespace pystack::test
