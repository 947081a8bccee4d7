#pragma once

#include <streambuf>
#include <string>

#include "platform/windows/system.h"

namespace pystack::platform {

// Writes the bytes unchanged to a file, or as UTF-16 to a console, so that its code page does not matter. Returns false
// on failure.
bool write_all(HANDLE file, std::string_view bytes);

// A buffer for `write_all`. Its user must flush it.
class HandleBuffer final : public std::streambuf {
 public:
  explicit HandleBuffer(HANDLE file) : file_(file), bytes_(1 << 16, '\0') { keep(0); }

  // The error code of the write that failed.
  [[nodiscard]] DWORD error() const { return error_; }

 protected:
  int_type overflow(int_type letter) override;
  int sync() override { return send(static_cast<std::size_t>(pptr() - pbase())) ? 0 : -1; }

 private:
  bool send(std::size_t size);
  void keep(std::size_t size);

  HANDLE file_;
  std::string bytes_;
  DWORD error_ = ERROR_SUCCESS;
};

// Makes `std::cout` and `std::cerr` use `write_all`, and `std::cin` give bytes as they are.
void adapt_standard_streams();

bool is_console(HANDLE file);

Handle open_null_device();

}  // namespace pystack::platform
