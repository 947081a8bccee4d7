#include "platform/windows/streams.h"

#include <fcntl.h>
#include <io.h>

#include <algorithm>
#include <iostream>

#include "platform/platform.h"

namespace pystack::platform {
namespace {

// Unbuffered, so that threads can share it. It looks its handle up for each write, and so follows `SetStdHandle`.
class StandardBuffer final : public std::streambuf {
 public:
  explicit StandardBuffer(DWORD stream) : stream_(stream) {}

 protected:
  std::streamsize xsputn(const char* bytes, std::streamsize size) override {
    return write_all(GetStdHandle(stream_), {bytes, static_cast<std::size_t>(size)}) ? size : 0;
  }

  int_type overflow(int_type letter) override {
    const char byte = traits_type::to_char_type(letter);
    return letter == traits_type::eof() || xsputn(&byte, 1) == 1 ? 0 : traits_type::eof();
  }

 private:
  DWORD stream_;
};

// Makes a console interpret escape sequences for the lifetime of this object.
class EscapeMode {
 public:
  explicit EscapeMode(DWORD stream) : console_(duplicate(GetStdHandle(stream))) {
    is_on_ = GetConsoleMode(console_.get(), &before_) &&
             SetConsoleMode(console_.get(), before_ | ENABLE_VIRTUAL_TERMINAL_PROCESSING);
  }
  EscapeMode(const EscapeMode&) = delete;
  EscapeMode& operator=(const EscapeMode&) = delete;
  ~EscapeMode() {
    if (is_on_) SetConsoleMode(console_.get(), before_);
  }

  [[nodiscard]] bool is_on() const { return is_on_; }

 private:
  Handle console_;
  DWORD before_ = 0;
  bool is_on_ = false;
};

template <class Letter, class Write>
bool write_with(std::basic_string_view<Letter> text, Write write) {
  constexpr std::size_t kMostAtOnce = 1 << 20;
  for (DWORD written = 0; !text.empty(); text.remove_prefix(written)) {
    if (!write(text.data(), static_cast<DWORD>(std::min(text.size(), kMostAtOnce)), &written) || written == 0)
      return false;
  }
  return true;
}

}  // namespace

bool write_all(HANDLE file, std::string_view bytes) {
  if (!is_console(file)) return write_with(bytes, [&](auto... part) { return WriteFile(file, part..., nullptr); });
  return write_with<wchar_t>(wide(bytes), [&](auto... part) { return WriteConsoleW(file, part..., nullptr); });
}

// The last UTF-8 sequence stays in the buffer, since it may be incomplete.
HandleBuffer::int_type HandleBuffer::overflow(int_type letter) {
  if (letter == traits_type::eof()) return sync() == 0 ? 0 : letter;
  std::size_t size = bytes_.size() - 1;
  while (size > bytes_.size() - 4 && (bytes_[size] & 0xC0) == 0x80) --size;
  return send(size) ? sputc(traits_type::to_char_type(letter)) : traits_type::eof();
}

bool HandleBuffer::send(std::size_t size) {
  if (!write_all(file_, {bytes_.data(), size})) {
    error_ = GetLastError();
    return false;
  }
  keep(static_cast<std::size_t>(std::copy(pbase() + size, pptr(), pbase()) - pbase()));
  return true;
}

void HandleBuffer::keep(std::size_t size) {
  setp(bytes_.data(), bytes_.data() + bytes_.size());
  pbump(static_cast<int>(size));
}

// The buffers are never freed, since the streams outlive every object.
void adapt_standard_streams() {
  std::ignore = _setmode(0, _O_BINARY);
  std::cout.rdbuf(new StandardBuffer(STD_OUTPUT_HANDLE));
  std::cerr.rdbuf(new StandardBuffer(STD_ERROR_HANDLE));
}

bool is_console(HANDLE file) {
  DWORD mode = 0;
  return GetFileType(file) == FILE_TYPE_CHAR && GetConsoleMode(file, &mode);
}

Handle open_null_device() {
  return own(CreateFileW(L"NUL", GENERIC_READ, FILE_SHARE_READ | FILE_SHARE_WRITE, nullptr, OPEN_EXISTING, 0, nullptr));
}

bool shows_progress() {
  static const EscapeMode mode(STD_ERROR_HANDLE);
  return mode.is_on();
}

bool shows_colour() {
  static const EscapeMode mode(STD_OUTPUT_HANDLE);
  return mode.is_on() && GetEnvironmentVariableW(L"NO_COLOR", nullptr, 0) <= 1;
}

}  // namespace pystack::platform
