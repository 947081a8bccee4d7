#include "formats/speedscope/document.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cmath>

#include "base/rapidjson.h"
#include "formats/reading/builder.h"
#include "formats/reading/file_kind.h"
#include "formats/reading/number.h"
#include "formats/reading/refusal.h"
#include "formats/reading/words.h"

namespace pystack::input {
namespace {

using Text = std::string_view;

// RapidJSON recurses for each nesting level, so this also limits its stack use.
constexpr std::size_t kMostNesting = 256;

// The role of a JSON value, determined by its position in the file.
enum class Place : std::uint8_t {
  Ignored,
  Document,
  File,
  Exporter,
  Recording,
  RecordingField,
  Shared,
  Frames,
  Frame,
  FrameName,
  FrameFile,
  FrameLine,
  Profiles,
  Profile,
  Type,
  Name,
  Unit,
  End,
  Samples,
  Stack,
  StackFrame,
  Weights,
  Weight,
  Counts,
  Count,
  Events,
  Event,
  EventType,
  EventTime,
  EventFrame,
};

enum class Type : std::uint8_t { Object, Array, String, Number, Boolean };

struct Rule {
  Place parent;
  Text key;  // Empty matches any key.
  Type type;
  Place place;
  bool may_be_null = false;
};

constexpr std::array kSchema{
    Rule{Place::Document, "", Type::Object, Place::File},
    Rule{Place::File, "exporter", Type::String, Place::Exporter, true},
    Rule{Place::File, "pystack-sample", Type::Object, Place::Recording},
    Rule{Place::Recording, "", Type::String, Place::RecordingField},
    Rule{Place::File, "shared", Type::Object, Place::Shared},
    Rule{Place::Shared, "frames", Type::Array, Place::Frames},
    Rule{Place::Frames, "", Type::Object, Place::Frame},
    Rule{Place::Frame, "name", Type::String, Place::FrameName},
    Rule{Place::Frame, "file", Type::String, Place::FrameFile, true},
    Rule{Place::Frame, "line", Type::Number, Place::FrameLine, true},
    Rule{Place::File, "profiles", Type::Array, Place::Profiles},
    Rule{Place::Profiles, "", Type::Object, Place::Profile},
    Rule{Place::Profile, "type", Type::String, Place::Type},
    Rule{Place::Profile, "name", Type::String, Place::Name, true},
    Rule{Place::Profile, "unit", Type::String, Place::Unit},
    Rule{Place::Profile, "endValue", Type::Number, Place::End, true},
    Rule{Place::Profile, "samples", Type::Array, Place::Samples},
    Rule{Place::Samples, "", Type::Array, Place::Stack},
    Rule{Place::Stack, "", Type::Number, Place::StackFrame},
    Rule{Place::Profile, "weights", Type::Array, Place::Weights},
    Rule{Place::Weights, "", Type::Number, Place::Weight},
    Rule{Place::Profile, "pystack-sample-counts", Type::Array, Place::Counts},
    Rule{Place::Counts, "", Type::Number, Place::Count},
    Rule{Place::Profile, "events", Type::Array, Place::Events},
    Rule{Place::Events, "", Type::Object, Place::Event},
    Rule{Place::Event, "type", Type::String, Place::EventType},
    Rule{Place::Event, "at", Type::Number, Place::EventTime},
    Rule{Place::Event, "frame", Type::Number, Place::EventFrame},
};

// Top-level keys of other JSON formats that users may mistake for a profile.
constexpr std::array<std::pair<Text, Text>, 6> kOtherKinds{{
    {"traceEvents", "a trace in Chrome's format"},
    {"meta", "a profile of the Firefox Profiler"},
    {"nodes", "a profile of Chrome's developer tools"},
    {"root_frame", "pyinstrument's JSON, and not what its `-r speedscope` writes"},
    {"processes", "a dump"},
    {"verdict", "a comparison that `diff` wrote"},
}};

// Receives the events of RapidJSON's SAX reader. A tree of the whole file would take ten times its size.
class Handler : public rapidjson::BaseReaderHandler<rapidjson::UTF8<>, Handler> {
 public:
  // NOLINTBEGIN(bugprone-derived-method-shadowing-base-method): RapidJSON finds a handler's methods by their names.
  bool Null() { return scalar(std::nullopt); }
  bool Bool(bool /*value*/) { return scalar(Type::Boolean); }
  bool RawNumber(const char* text, rapidjson::SizeType size, bool /*copy*/) { return number({text, size}); }
  bool String(const char* text, rapidjson::SizeType size, bool /*copy*/) { return string({text, size}); }
  bool Key(const char* text, rapidjson::SizeType size, bool /*copy*/) { return key({text, size}); }
  bool StartObject() { return open(Type::Object); }
  bool StartArray() { return open(Type::Array); }
  bool EndObject(rapidjson::SizeType /*members*/) { return close(); }
  bool EndArray(rapidjson::SizeType /*items*/) { return close(); }
  // NOLINTEND(bugprone-derived-method-shadowing-base-method)

  SpeedscopeFile finish() {
    if (!has_profiles_) refuse_other_json();
    return std::move(file_);
  }

 private:
  struct Level {
    Place place = Place::Document;
    bool is_array = false;
    std::string key{};
    std::size_t items = 0;
  };

  bool key(Text key) {
    path_.back().key = key;
    for (const auto& [known, kind] : kOtherKinds) {
      if (path_.back().place == Place::File && key == known) other_kind_ = kind;
    }
    return true;
  }

  bool string(Text text) {
    const Place place = enter(Type::String);
    if (place != Place::Ignored) Builder::check(text_ += text.size(), Builder::kMostText, "bytes of names");
    switch (place) {
      case Place::Exporter: file_.exporter = text; break;
      case Place::RecordingField: append(file_.recording, "strings") = {path_.back().key, std::string(text)}; break;
      case Place::FrameName: file_.frames.back().name = text; break;
      case Place::FrameFile: file_.frames.back().file = text; break;
      case Place::Type: profile().type = text; break;
      case Place::Name: profile().name = text; break;
      case Place::Unit: profile().unit = text; break;
      case Place::EventType:
        if (text != "O" && text != "C") refuse(fmt::format("is {}, and neither `O` nor `C`", quoted_end(text)));
        profile().events.back().opens = text == "O";
        break;
      default: break;
    }
    return true;
  }

  SpeedscopeFile::Profile& profile() { return file_.profiles.back(); }

  template <class Item>
  static Item& append(std::vector<Item>& items, const char* what) {
    Builder::check(items.size() + 1, Builder::kMostItems, what);
    return items.emplace_back();
  }

  [[noreturn]] void refuse_other_json() const {
    throw Refusal(fmt::format("it is {}. {}", other_kind_, kGiveReadableFile));
  }

  // Throws a Refusal that names the path of the value being read.
  [[noreturn]] void refuse(const std::string& fault) const {
    std::string place;
    for (const Level& level : std::span(path_).subspan(1)) {
      place += level.is_array ? fmt::format("[{}]", level.items - 1) : (place.empty() ? "" : ".") + level.key;
    }
    throw Refusal(fmt::format("{} {}. Mend it, or export it again.", quoted_end(place), fault));
  }

  // Returns the Place of the next value. `type` is nullopt for a JSON null.
  Place enter(std::optional<Type> type) {
    Level& level = path_.back();
    ++level.items;
    for (const Rule& rule : kSchema) {
      if (rule.parent != level.place || (!rule.key.empty() && rule.key != level.key)) continue;
      if (type == rule.type) return rule.place;
      if (!type && rule.may_be_null) break;
      if (level.place == Place::Document) refuse_other_json();
      constexpr std::array kNames{"an object", "an array", "a string", "a number", "a boolean"};
      refuse(fmt::format("is {}, where speedscope's format has {}",
                         type ? kNames[static_cast<std::size_t>(*type)] : "null",
                         kNames[static_cast<std::size_t>(rule.type)]));
    }
    return Place::Ignored;
  }

  bool scalar(std::optional<Type> type) {
    enter(type);
    return true;
  }

  [[nodiscard]] std::uint32_t frame_index(double value) const {
    if (value < 0 || value >= Builder::kMostItems || value != std::floor(value)) refuse("is no index of a frame");
    return static_cast<std::uint32_t>(value);
  }

  [[nodiscard]] double value_of(Text digits) const {
    // A fast path for integers, since nearly all numbers are frame indexes.
    if (const auto whole = number_in<std::uint32_t>(digits)) return *whole;
    const bool is_negative = digits.starts_with('-');
    const std::optional<double> magnitude = decimal_in(digits.substr(is_negative ? 1 : 0));
    if (!magnitude) refuse("is too large a number");
    return is_negative ? -*magnitude : *magnitude;
  }

  bool number(Text digits) {
    const Place place = enter(Type::Number);
    const double value = value_of(digits);
    switch (place) {
      case Place::StackFrame:
        Builder::check(path_.back().items, Builder::kMostDepth, "frames in a stack");
        profile().samples.back() = file_.stacks.push(profile().samples.back(), frame_index(value));
        Builder::check(file_.stacks.stack_count(), Builder::kMostNodes, "distinct stacks and callers");
        break;
      case Place::Weight:
        if (value < 0) refuse("is negative");
        Builder::check(++weights_, Builder::kMostNodes, "samples or events");
        profile().weights.push_back(value);
        break;
      case Place::Count:
        Builder::check(++counts_, Builder::kMostNodes, "samples or events");
        profile().counts.push_back(value);
        break;
      case Place::FrameLine:
        file_.frames.back().line = value >= 1 && value <= INT_MAX ? static_cast<int>(value) : kNoLine;
        break;
      case Place::End: profile().end = value; break;
      case Place::EventTime: profile().events.back().at = value; break;
      case Place::EventFrame: profile().events.back().frame = frame_index(value); break;
      default: break;
    }
    return true;
  }

  bool open(Type type) {
    const Place place = enter(type);
    if (place == Place::Stack || place == Place::Event) {
      Builder::check(++entries_, Builder::kMostNodes, "samples or events");
    }
    switch (place) {
      case Place::Frame: append(file_.frames, "frames"); break;
      case Place::Profiles: has_profiles_ = true; break;
      case Place::Profile:
        Builder::check(file_.profiles.size() + 1, kMostProfiles, "profiles");
        file_.profiles.emplace_back();
        break;
      case Place::Stack: profile().samples.push_back(kEmptyStack); break;
      case Place::Event: profile().events.emplace_back(); break;
      default: break;
    }
    Builder::check(path_.size(), kMostNesting, "levels in its JSON");
    path_.push_back({place, type == Type::Array});
    return true;
  }

  bool close() {
    const Place place = path_.back().place;
    path_.pop_back();
    if (place == Place::Frame && !file_.frames.back().name) refuse("has no `name`");
    if (place == Place::Event) {
      const SpeedscopeFile::Event& event = profile().events.back();
      if (!event.at || !event.frame || !event.opens) refuse("lacks its `type`, `at` or `frame`");
    }
    return true;
  }

  static constexpr std::size_t kMostProfiles = std::size_t{1} << 20;

  SpeedscopeFile file_;
  std::vector<Level> path_{1};
  Text other_kind_ = "JSON, but without the `profiles` of speedscope's format";
  bool has_profiles_ = false;
  std::size_t text_ = 0;
  std::size_t entries_ = 0;
  std::size_t weights_ = 0;
  std::size_t counts_ = 0;
};

[[noreturn]] void refuse_syntax(Text json, const rapidjson::ParseResult& error) {
  const Text before = json.substr(0, error.Offset());
  const std::size_t line_start = before.rfind('\n') + 1;  // 0 in the first line, since npos is -1.
  throw Refusal(fmt::format(
      "its JSON is not valid: parse error at line {}, column {}: {} Mend it, or export it again.",
      std::count(before.begin(), before.end(), '\n') + 1, before.size() - line_start + 1,
      before.size() == json.size() ? "Unexpected end of the file." : rapidjson::GetParseError_En(error.Code())));
}

}  // namespace

SpeedscopeFile parse_speedscope(Text json) {
  constexpr Text kByteOrderMark = "\xEF\xBB\xBF";
  if (json.starts_with(kByteOrderMark)) json.remove_prefix(kByteOrderMark.size());
  // We convert numbers ourselves. In RapidJSON 1.1.0 the default conversion is inexact, and the exact one is not safe
  // with extreme exponents.
  constexpr unsigned kFlags = rapidjson::kParseValidateEncodingFlag | rapidjson::kParseNumbersAsStringsFlag;
  rapidjson::MemoryStream stream(json.data(), json.size());
  Handler handler;
  const rapidjson::ParseResult result = rapidjson::Reader().Parse<kFlags>(stream, handler);
  if (result.IsError()) refuse_syntax(json, result);
  return handler.finish();
}

}  // namespace pystack::input
