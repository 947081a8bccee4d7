#include "formats/otlp/trace_link.h"

#include <charconv>

namespace pystack {
namespace {

constexpr std::size_t kTraceSize = 16;
constexpr std::size_t kSpanSize = 8;
constexpr std::size_t kUuidLength = 36;

// A `traceparent` header is "VV-TRACE-SPAN-FF".
constexpr std::size_t kHeaderLength = 55;
constexpr std::size_t kTraceInHeader = 3;
constexpr std::size_t kSpanInHeader = 36;

// The number as `size` bytes, the highest first. It is hexadecimal if it has two digits for each. Zero is no valid id.
std::optional<std::string> id_in(std::string text, std::size_t size) {
  if (text.size() == kUuidLength) std::erase(text, '-');
  const bool has_prefix = text.starts_with("0x");
  const int base = has_prefix || text.size() == 2 * size ? 16 : 10;
  std::string bytes(size, '\0');
  for (const char& digit : std::string_view(text).substr(has_prefix ? 2 : 0)) {
    int carried = 0;
    if (std::from_chars(&digit, &digit + 1, carried, base).ec != std::errc()) return std::nullopt;
    for (auto byte = bytes.rbegin(); byte != bytes.rend(); ++byte, carried >>= 8) {
      carried += static_cast<unsigned char>(*byte) * base;
      *byte = static_cast<char>(carried);
    }
    if (carried != 0) return std::nullopt;
  }
  return bytes.find_first_not_of('\0') == std::string::npos ? std::nullopt : std::optional(bytes);
}

}  // namespace

std::optional<TraceLink> trace_link(const TagTable& tags, TagSetId id) {
  const auto value_of = [&](const std::string& key) {
    const std::string_view value = tags.value_of(id, key + "_id");
    return std::string(value.empty() ? tags.value_of(id, key) : value);
  };
  std::string trace = value_of("trace");
  std::string span = value_of("span");
  if (trace.size() == kHeaderLength && trace[kSpanInHeader - 1] == '-') {
    if (span.empty()) span = trace.substr(kSpanInHeader, 2 * kSpanSize);
    trace = trace.substr(kTraceInHeader, 2 * kTraceSize);
  }
  const std::optional<std::string> bytes = id_in(trace, kTraceSize);
  if (!bytes) return std::nullopt;
  return TraceLink{*bytes, id_in(span, kSpanSize).value_or(std::string(kSpanSize, '\0'))};
}

}  // namespace pystack
