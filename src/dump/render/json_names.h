#pragma once

#include <array>
#include <string_view>

// The words of a dump's JSON. Each array is indexed by the enumeration that its comment names.
namespace pystack::dump_json {

constexpr int kSchema = 1;

// WaitKind.
inline constexpr std::array<std::string_view, 14> kWaitKinds{"gil",     "lock",  "semaphore", "event", "condition",
                                                             "barrier", "queue", "future",    "join",  "task",
                                                             "sleep",   "child", "io",        "other"};

// StopReason.
inline constexpr std::array<std::string_view, 4> kStopReasons{"", "signal", "tracer", "freezer"};

// FrameKind.
inline constexpr std::array<std::string_view, 5> kFrameKinds{"python", "marker", "marker", "native", "jit"};

// Progress, which takes two fields.
inline constexpr std::array<std::string_view, 7> kProgress{"",        "none",    "looping", "looping",
                                                           "looping", "looping", "moving"};
inline constexpr std::array<std::string_view, 7> kLoops{"", "", "spins", "retries", "polls", "beats", ""};

// Peers::Link.
inline constexpr std::array<std::string_view, 7> kLinks{"",          "pipe",      "socket", "connection",
                                                        "file_lock", "semaphore", "child"};

// Verdict::Status.
inline constexpr std::array<std::string_view, 3> kStatuses{"healthy", "suspect", "hung"};

}  // namespace pystack::dump_json
