#pragma once

#include <optional>
#include <string>

#include "profile/tag_table.h"

namespace pystack {

// The bytes of a W3C trace id and span id.
struct TraceLink {
  std::string trace;  // 16 bytes, not all zero.
  std::string span;   // 8 bytes, which are zero if the span is not known.
};

// From the tags `trace` or `trace_id`, and `span` or `span_id`. An id may be hexadecimal, a UUID or a decimal number,
// and a trace's may be a whole `traceparent` header.
std::optional<TraceLink> trace_link(const TagTable& tags, TagSetId id);

constexpr bool is_link_tag(std::string_view key) {
  return key == "trace" || key == "trace_id" || key == "span" || key == "span_id";
}

}  // namespace pystack
