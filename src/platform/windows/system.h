#pragma once

#include <windows.h>

#include <memory>
#include <string>
#include <string_view>

// What all files of this folder need of Windows. Text is UTF-8 up to each call, and UTF-16 within it.
namespace pystack::platform {

struct CloseSystemHandle {
  void operator()(HANDLE handle) const { CloseHandle(handle); }
};
using Handle = std::unique_ptr<void, CloseSystemHandle>;

// Some calls fail with a null handle, and some with INVALID_HANDLE_VALUE. Both give null.
inline Handle own(HANDLE handle) { return Handle(handle == INVALID_HANDLE_VALUE ? nullptr : handle); }

Handle duplicate(HANDLE handle, bool inheritable = false);

inline bool is_signalled(const Handle& handle) { return WaitForSingleObject(handle.get(), 0) == WAIT_OBJECT_0; }

std::wstring wide(std::string_view text);
std::string narrow(std::wstring_view text);

// The system's words for an error, without a full stop.
std::string reason_for(DWORD error);

// The longest path, in UTF-16 units.
constexpr DWORD kMaxPath = 32768;

// Calls `fill(buffer, size)`, which must return the length that it wrote, and returns that text. Empty on failure.
template <class Fill>
std::wstring path_from(Fill fill) {
  std::wstring path(kMaxPath, L'\0');
  const DWORD length = fill(path.data(), kMaxPath);
  return path.substr(0, length < kMaxPath ? length : 0);
}

// A function for which not every SDK has a declaration, or not every Windows a definition. May be null.
template <class Function>
Function* system_function(const wchar_t* library, const char* name) {
  // NOLINTNEXTLINE(bugprone-casting-through-void): GCC warns of a cast between types of functions.
  return reinterpret_cast<Function*>(reinterpret_cast<void*>(GetProcAddress(GetModuleHandleW(library), name)));
}

}  // namespace pystack::platform
