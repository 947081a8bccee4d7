#pragma once

#include <cstdint>
#include <string>
#include <tl/expected.hpp>
#include <utility>

namespace pystack {

// Why a read of the target failed. Such failures are routine while sampling, so they carry no message.
enum class Fault : std::uint8_t {
  Unmapped,     // No memory at that address.
  Malformed,    // The bytes are invalid: they changed while we read them, or are corrupt.
  TooLarge,     // A length, depth or count is past its limit.
  ProcessGone,  // The process has ended.
  Denied,       // We may not read the process.
};

template <class T>
using Read = tl::expected<T, Fault>;

inline tl::unexpected<Fault> fail(Fault fault) { return tl::unexpected<Fault>(fault); }

enum class ErrorKind : std::uint8_t {
  Usage,
  File,
  NoSuchProcess,
  Denied,
  NotPython,
  NotRunning,  // CPython is there, but has not started yet or has shut down.
  Unsupported,
  CommandNotRunnable,
  CommandNotFound,
};

// A failure for the user. The message names the cause and the remedy.
struct Error {
  ErrorKind kind;
  std::string message;
};

template <class T>
using Result = tl::expected<T, Error>;

inline tl::unexpected<Error> fail(ErrorKind kind, std::string message) {
  return tl::unexpected<Error>(Error{kind, std::move(message)});
}

}  // namespace pystack

#define PYSTACK_JOIN_(a, b) a##b
#define PYSTACK_JOIN(a, b) PYSTACK_JOIN_(a, b)

// NOLINTBEGIN(bugprone-macro-parentheses): a declaration cannot stand in parentheses.

// If `expression`, a `Read` or a `Result`, holds an error, returns that error from the enclosing function.
#define TRY(expression) PYSTACK_TRY(PYSTACK_JOIN(tried_, __COUNTER__), expression)
#define PYSTACK_TRY(name, expression)                                                        \
  do {                                                                                       \
    if (const auto name = (expression); !(name)) return tl::make_unexpected((name).error()); \
  } while (false)

// Like `TRY`, but on success moves the value into `target`, which may be a declaration.
#define TRY_SET(target, expression)                                                                        \
  auto PYSTACK_JOIN(tried_, __LINE__) = (expression);                                                      \
  if (!PYSTACK_JOIN(tried_, __LINE__)) return tl::make_unexpected(PYSTACK_JOIN(tried_, __LINE__).error()); \
  target = std::move(*PYSTACK_JOIN(tried_, __LINE__))
// NOLINTEND(bugprone-macro-parentheses)
