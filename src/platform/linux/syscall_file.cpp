#include "platform/linux/syscall_file.h"

#include <charconv>

namespace pystack::platform {
namespace {

// Removes `prefix` and a number from the start of `text`. Returns false if `text` does not start with them.
template <class Number>
bool take_number(std::string_view& text, std::string_view prefix, int base, Number& number) {
  if (!text.starts_with(prefix)) return false;
  const auto [end, error] = std::from_chars(text.data() + prefix.size(), text.data() + text.size(), number, base);
  text.remove_prefix(static_cast<std::size_t>(end - text.data()));
  return error == std::errc();
}

bool take_register(std::string_view& text, std::uint64_t& value) { return take_number(text, " 0x", 16, value); }

}  // namespace

SyscallFile parse_syscall_file(std::string_view text) {
  if (text == "running\n") return {SyscallFile::State::Running};
  SyscallFile file{SyscallFile::State::Blocked};
  if (!take_number(text, "", 10, file.call.number)) return {};
  if (file.call.number < 0) {
    file.call = {};
  } else {
    for (std::uint64_t& argument : file.call.arguments) {
      if (!take_register(text, argument)) return {};
    }
  }
  return take_register(text, file.sp) && take_register(text, file.pc) && text == "\n" ? file : SyscallFile();
}

}  // namespace pystack::platform
