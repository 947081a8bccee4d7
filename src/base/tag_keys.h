#pragma once

#include <array>
#include <string_view>

// The keys of our own tags, beside those of threads. docs/reference/tags.md describes their values.
namespace pystack {

constexpr std::string_view kStateTag = "state";
constexpr std::string_view kHolderTag = "holder";

constexpr std::string_view kRouteTag = "route";
constexpr std::string_view kJobTag = "job";
constexpr std::string_view kTestTag = "test";

// "Request" stands for any of these three.
inline constexpr std::array kRequestTags{kRouteTag, kJobTag, kTestTag};

// These are read only when they are asked for.
constexpr std::string_view kOpcodeTag = "opcode";
constexpr std::string_view kCalleeTag = "callee";
constexpr std::string_view kExceptionTag = "exception";
inline constexpr std::array kOptionalTags{kOpcodeTag, kCalleeTag, kExceptionTag};

// How long the call lasted that a sample is in. The prefix is followed by one of `kRequestTags`, or by `kFocusPrefix`
// and a pattern of `--focus`.
constexpr std::string_view kDurationPrefix = "duration.";
constexpr std::string_view kFocusPrefix = "focus.";

// Names the calls of a `--focus` function. No sample has this tag.
constexpr std::string_view kFunctionTag = "function";

// Whether the user may give it to a tag or a label, as `region` or `k8s.pod_name`.
constexpr bool is_tag_key(std::string_view text) {
  constexpr std::string_view kInKey = "0123456789._abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
  return !text.empty() && text.find_first_not_of(kInKey) == std::string_view::npos &&
         text.find_first_of("0123456789.") != 0;
}

}  // namespace pystack
