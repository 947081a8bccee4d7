#pragma once

#include <sys/mman.h>

#include <cstdio>

#include "fixtures/fake_target.h"
#include "fuzz/targets.h"

namespace pystack::fuzz {

inline std::string text_of(Input input) { return {reinterpret_cast<const char*>(input.data()), input.size()}; }

inline File file_of(Input input) {
  File file(fdopen(memfd_create("input", 0), "w+b"));
  expect(file && (input.empty() || std::fwrite(input.data(), input.size(), 1, file.get()) == 1) &&
             std::fseek(file.get(), 0, SEEK_SET) == 0,
         "the input cannot be made a file");
  return file;
}

// A process that has mapped the input, always at the same address. Its debug files are the input too.
class Loaded final : public test::FakeTarget {
 public:
  const Address start;
  const Address end;

  explicit Loaded(Input input) : start(allocate(input.size() + 1)), end(start + input.size()), input_(input) {
    if (!input.empty()) write(start, input);
  }

  [[nodiscard]] MappedFile file() const { return {start, end, "/lib/input", true}; }
  [[nodiscard]] File open(const MappedFile& /*file*/) const override { return file_of(input_); }
  [[nodiscard]] File open_path(const std::string& path) const override {
    return path.starts_with("/lib/") ? file_of(input_) : nullptr;
  }

 private:
  Input input_;
};

}  // namespace pystack::fuzz
