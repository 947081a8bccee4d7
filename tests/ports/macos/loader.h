#pragma once

#include <arpa/inet.h>
#include <sys/mman.h>

#include <array>
#include <fstream>
#include <sstream>
#include <stdexcept>
#include <string>
#include <vector>

#include "base/address.h"

namespace pystack::test {

// The segments of a file, or of a universal file's slice for one CPU, in our own memory for good, and a list of images
// like dyld's that holds it. Nothing is bound or rebased.
class LoadedMacho {
 public:
  LoadedMacho(const char* path, bool for_arm, const char* listed_as) {
    std::ostringstream content;
    content << std::ifstream(path, std::ios::binary).rdbuf();
    file_ = content.str();
    if (ntohl(at<std::uint32_t>(0)) == 0xCAFEBABE) take_slice(for_arm ? 0x0100000C : 0x01000007);

    std::vector<Segment> segments;
    for (std::size_t left = at<std::uint32_t>(16), next = 32; left > 0; --left, next += at<std::uint32_t>(next + 4)) {
      const bool is_mapped = at<std::uint32_t>(next) == 0x19 && at<std::uint32_t>(next + 56) != 0;
      if (is_mapped) segments.push_back(at<Segment>(next + 24));
    }
    const Address first = segments.at(0).address;
    // NOLINTNEXTLINE(clang-analyzer-security.MmapWriteExec): code and data share the mapping.
    void* place = mmap(nullptr, segments.back().address + segments.back().size - first,
                       PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (place == MAP_FAILED) throw std::runtime_error("no room for the image");
    for (const Segment& segment : segments) {
      file_.copy(static_cast<char*>(place) + (segment.address - first), segment.file_size, segment.offset);
    }
    entry_ = {reinterpret_cast<Address>(place), reinterpret_cast<Address>(listed_as)};
    list_ = {17 | Address{1} << 32, reinterpret_cast<Address>(entry_.data())};
  }
  LoadedMacho(const LoadedMacho&) = delete;
  LoadedMacho& operator=(const LoadedMacho&) = delete;
  ~LoadedMacho() = default;

  [[nodiscard]] Address list() const { return reinterpret_cast<Address>(list_.data()); }

 private:
  struct Segment {
    Address address, size, offset, file_size;
  };

  template <class T>
  [[nodiscard]] T at(std::size_t offset) const {
    return load<T>(reinterpret_cast<const std::byte*>(&file_.at(offset)));
  }

  void take_slice(std::uint32_t cpu) {
    for (std::size_t index = 0; index < ntohl(at<std::uint32_t>(4)); ++index) {
      const auto slice = at<std::array<std::uint32_t, 5>>(8 + 20 * index);
      if (ntohl(slice[0]) != cpu) continue;
      file_ = file_.substr(ntohl(slice[2]), ntohl(slice[3]));
      return;
    }
    throw std::runtime_error("no slice for that CPU");
  }

  std::string file_;
  std::array<Address, 3> entry_{};
  std::array<Address, 5> list_{};
};

}  // namespace pystack::test
