#pragma once

#include <cstdint>
#include <string_view>

// What the writer and the reader of pprof files agree on. See docs/reference/formats.md. Fields from 100 on are ours,
// and other readers skip them.
namespace pystack::pprof {

// Increment only for a change that an older reader would misread.
constexpr std::uint64_t kVersion = 2;

struct ProfileField {
  static constexpr std::uint32_t kSampleType = 1, kSample = 2, kMapping = 3, kLocation = 4, kFunction = 5, kString = 6,
                                 kTime = 9, kDuration = 10, kPeriodType = 11, kPeriod = 12, kComment = 13, kSlots = 100,
                                 kSource = 101, kTagStacks = 102, kCalls = 103;
};
struct ValueTypeField {
  static constexpr std::uint32_t kType = 1, kUnit = 2;
};
struct SampleField {
  static constexpr std::uint32_t kLocations = 1, kValues = 2, kLabel = 3, kSpans = 100;
};
struct LabelField {
  static constexpr std::uint32_t kKey = 1, kText = 2, kNumber = 3, kStack = 100;
};
struct CallsField {
  static constexpr std::uint32_t kKey = 1, kName = 2, kLabel = 3, kEntries = 4;

  // The bits of an entry's flags.
  static constexpr std::uint64_t kHasStart = 1, kIsCut = 2, kIsPart = 4;
};
struct MappingField {
  static constexpr std::uint32_t kId = 1, kFile = 5, kHasFunctions = 7, kHasFiles = 8, kHasLines = 9;
};
struct LocationField {
  static constexpr std::uint32_t kId = 1, kMapping = 2, kLine = 4;
};
struct LineField {
  static constexpr std::uint32_t kFunction = 1, kLine = 2;
};
struct FunctionField {
  static constexpr std::uint32_t kId = 1, kName = 2, kFile = 4, kFirstLine = 5;
};
struct SourceField {
  static constexpr std::uint32_t kFile = 1, kLine = 2, kText = 3;
};

// The names of mappings. Any other is a native module.
constexpr std::string_view kPythonMapping = "[python]";
constexpr std::string_view kMarkerMapping = "[marker]";
constexpr std::string_view kGroupMapping = "[group]";
constexpr std::string_view kJitPrefix = "[jit]";

// The types of a sample's values. The time value is not listed: its type is the name of the mode.
constexpr std::string_view kSamplesType = "samples";
constexpr std::string_view kAmountType = "weight";

// The keys of comments, which are `#KEY=VALUE`.
constexpr std::string_view kVersionKey = "pystack-sample";
// Each value is a pid, and then words of the form MILLISECONDS:KIB.
constexpr std::string_view kResidentPrefix = "resident.";
constexpr std::string_view kLabelPrefix = "label.";

}  // namespace pystack::pprof
