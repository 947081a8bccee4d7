#include <fmt/format.h>

#include <algorithm>
#include <climits>
#include <cmath>

#include "base/text.h"
#include "formats/collapsed/frame.h"
#include "formats/pprof/protobuf.h"
#include "formats/pprof/schema.h"
#include "formats/pprof/values.h"
#include "formats/reading/amounts.h"
#include "formats/reading/builder.h"
#include "formats/reading/file_kind.h"
#include "formats/reading/number.h"
#include "formats/reading/readers.h"
#include "formats/reading/recording_field.h"
#include "formats/reading/refusal.h"
#include "profile/threads.h"
#include "profile/transform/stack_copier.h"

namespace pystack::input {
namespace {

using namespace pprof;
using Text = std::string_view;

// In nanoseconds. Small enough that the sum of two times cannot overflow.
constexpr std::uint64_t kLatestTime = (std::uint64_t{1} << 62) - 1;

// The limit on inlined calls in one location.
constexpr std::size_t kMostLines = 256;

constexpr std::uint32_t kDefaultSampleTypeField = 14;

template <class Value>
const Value& item(const IntegerMap<Value>& items, std::uint64_t id, const char* otherwise) {
  const auto found = items.find(id);
  require(found != items.end(), otherwise);
  return found->second;
}

int line_from(std::uint64_t number) { return number > 0 && number <= INT_MAX ? static_cast<int>(number) : kNoLine; }

void set_kind(Function& function, Text mapping) {
  if (mapping == kMarkerMapping) {
    function.kind = FrameKind::Marker;
  } else if (mapping == kGroupMapping) {
    function.kind = FrameKind::Group;
  } else if (mapping.starts_with(kJitPrefix)) {
    function.kind = FrameKind::Jit;
    function.module = mapping.substr(kJitPrefix.size());
  } else if (mapping != kPythonMapping) {
    function.kind = FrameKind::Native;
    function.module = mapping;
  }
}

// The labels that name a sample's process and thread: ours, Austin's, Datadog's and Pyroscope's.
struct SampleOwner {
  Pid pid = 0;
  Pid tid = 0;
  Pid ident = 0;  // Python's own id for the thread.
  Text name;
  bool is_main = false;

  void take(Text key, Text text, std::uint64_t number) {
    // Austin may put the interpreter's number before a colon.
    const auto id =
        static_cast<Pid>(number_in<std::uint64_t>(text.substr(text.rfind(':') + 1)).value_or(number) & INT64_MAX);
    if (key == kThreadNameTag || key == "thread name" || key == "thread_name") name = text;
    if (key == kPidTag || key == "Process ID" || key == "process_id") pid = id;
    if (key == kTidTag || key == "Thread ID" || key == "thread native id") tid = id;
    if (key == kMainThreadTag) is_main = true;
    if (key == "thread id" || key == "thread_id") ident = id;
  }
};

class Reader {
 public:
  explicit Reader(Text bytes) : bytes_(bytes) {}

  // Fields may come in any order, so we make several passes. Each reads the fields that refer only to what earlier
  // passes have read.
  Profile read(Warnings& warnings) && {
    pass([&](const Field& field) {
      if (field.tag() != ProfileField::kString) return;
      strings_.push_back(field.bytes());
      Builder::check(strings_.size(), Builder::kMostItems, "strings");
    });
    pass([&](const Field& field) { read_head(field); });
    choose_values(warnings);
    if (version_ == 1) upgrade_recording();
    pass([&](const Field& field) {
      if (field.tag() == ProfileField::kSlots) read_slots(field);
    });
    pass([&](const Field& field) {
      if (field.tag() == ProfileField::kLocation) read_location(field.bytes());
    });
    extents_ = Timeline::Extents(slots_);
    pass([&](const Field& field) {
      if (field.tag() == ProfileField::kTagStacks && is_ours()) read_tag_stacks(field);
    });
    pass([&](const Field& field) {
      if (field.tag() == ProfileField::kCalls && is_ours()) read_calls(field.bytes());
      if (field.tag() == ProfileField::kSample) read_sample(field.bytes());
    });
    if (!has_our_values_) weigh_counts(builder_.profile);
    builder_.profile.timeline = Timeline(std::move(slots_), std::move(spans_));
    return std::move(builder_.profile);
  }

 private:
  struct RawFunction {
    Text name;
    Text file;
    int first_line = kNoLine;
  };
  struct Range {
    std::size_t first = 0;
    std::size_t count = 0;
  };

  template <class Visit>
  void pass(Visit visit) {
    std::size_t offset = 0;
    try {
      for (protozero::pbf_reader reader(bytes_.data(), bytes_.size()); reader.next();) {
        visit(Field(reader));
        offset = bytes_.size() - reader.length();
      }
    } catch (const protozero::exception&) {
      throw Refusal(fmt::format(
          "byte {} of its pprof data: a field is malformed or cut short. Copy or record it again.", offset));
    } catch (const Refusal& refusal) {
      throw Refusal(fmt::format("byte {} of its pprof data: {}", offset, refusal.what()));
    }
  }

  [[nodiscard]] Text string(std::uint64_t index) const {
    require(index < strings_.size(), "a string is missing");
    return strings_[index];
  }

  [[nodiscard]] Text string_at(Text message, std::uint32_t tag) const { return string(number_at(message, tag)); }

  static Timeline::Time time_from(std::uint64_t number) {
    require(number <= kLatestTime, "a time is out of range");
    return Timeline::Time(number);
  }

  [[nodiscard]] ValueType value_type(Text message) const {
    return {string_at(message, ValueTypeField::kType), string_at(message, ValueTypeField::kUnit)};
  }

  void read_values(Text sample) {
    numbers_.clear();
    for_each_field(sample, [&](const Field& field) {
      if (field.tag() != SampleField::kValues) return;
      field.for_each_number([&](std::uint64_t value) {
        if (numbers_.size() <= values_.types.size()) numbers_.push_back(value);
      });
    });
    require(numbers_.size() == values_.types.size(), "a sample has the wrong number of values");
  }

  void choose_values(Warnings& warnings) {
    if (values_.types.empty())
      throw Refusal(fmt::format("it is protobuf, but has no types of values as pprof does. {}", kGiveReadableFile));
    // In our own files, the comments define what the values mean.
    const Recording& recording = builder_.profile.recording;
    has_our_values_ = is_ours() && (values_.types[0].type == kSamplesType || recording.amounts) &&
                      (!recording.is_timed() || values_.types.back().unit == "nanoseconds");
    if (has_our_values_) return;
    pass([&](const Field& field) {
      if (field.tag() != ProfileField::kSample) return;
      read_values(field.bytes());
      values_.observe(numbers_);
    });
    choice_ = values_.choose(builder_.profile.recording, warnings);
  }

  // In version 1 every tick stood for the same time, and the timeline had no weights.
  void upgrade_recording() {
    Recording& recording = builder_.profile.recording;
    recording.covered_seconds =
        static_cast<double>(recording.ticks) * std::chrono::duration<double>(recording.interval()).count();
  }

  [[nodiscard]] bool is_ours() const { return version_ != 0; }

  void read_head(const Field& field) {
    Recording& recording = builder_.profile.recording;
    switch (field.tag()) {
      case ProfileField::kSampleType:
        values_.types.push_back(value_type(field.bytes()));
        Builder::check(values_.types.size(), PprofValues::kMostTypes, "types of values");
        break;
      case ProfileField::kPeriodType: values_.period_type = value_type(field.bytes()); break;
      case ProfileField::kPeriod: values_.period = field.number(); break;
      case kDefaultSampleTypeField: values_.default_type = string(field.number()); break;
      case ProfileField::kMapping:
        mappings_[number_at(field.bytes(), MappingField::kId)] = string_at(field.bytes(), MappingField::kFile);
        Builder::check(mappings_.size(), Builder::kMostItems, "mappings");
        break;
      case ProfileField::kFunction:
        functions_[number_at(field.bytes(), FunctionField::kId)] = {
            string_at(field.bytes(), FunctionField::kName), string_at(field.bytes(), FunctionField::kFile),
            line_from(number_at(field.bytes(), FunctionField::kFirstLine))};
        Builder::check(functions_.size(), Builder::kMostItems, "functions");
        break;
      case ProfileField::kTime: recording.start = decltype(recording.start)(time_from(field.number())); break;
      case ProfileField::kDuration:
        recording.seconds = std::chrono::duration<double>(time_from(field.number())).count();
        break;
      case ProfileField::kComment:
        field.for_each_number([&](std::uint64_t index) { read_comment(builder_.keep(string(index))); });
        break;
      case ProfileField::kSource: read_source(field.bytes()); break;
      default: break;
    }
  }

  void read_comment(const std::string& comment) {
    const std::size_t equals = comment.find('=');
    if (!comment.starts_with('#') || equals == Text::npos) return;
    const std::string key = comment.substr(1, equals - 1);
    if (key == kVersionKey) version_ = comment.substr(equals + 1) == "1" ? 1 : kVersion;
    read_recording_field(builder_.profile.recording, key, comment.substr(equals + 1));
  }

  // Slots and spans are four numbers each. Version 1 lacks the fourth, so `visit` gets nullopt for it.
  template <class Visit>
  void for_each_entry(const Field& field, Visit visit) const {
    std::array<std::uint64_t, 4> entry{};
    const std::size_t size = version_ == 1 ? 3 : 4;
    std::size_t filled = 0;
    field.for_each_number([&](std::uint64_t number) {
      entry[filled++] = number;
      if (filled < size) return;
      visit(entry[0], entry[1], entry[2], size == 4 ? std::optional(entry[3]) : std::nullopt);
      filled = 0;
    });
    require(filled == 0, "the timeline is cut short");
  }

  [[nodiscard]] Weight weight_of_counts(std::uint64_t count) const {
    return static_cast<Weight>(count) * static_cast<Weight>(builder_.profile.recording.interval().count());
  }

  void read_slots(const Field& field) {
    if (!has_our_values_ || !builder_.profile.recording.is_timed()) return;
    for_each_entry(field, [&](std::uint64_t gap, std::uint64_t duration, std::uint64_t ticks,
                              std::optional<std::uint64_t> covered) {
      const auto last = static_cast<std::uint64_t>(slots_.empty() ? 0 : slots_.back().end.count());
      const Timeline::Time start = time_from(last + static_cast<std::uint64_t>(protozero::decode_zigzag64(gap)));
      const Timeline::Time end = time_from(static_cast<std::uint64_t>((start + time_from(duration)).count()));
      require(ticks <= Profile::kMostSamples && (ticks_ += ticks) <= Profile::kMostSamples, "a count is out of range");
      slots_.push_back({start, end, ticks, time_from(covered.value_or(rounded(weight_of_counts(ticks))))});
      Builder::check(slots_.size(), Builder::kMostItems, "slots of time");
    });
  }

  void read_source(Text message) {
    Excerpt& excerpt = builder_.profile.sources[builder_.keep(string_at(message, SourceField::kFile))];
    int line = kNoLine;
    for_each_field(message, [&](const Field& field) {
      if (field.tag() == SourceField::kLine) line = line_from(field.number());
      if (field.tag() != SourceField::kText || line == kNoLine) return;
      Builder::check(++source_lines_, Builder::kMostItems, "lines of source");
      excerpt[line] = builder_.keep(field.bytes());
    });
  }

  FunctionId function_for(std::uint64_t id, std::uint64_t mapping) {
    if (const auto known = interned_.find(id); known != interned_.end() && known->second.first == mapping) {
      return known->second.second;
    }
    const RawFunction& raw = item(functions_, id, "a location's function is missing");
    Function function{FrameKind::Python, builder_.keep(raw.name), builder_.keep(raw.file), raw.first_line};
    // Other Python profilers assign Python functions to a mapping too, which may be the interpreter's binary.
    if (mapping != 0 && (is_ours() || !is_python_source(raw.file)))
      set_kind(function, builder_.keep(item(mappings_, mapping, "a location's mapping is missing")));
    return (interned_[id] = {mapping, builder_.profile.stacks.intern(function)}).second;
  }

  void read_location(Text message) {
    const std::uint64_t mapping = number_at(message, LocationField::kMapping);
    const std::size_t first = lines_.size();
    for_each_field(message, [&](const Field& field) {
      if (field.tag() != LocationField::kLine) return;
      lines_.push_back(builder_.frame(function_for(number_at(field.bytes(), LineField::kFunction), mapping),
                                      line_from(number_at(field.bytes(), LineField::kLine))));
      Builder::check(lines_.size() - first, kMostLines, "lines in a location");
    });
    if (lines_.size() == first) lines_.push_back(builder_.profile.stacks.intern_label(FrameKind::Marker, "<unnamed>"));
    Builder::check(lines_.size(), Builder::kMostItems, "frames");
    locations_[number_at(message, LocationField::kId)] = {first, lines_.size() - first};
  }

  void read_tag_stacks(const Field& field) {
    StackTable& stacks = builder_.profile.tags.stacks;
    IntegerMap<FrameId> frames;  // By location.
    std::optional<std::uint64_t> distance;
    field.for_each_number([&](std::uint64_t number) {
      if (!distance) return void(distance = number);
      require(*distance > 0 && *distance <= tag_stacks_.size(), "a holder's caller is missing");
      const auto [frame, is_new] = frames.try_emplace(number);
      if (is_new) {
        const FrameId id = lines_[item(locations_, number, "a holder's location is missing").first];
        const Function& function = builder_.profile.stacks.function(builder_.profile.stacks.frame(id).function);
        builder_.keep(function.name + function.file);
        frame.value() = copy_frame(builder_.profile.stacks, id, stacks);
      }
      tag_stacks_.push_back(stacks.push(tag_stacks_[tag_stacks_.size() - *distance], frame->second));
      Builder::check(tag_stacks_.size(), Builder::kMostNodes, "distinct stacks and callers");
      distance.reset();
    });
  }

  void read_calls(Text message) {
    const TagId name = builder_.tag(string_at(message, CallsField::kKey), string_at(message, CallsField::kName));
    const TagSetId thread = read_labels(message);
    for_each_field(message, [&](const Field& field) {
      if (field.tag() != CallsField::kEntries) return;
      for_each_entry(field, [&](std::uint64_t flags, std::uint64_t start, std::uint64_t length,
                                std::optional<std::uint64_t> count) {
        require(start <= kLatestTime, "a time is out of range");
        require(count > 0U && *count <= Profile::kMostSamples && (calls_ += *count) <= Profile::kMostSamples,
                "a count is out of range");
        Builder::check(++call_entries_, Builder::kMostItems, "calls");
        TimedCall call{name,
                       thread,
                       {},
                       time_from(length),
                       *count,
                       (flags & CallsField::kIsCut) != 0,
                       (flags & CallsField::kIsPart) != 0};
        if ((flags & CallsField::kHasStart) != 0) call.start = TimedCall::Time(protozero::decode_zigzag64(start));
        builder_.profile.calls.add(call);
      });
    });
  }

  // Of a sample, or of calls.
  TagSetId read_labels(Text message) {
    static_assert(SampleField::kLabel == CallsField::kLabel);
    SampleOwner owner;
    other_tags_.clear();
    for_each_field(message, [&](const Field& field) {
      if (field.tag() != SampleField::kLabel) return;
      const Text key = string_at(field.bytes(), LabelField::kKey);
      const Text text = string_at(field.bytes(), LabelField::kText);
      if (!is_ours() || is_thread_tag(key)) {
        owner.take(key, text, number_at(field.bytes(), LabelField::kNumber));
      } else if (!is_label_of_recording(key) && !text.empty()) {
        const std::uint64_t stack = number_at(field.bytes(), LabelField::kStack);
        require(stack < tag_stacks_.size(), "a holder's stack is missing");
        other_tags_.push_back(builder_.tag(key, text, tag_stacks_[stack]));
        Builder::check(other_tags_.size(), Builder::kMostTags, "tags on a sample");
      }
    });
    const Pid tid = owner.tid != 0 ? owner.tid : owner.ident;
    TagSetId tags =
        builder_.thread(owner.pid, tid, owner.name, version_ > 1 ? std::optional(owner.is_main) : std::nullopt);
    for (const TagId tag : other_tags_) tags = builder_.with_tag(tags, tag);
    return tags;
  }

  void read_sample(Text message) {
    frames_.clear();
    std::optional<Field> spans;
    for_each_field(message, [&](const Field& field) {
      if (field.tag() == SampleField::kLocations) field.for_each_number([&](std::uint64_t id) { append_location(id); });
      if (field.tag() == SampleField::kSpans) spans = field;
    });
    const TagSetId tags = read_labels(message);
    const Tally tally = read_tally(message);
    std::reverse(frames_.begin(), frames_.end());
    const StackId stack = builder_.add(tags, frames_, tally);
    if (slots_.empty()) return;
    const Tally in_spans = spans ? read_spans(*spans, {tags, stack}) : Tally();
    // A weight too large for an int64 was clamped when it was saved.
    const bool has_weight = std::abs(std::min(in_spans.weight, 0x1p63) - tally.weight) <= tally.weight * 1e-9;
    require(in_spans.samples == tally.samples && has_weight, "a sample's times do not add up to its count");
  }

  // An `=` in a label's key is escaped in the profile's comments, but not in a sample's labels.
  [[nodiscard]] bool is_label_of_recording(Text key) const {
    return builder_.profile.recording.labels.contains(printable(key, "="));
  }

  Tally read_tally(Text message) {
    read_values(message);
    if (numbers_[choice_.index] > INT64_MAX || (has_our_values_ && numbers_.back() > INT64_MAX)) {
      throw Refusal("a count is negative, as in a difference. Give the profiles themselves.");
    }
    if (!has_our_values_) return counted(numbers_[choice_.index] / choice_.divisor);
    const Recording& recording = builder_.profile.recording;
    const auto last = static_cast<Weight>(numbers_.back());
    return {recording.amounts ? 0 : numbers_.front(), recording.is_timed() ? last : last * recording.count_weight()};
  }

  void append_location(std::uint64_t id) {
    const Range range = item(locations_, id, "a sample's location is missing");
    for (std::size_t index = 0; index < range.count; ++index) frames_.push_back(lines_[range.first + index]);
    Builder::check(frames_.size(), Builder::kMostDepth, "frames in a stack");
    Builder::check(frames_read_ += range.count, ByteSource::kMostBytes, "frames in all the stacks");
  }

  // Returns the sum of the spans' tallies.
  Tally read_spans(const Field& field, SampleKey key) {
    std::uint64_t first = 0;
    Tally total;
    for_each_entry(field, [&](std::uint64_t step, std::uint64_t length, std::uint64_t samples,
                              std::optional<std::uint64_t> weight) {
      require(step <= slots_.size() - first && length <= slots_.size() - first - step, "a slot of time is missing");
      first += step;
      const Timeline::Span span{key,
                                static_cast<std::uint32_t>(first),
                                static_cast<std::uint32_t>(length),
                                {samples, weight ? static_cast<Weight>(*weight) : weight_of_counts(samples)}};
      const std::uint64_t ticks = extents_.of(span).ticks;
      require(ticks > 0 && !span.tally.empty() && samples <= Profile::kMostSamples - total.samples &&
                  (length == 1 || samples % ticks == 0),
              "a sample's times do not fit the timeline");
      total += span.tally;
      spans_.push_back(span);
      Builder::check(spans_.size(), Builder::kMostNodes, "spans of time");
    });
    return total;
  }

  Text bytes_;
  Builder builder_;
  std::vector<Text> strings_;
  std::uint64_t version_ = 0;  // Zero for the file of another profiler.
  bool has_our_values_ = false;
  PprofValues values_;
  PprofValues::Choice choice_;
  std::vector<std::uint64_t> numbers_;  // The values of one sample.
  IntegerMap<Text> mappings_;
  IntegerMap<RawFunction> functions_;
  // Each function, with the mapping in which it was last seen.
  IntegerMap<std::pair<std::uint64_t, FunctionId>> interned_;
  IntegerMap<Range> locations_;  // Ranges in `lines_`, innermost first.
  std::vector<FrameId> lines_;
  std::vector<FrameId> frames_;
  std::vector<TagId> other_tags_;                 // Scratch space for one sample.
  std::vector<StackId> tag_stacks_{kEmptyStack};  // By their number in the file.
  std::uint64_t calls_ = 0;
  std::size_t call_entries_ = 0;
  std::vector<Timeline::Slot> slots_;
  std::vector<Timeline::Span> spans_;
  Timeline::Extents extents_{slots_};
  std::uint64_t ticks_ = 0;
  std::size_t frames_read_ = 0;
  std::size_t source_lines_ = 0;
};

}  // namespace

Profile read_pprof(Text bytes, Warnings& warnings) { return Reader(bytes).read(warnings); }

}  // namespace pystack::input
