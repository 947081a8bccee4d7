#include "formats/pprof/writer.h"

#include <fmt/format.h>
#include <tsl/robin_map.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <map>
#include <protozero/pbf_writer.hpp>
#include <sstream>

#include "base/text.h"
#include "formats/gzip.h"
#include "formats/pprof/schema.h"
#include "formats/recording_fields.h"
#include "profile/ordering.h"
#include "profile/threads.h"

namespace pystack {
namespace {

using namespace pprof;
using protozero::pbf_writer;
using Numbers = std::vector<std::uint64_t>;

constexpr std::size_t kChunk = 1 << 18;

// Beyond this many stacks, compressing well takes seconds.
constexpr std::size_t kManyStacks = 250'000;

std::string mapping_name(const Function& function) {
  switch (function.kind) {
    case FrameKind::Python: return std::string(kPythonMapping);
    case FrameKind::Marker: return std::string(kMarkerMapping);
    case FrameKind::Group: return std::string(kGroupMapping);
    case FrameKind::Jit: return std::string(kJitPrefix) + function.module;
    case FrameKind::Native: break;
  }
  return function.module;
}

void add_packed(pbf_writer& message, std::uint32_t field, const Numbers& numbers) {
  message.add_packed_uint64(field, numbers.begin(), numbers.end());
}

class Writer {
 public:
  Writer(const Profile& profile, std::ostream& out)
      : profile_(profile), samples_(ordered_tallies(profile)), gzip_(out, samples_.size() > kManyStacks ? 1 : 6) {}

  // Returns the size before compression.
  std::size_t write(bool with_sources) {
    string("");
    write_recording();
    write_samples();
    write_frames();
    write_tag_stacks();
    write_calls();
    write_slots();
    if (with_sources) write_sources();
    for (const std::string& text : strings_) {
      top_.add_string(ProfileField::kString, text);
      drain();
    }
    gzip_.write(buffer_, true);
    return drained_ + buffer_.size();
  }

 private:
  // Protobuf allows only valid UTF-8, and pprof prints names to the terminal as they are.
  std::uint64_t string(std::string_view text) {
    const auto [entry, is_new] = string_ids_.try_emplace(printable(text), strings_.size());
    if (is_new) strings_.push_back(entry->first);
    return entry->second;
  }

  void drain() {
    if (buffer_.size() < kChunk) return;
    gzip_.write(buffer_, false);
    drained_ += buffer_.size();
    buffer_.clear();
  }

  void write_type(std::uint32_t field, std::string_view type, std::string_view unit) {
    pbf_writer message(top_, field);
    message.add_uint64(ValueTypeField::kType, string(type));
    message.add_uint64(ValueTypeField::kUnit, string(unit));
  }

  void write_recording() {
    const Recording& recording = profile_.recording;
    Numbers comments;
    if (has_samples_) write_type(ProfileField::kSampleType, kSamplesType, "count");
    if (recording.is_of_memory()) {
      write_type(ProfileField::kSampleType, "inuse_space", "bytes");
    } else if (recording.amounts && !recording.is_timed()) {
      write_type(ProfileField::kSampleType, kAmountType, "count");
    }
    if (recording.is_timed()) {
      write_type(ProfileField::kSampleType, mode_name(recording.mode), "nanoseconds");
      write_type(ProfileField::kPeriodType, mode_name(recording.mode), "nanoseconds");
      top_.add_int64(ProfileField::kPeriod, recording.interval().count());
    }
    if (recording.rate > 0) {
      top_.add_int64(ProfileField::kTime, recording.start.time_since_epoch().count());
      top_.add_int64(ProfileField::kDuration, std::llround(recording.seconds * 1e9));
    }
    for (const auto& [key, value] : recording_fields(recording))
      comments.push_back(string(fmt::format("#{}={}", key, value)));
    add_packed(top_, ProfileField::kComment, comments);
  }

  // The encoded labels of the samples that have these tags.
  std::vector<std::string> labels_of(TagSetId tags) {
    std::vector<std::string> labels;
    const auto add = [&](std::string_view key, const std::string& value, StackId stack) {
      if (value.empty()) return;
      pbf_writer label(labels.emplace_back());
      label.add_uint64(LabelField::kKey, string(key));
      const bool is_number = key == kPidTag || key == kTidTag;
      label.add_uint64(is_number ? LabelField::kNumber : LabelField::kText,
                       is_number ? std::strtoull(value.c_str(), nullptr, 10) : string(value));
      if (stack != kEmptyStack) label.add_uint64(LabelField::kStack, stack);
    };
    const auto& of_user = profile_.recording.labels;
    for (const Tag* tag : profile_.tags.tags_of(tags)) {
      if (is_thread_tag(tag->key) || !of_user.contains(tag->key)) add(tag->key, tag->value, tag->stack);
    }
    for (const auto& [key, value] : of_user) {
      if (!is_thread_tag(key)) add(key, value, kEmptyStack);
    }
    return labels;
  }

  void values_of(const Tally& tally, Numbers& values) const {
    const Recording& recording = profile_.recording;
    values.clear();
    if (has_samples_) values.push_back(tally.samples);
    if (recording.is_timed() || recording.amounts) {
      values.push_back(recording.is_timed() ? rounded(tally.weight) : recording.count_of(tally));
    }
  }

  void write_samples() {
    using Span = Timeline::Span;
    const auto by_sample = [](const Span& a, const Span& b) { return a.key.packed() < b.key.packed(); };
    std::vector<Span> spans = profile_.timeline.spans();
    std::sort(spans.begin(), spans.end(), [](const Span& a, const Span& b) { return a.first < b.first; });
    std::stable_sort(spans.begin(), spans.end(), by_sample);

    std::vector<std::string> labels;
    TagSetId labelled = UINT32_MAX;
    Numbers numbers;
    for (const auto& [key, tally] : samples_) {
      if (std::exchange(labelled, key.tags) != key.tags) labels = labels_of(key.tags);
      drain();
      pbf_writer sample(top_, ProfileField::kSample);
      numbers.clear();
      for (StackId next = key.stack; next != kEmptyStack; next = profile_.stacks.caller(next)) {
        numbers.push_back(profile_.stacks.innermost(next) + 1);
      }
      add_packed(sample, SampleField::kLocations, numbers);
      values_of(tally, numbers);
      add_packed(sample, SampleField::kValues, numbers);
      for (const std::string& label : labels) sample.add_message(SampleField::kLabel, label);

      numbers.clear();
      std::uint32_t last = 0;
      const auto [begin, end] = std::equal_range(spans.begin(), spans.end(), Span{key, 0, 0, {}}, by_sample);
      for (auto span = begin; span != end; ++span) {
        numbers.insert(numbers.end(), {span->first - std::exchange(last, span->first), span->length,
                                       span->tally.samples, rounded(span->tally.weight)});
      }
      add_packed(sample, SampleField::kSpans, numbers);
    }
  }

  std::uint64_t mapping(std::string_view name) {
    const auto [entry, is_new] = mapping_ids_.try_emplace(string(name), mapping_ids_.size() + 1);
    if (!is_new) return entry->second;
    pbf_writer message(top_, ProfileField::kMapping);
    message.add_uint64(MappingField::kId, entry->second);
    message.add_uint64(MappingField::kFile, entry->first);
    // These flags keep pprof from looking for the binary to symbolize it.
    for (const auto field : {MappingField::kHasFunctions, MappingField::kHasFiles, MappingField::kHasLines}) {
      message.add_bool(field, true);
    }
    return entry->second;
  }

  void write_frames() {
    mapping(kPythonMapping);  // pprof treats the first mapping as the main program.
    write_frames_of(profile_.stacks, 1, 1);
    write_frames_of(profile_.tags.stacks, profile_.stacks.function_count() + 1, profile_.stacks.frame_count() + 1);
  }

  void write_frames_of(const StackTable& stacks, std::size_t first_function, std::size_t first_location) {
    Numbers mappings;
    for (FunctionId id = 0; id < stacks.function_count(); ++id) {
      drain();
      const Function& function = stacks.function(id);
      mappings.push_back(mapping(mapping_name(function)));
      pbf_writer message(top_, ProfileField::kFunction);
      message.add_uint64(FunctionField::kId, first_function + id);
      message.add_uint64(FunctionField::kName, string(function.name));
      if (!function.file.empty()) message.add_uint64(FunctionField::kFile, string(function.file));
      if (function.first_line > 0) message.add_int64(FunctionField::kFirstLine, function.first_line);
    }
    for (FrameId id = 0; id < stacks.frame_count(); ++id) {
      drain();
      const Frame& frame = stacks.frame(id);
      pbf_writer location(top_, ProfileField::kLocation);
      location.add_uint64(LocationField::kId, first_location + id);
      location.add_uint64(LocationField::kMapping, mappings[frame.function]);
      pbf_writer line(location, LocationField::kLine);
      line.add_uint64(LineField::kFunction, first_function + frame.function);
      if (frame.line > 0) line.add_int64(LineField::kLine, frame.line);
    }
  }

  // The stacks are numbered from 1. Each is two numbers: how far before it its caller's stack is, and its location.
  void write_tag_stacks() {
    const StackTable& stacks = profile_.tags.stacks;
    Numbers numbers;
    for (StackId id = 1; id < stacks.stack_count(); ++id) {
      numbers.insert(numbers.end(), {id - stacks.caller(id), profile_.stacks.frame_count() + 1 + stacks.innermost(id)});
    }
    add_packed(top_, ProfileField::kTagStacks, numbers);
  }

  // One message for each name and thread. Each call is four numbers: flags, start, length and count.
  void write_calls() {
    std::map<std::pair<TagId, TagSetId>, Numbers> groups;
    for (const TimedCall& call : profile_.calls.all()) {
      Numbers& numbers = groups[{call.name, call.thread}];
      numbers.insert(numbers.end(), {(call.start ? CallsField::kHasStart : 0) | (call.is_cut ? CallsField::kIsCut : 0) |
                                         (call.is_part ? CallsField::kIsPart : 0),
                                     protozero::encode_zigzag64(call.start.value_or(TimedCall::Time()).count()),
                                     static_cast<std::uint64_t>(call.length.count()), call.count});
    }
    for (const auto& [owner, numbers] : groups) {
      drain();
      pbf_writer message(top_, ProfileField::kCalls);
      message.add_uint64(CallsField::kKey, string(profile_.tags.tag(owner.first).key));
      message.add_uint64(CallsField::kName, string(profile_.tags.tag(owner.first).value));
      for (const std::string& label : labels_of(owner.second)) message.add_message(CallsField::kLabel, label);
      add_packed(message, CallsField::kEntries, numbers);
    }
  }

  void write_slots() {
    if (profile_.timeline.empty()) return;
    Numbers numbers;
    Timeline::Time last{};
    for (const Timeline::Slot& slot : profile_.timeline.slots()) {
      numbers.insert(numbers.end(), {protozero::encode_zigzag64((slot.start - std::exchange(last, slot.end)).count()),
                                     static_cast<std::uint64_t>((slot.end - slot.start).count()), slot.ticks,
                                     static_cast<std::uint64_t>(slot.covered.count())});
    }
    add_packed(top_, ProfileField::kSlots, numbers);
  }

  void write_sources() {
    for (const auto& [file, excerpt] : profile_.sources) {
      drain();
      pbf_writer source(top_, ProfileField::kSource);
      source.add_uint64(SourceField::kFile, string(file));
      for (const auto& [line, text] : excerpt) {
        source.add_int64(SourceField::kLine, line);
        source.add_bytes(SourceField::kText, text);
      }
    }
  }

  const Profile& profile_;
  std::vector<KeyedTally> samples_;
  bool has_samples_ = !profile_.recording.amounts || profile_.total().samples > 0;
  GzipWriter gzip_;
  std::string buffer_;
  std::size_t drained_ = 0;
  pbf_writer top_{buffer_};
  std::vector<std::string> strings_;
  tsl::robin_map<std::string, std::uint64_t> string_ids_;
  IntegerMap<std::uint64_t> mapping_ids_;  // Keyed by the string id of the name.
};

}  // namespace

void write_pprof(const Profile& profile, std::ostream& out) { Writer(profile, out).write(false); }

std::size_t write_and_measure_pprof(const Profile& profile, std::ostream& out) {
  return Writer(profile, out).write(false);
}

std::string pprof_with_sources(const Profile& profile) {
  std::ostringstream out;
  Writer(profile, out).write(true);
  return std::move(out).str();
}

}  // namespace pystack
