// The messages and field numbers are those of opentelemetry/proto/profiles/v1development/profiles.proto.
// docs/reference/formats.md names the version.
#include "formats/otlp/writer.h"

#include <tsl/robin_map.h>

#include <cstdlib>
#include <protozero/pbf_writer.hpp>

#include "base/text.h"
#include "formats/otlp/trace_link.h"
#include "formats/recording_fields.h"
#include "profile/ordering.h"
#include "profile/threads.h"

namespace pystack {
namespace {

using protozero::pbf_writer;
using Indexes = std::vector<std::uint32_t>;

// An encoded message. As in proto3, a field with the default value is left out.
class Message {
 public:
  Message& number(std::uint32_t field, std::uint64_t value) {
    if (value != 0) pbf_writer(bytes_).add_uint64(field, value);
    return *this;
  }
  Message& fixed(std::uint32_t field, std::uint64_t value) {
    if (value != 0) pbf_writer(bytes_).add_fixed64(field, value);
    return *this;
  }
  template <class Numbers>
  Message& packed(std::uint32_t field, const Numbers& numbers) {
    pbf_writer(bytes_).add_packed_uint64(field, numbers.begin(), numbers.end());
    return *this;
  }
  Message& bytes(std::uint32_t field, const std::string& value) {
    pbf_writer(bytes_).add_bytes(field, value);
    return *this;
  }
  Message& nested(std::uint32_t field, const Message& value) { return bytes(field, value.bytes_); }

  [[nodiscard]] const std::string& encoded() const { return bytes_; }

 private:
  std::string bytes_;
};

// The fields of `ProfilesDictionary`.
enum class Table : std::uint8_t { Mapping = 1, Location, Function, Link, String, Attribute, Stack };

// The tables to which all else refers by index. Each begins with an empty entry, and has no entry twice.
class Dictionary {
 public:
  Dictionary() {
    for (auto table = Table::Mapping; table <= Table::Stack; table = Table{static_cast<std::uint8_t>(field(table) + 1)})
      index_of(table, "");
  }

  std::uint32_t add(Table table, const Message& entry) { return index_of(table, entry.encoded()); }
  std::uint32_t string(std::string_view text) { return index_of(Table::String, printable(text)); }

  // A `KeyValueAndUnit`, whose `value` is an `AnyValue`.
  std::uint32_t attribute(std::string_view key, const Message& value) {
    return add(Table::Attribute, Message().number(1, string(key)).nested(2, value));
  }

  [[nodiscard]] const Message& message() const { return message_; }

 private:
  static std::uint32_t field(Table table) { return static_cast<std::uint32_t>(table); }

  std::uint32_t index_of(Table table, const std::string& entry) {
    auto& indexes = indexes_.at(field(table) - 1);
    const auto [known, is_new] = indexes.try_emplace(entry, static_cast<std::uint32_t>(indexes.size()));
    if (is_new) message_.bytes(field(table), entry);
    return known->second;
  }

  std::array<tsl::robin_map<std::string, std::uint32_t>, 7> indexes_;
  Message message_;
};

Message text_value(std::string_view text) { return Message().bytes(1, printable(text)); }

class Writer {
 public:
  explicit Writer(const Profile& profile)
      : profile_(profile), recording_(profile.recording), locations_(profile.stacks.frame_count()) {}

  Message request() {
    const Message scope_profiles = Message().nested(1, Message().bytes(1, "pystack-sample")).nested(2, profile());
    const Message resource_profiles = Message().nested(1, resource()).nested(2, scope_profiles);
    return Message().nested(1, resource_profiles).nested(2, dictionary_.message());
  }

 private:
  [[nodiscard]] Message resource() const {
    std::map<std::string, std::string> labels = recording_.labels;
    labels.try_emplace("service.name", "unknown_service");  // OpenTelemetry requires it, with this default.
    Message message;
    for (const auto& [key, value] : labels)
      message.nested(1, Message().bytes(1, printable(key)).nested(2, text_value(value)));
    return message;
  }

  std::uint32_t location(FrameId id) {
    if (locations_[id] != 0) return locations_[id];
    const Frame& frame = profile_.stacks.frame(id);
    const Function& function = profile_.stacks.function(frame.function);
    const auto line_number = [](int line) { return static_cast<std::uint64_t>(std::max(line, 0)); };
    Message named = Message().number(1, dictionary_.string(function.name));
    named.number(3, dictionary_.string(function.file)).number(4, line_number(function.first_line));
    Message message;
    message.number(1, dictionary_.add(Table::Mapping, Message().number(4, dictionary_.string(function.module))));
    message.nested(3, Message().number(1, dictionary_.add(Table::Function, named)).number(2, line_number(frame.line)));
    if (function.kind != FrameKind::Marker && function.kind != FrameKind::Group) {
      const Message type = text_value(function.kind == FrameKind::Python ? "cpython" : "native");
      message.packed(4, Indexes{dictionary_.attribute("profile.frame.type", type)});
    }
    return locations_[id] = dictionary_.add(Table::Location, message);
  }

  std::uint32_t stack(StackId id) {
    Indexes locations;
    for (; id != kEmptyStack; id = profile_.stacks.caller(id))
      locations.push_back(location(profile_.stacks.innermost(id)));
    return dictionary_.add(Table::Stack, Message().packed(1, locations));
  }

  // The tags of a thread get the names of OpenTelemetry's semantic conventions.
  std::uint32_t attribute(const Tag& tag) {
    if (tag.key != kPidTag && tag.key != kTidTag)
      return dictionary_.attribute(tag.key == kThreadNameTag ? "thread.name" : tag.key, text_value(tag.value));
    return dictionary_.attribute(tag.key == kPidTag ? "process.pid" : "thread.id",
                                 Message().number(3, std::strtoull(tag.value.c_str(), nullptr, 10)));
  }

  // The fields of a `Sample` that its tags give.
  Message tagged_sample(TagSetId id) {
    const std::optional<TraceLink> link = trace_link(profile_.tags, id);
    Indexes attributes;
    for (const Tag* tag : profile_.tags.tags_of(id)) {
      if (!tag->value.empty() && !(link && is_link_tag(tag->key))) attributes.push_back(attribute(*tag));
    }
    Message message = Message().packed(2, attributes);
    if (link) message.number(3, dictionary_.add(Table::Link, Message().bytes(1, link->trace).bytes(2, link->span)));
    return message;
  }

  Message value_type() {
    const auto [type, unit] = recording_.is_timed() ? std::pair(mode_name(recording_.mode), "nanoseconds")
                              : recording_.is_of_memory()
                                  ? std::pair("inuse_space", "bytes")
                                  : std::pair(recording_.amounts ? "weight" : "samples", "count");
    return Message().number(1, dictionary_.string(type)).number(2, dictionary_.string(unit));
  }

  Message profile() {
    Message message = Message().nested(1, value_type());
    std::optional<TagSetId> tags;
    Message tagged;
    for (const auto& [key, tally] : ordered_tallies(profile_)) {
      if (std::exchange(tags, key.tags) != key.tags) tagged = tagged_sample(key.tags);
      const std::uint64_t value = recording_.is_timed() ? rounded(tally.weight) : recording_.count_of(tally);
      message.nested(2, Message(tagged).number(1, stack(key.stack)).packed(4, std::array{value}));
    }
    message.fixed(3, static_cast<std::uint64_t>(recording_.start.time_since_epoch().count()));
    message.number(4, rounded(recording_.seconds * 1e9));
    if (recording_.is_timed())
      message.nested(5, value_type()).number(6, static_cast<std::uint64_t>(recording_.interval().count()));
    Indexes attributes;
    for (const auto& [key, value] : recording_fields(recording_)) {
      if (key != "pystack-sample" && !key.starts_with("label.") && !key.starts_with("resident."))
        attributes.push_back(dictionary_.attribute("pystack_sample." + key, text_value(value)));
    }
    return message.packed(11, attributes);
  }

  const Profile& profile_;
  const Recording& recording_;
  Dictionary dictionary_;
  Indexes locations_;  // Indexed by FrameId. Zero until the frame is first needed.
};

}  // namespace

void write_otlp(const Profile& profile, std::ostream& out) { out << Writer(profile).request().encoded(); }

}  // namespace pystack
