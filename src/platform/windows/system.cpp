#include "platform/windows/system.h"

#include <system_error>

namespace pystack::platform {

Handle duplicate(HANDLE handle, bool inheritable) {
  HANDLE copy = nullptr;
  HANDLE self = GetCurrentProcess();
  DuplicateHandle(self, handle, self, &copy, 0, inheritable, DUPLICATE_SAME_ACCESS);
  return Handle(copy);
}

// NOLINTBEGIN(bugprone-suspicious-stringview-data-usage): both calls are given the size.
std::wstring wide(std::string_view text) {
  std::wstring result(text.size(), L'\0');
  const auto size = static_cast<int>(text.size());
  result.resize(static_cast<std::size_t>(MultiByteToWideChar(CP_UTF8, 0, text.data(), size, result.data(), size)));
  return result;
}

std::string narrow(std::wstring_view text) {
  std::string result(3 * text.size(), '\0');
  const auto size = static_cast<int>(text.size());
  result.resize(static_cast<std::size_t>(
      WideCharToMultiByte(CP_UTF8, 0, text.data(), size, result.data(), 3 * size, nullptr, nullptr)));
  return result;
}
// NOLINTEND(bugprone-suspicious-stringview-data-usage)

std::string reason_for(DWORD error) {
  const std::string text = std::system_category().message(static_cast<int>(error));
  return text.substr(0, text.find_last_not_of(". \r\n") + 1);
}

}  // namespace pystack::platform
