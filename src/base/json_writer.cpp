#include "base/json_writer.h"

#include <fmt/compile.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

#include "base/rapidjson.h"
#include "base/text.h"

namespace pystack {
namespace {

constexpr std::size_t kBlockSize = 1 << 16;
constexpr char32_t kDelete = 0x7F;

using Buffer = rapidjson::StringBuffer;

void append(std::string_view text, Buffer& out) {
  if (!text.empty()) std::memcpy(out.Push(text.size()), text.data(), text.size());
}

// Indexed by byte: whether it can stand in a string as it is.
constexpr auto kIsPlain = [] {
  std::array<bool, 256> table{};
  for (std::size_t byte = ' '; byte <= '~'; ++byte) table[byte] = byte != '"' && byte != '\\';
  return table;
}();

// RapidJSON takes only valid UTF-8 and does not escape DEL. So it gets the runs between surrogates, DELs and plain
// text.
void append_escaped(std::string_view text, Buffer& out) {
  Buffer quoted;
  rapidjson::Writer<Buffer, rapidjson::UTF8<>, rapidjson::ASCII<>> writer;
  std::string run;
  const auto end_run = [&] {
    if (run.empty()) return;
    quoted.Clear();
    writer.Reset(quoted);
    writer.String(run.data(), static_cast<rapidjson::SizeType>(run.size()));
    append({quoted.GetString() + 1, quoted.GetSize() - 2}, out);
    run.clear();
  };
  const auto is_plain = [](char byte) { return kIsPlain[static_cast<std::uint8_t>(byte)]; };
  while (!text.empty()) {
    if (is_plain(text[0])) {
      const std::string_view plain(text.begin(), std::find_if_not(text.begin(), text.end(), is_plain));
      end_run();
      append(plain, out);
      text.remove_prefix(plain.size());
      continue;
    }
    const char32_t code_point = take_code_point(text);
    if (is_surrogate(code_point) || code_point == kDelete) {
      end_run();
      append(fmt::format("\\u{:04X}", static_cast<std::uint32_t>(code_point)), out);
    } else {
      append_code_point(run, code_point);
      if (run.size() >= kBlockSize) end_run();  // RapidJSON works out the room for a string in 32 bits.
    }
  }
  end_run();
}

}  // namespace

// Derives from RapidJSON's writer for `Prefix`, which puts the comma or colon before a value. After that, text that is
// already JSON can be copied in one piece, where `RawValue` would copy each character by itself.
class JsonWriter::Encoder : public rapidjson::Writer<Buffer> {
 public:
  explicit Encoder(std::ostream* out) : out_(out) { Reset(buffer_); }

  void put(rapidjson::Type type, std::string_view json) {
    Prefix(type);
    append(json, buffer_);
  }

  void put_string(std::string_view text) {
    Prefix(rapidjson::kStringType);
    // Nearly all strings need no escape, so each is copied while it is checked.
    char* next = buffer_.Push(text.size() + 2);
    bool is_plain = true;
    *next++ = '"';
    for (const char byte : text) {
      is_plain &= kIsPlain[static_cast<std::uint8_t>(byte)];
      *next++ = byte;
    }
    *next = '"';
    if (is_plain) return;
    buffer_.Pop(text.size() + 1);
    append_escaped(text, buffer_);
    buffer_.Put('"');
  }

  // For RapidJSON's count, which tells keys from values, the members are one key and one value.
  void put_members(std::string_view json) {
    put(rapidjson::kStringType, json);
    ++level_stack_.Top<Level>()->valueCount;
  }

  void break_line_before_brace() {
    buffer_.Pop(1);
    append("\n{", buffer_);
  }

  void write_out_if_due() {
    if (out_ == nullptr || (buffer_.GetSize() < kBlockSize && !IsComplete())) return;
    if (IsComplete()) buffer_.Put('\n');
    out_->write(buffer_.GetString(), static_cast<std::streamsize>(buffer_.GetSize()));
    buffer_.Clear();
  }

  void start_members() {
    Reset(buffer_);
    StartObject();
    buffer_.Clear();
  }

  [[nodiscard]] std::string text() const { return {buffer_.GetString(), buffer_.GetSize()}; }

 private:
  std::ostream* out_;
  Buffer buffer_;
};

JsonWriter::JsonWriter(std::ostream& out) : encoder_(std::make_unique<Encoder>(&out)) {}
JsonWriter::JsonWriter() : encoder_(std::make_unique<Encoder>(nullptr)) { encoder_->start_members(); }
JsonWriter::~JsonWriter() = default;

void JsonWriter::begin_object() { encoder_->StartObject(); }

void JsonWriter::begin_object_on_new_line() {
  begin_object();
  encoder_->break_line_before_brace();
}

void JsonWriter::end_object() {
  encoder_->EndObject();
  encoder_->write_out_if_due();
}

void JsonWriter::begin_array() { encoder_->StartArray(); }

void JsonWriter::end_array() {
  encoder_->EndArray();
  encoder_->write_out_if_due();
}

void JsonWriter::empty_array() {
  begin_array();
  end_array();
}

JsonWriter& JsonWriter::key(std::string_view name) {
  encoder_->put_string(name);
  return *this;
}

void JsonWriter::value(std::string_view text) { encoder_->put_string(text); }
void JsonWriter::value(std::nullptr_t) { encoder_->Null(); }
void JsonWriter::value(bool truth) { encoder_->Bool(truth); }
void JsonWriter::value(std::int64_t number) { encoder_->Int64(number); }
void JsonWriter::value(std::uint64_t number) { encoder_->Uint64(number); }

// fmt gives the shortest digits that read back as the same number, and no ".0" after a whole one. RapidJSON does
// neither.
void JsonWriter::value(double number) {
  if (!std::isfinite(number)) return value(nullptr);
  std::array<char, 32> digits{};
  const char* const end = fmt::format_to(digits.data(), FMT_COMPILE("{}"), number);
  encoder_->put(rapidjson::kNumberType, {digits.data(), static_cast<std::size_t>(end - digits.data())});
}

void JsonWriter::members(const JsonMembers& members) {
  if (!members.text_.empty()) encoder_->put_members(members.text_);
}

JsonMembers JsonWriter::take_members() {
  JsonMembers members;
  members.text_ = encoder_->text();
  encoder_->start_members();
  return members;
}

}  // namespace pystack
