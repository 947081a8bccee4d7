#include "dump/saved/json_tree.h"

#include <charconv>
#include <cmath>
#include <utility>

#include "base/rapidjson.h"
#include "base/text.h"

namespace pystack {
namespace {

using Kind = JsonNode::Kind;

// RapidJSON refuses the escape of a high surrogate that stands alone, which a Python name may have, but takes its
// bytes.
void spell_out_lone_surrogates(std::string& json) {
  const auto unit_at = [&](std::size_t at) {
    std::uint32_t unit = 0;
    if (at + 6 <= json.size() && json.compare(at, 2, "\\u") == 0)
      std::from_chars(&json[at + 2], &json[at + 6], unit, 16);
    return unit;
  };
  std::string spelled;
  std::size_t copied = 0;
  for (std::size_t at = json.find('\\'); at < json.size(); at = json.find('\\', at + 2)) {
    if (unit_at(at) >> 10 != 0xD800 >> 10 || unit_at(at + 6) >> 10 == 0xDC00 >> 10) continue;
    spelled.append(json, copied, at - copied);
    append_code_point(spelled, unit_at(at));
    copied = at + 6;
  }
  if (copied != 0) json = spelled.append(json, copied);
}

// NOLINTBEGIN(readability-identifier-naming, bugprone-derived-method-shadowing-base-method): RapidJSON's names.
class Builder : public rapidjson::BaseReaderHandler<rapidjson::UTF8<>, Builder> {
 public:
  explicit Builder(std::vector<JsonNode>& nodes) : nodes_(nodes) {}

  bool Default() { return add(Kind::Other); }
  bool Bool(bool truth) { return add(truth ? Kind::True : Kind::Other); }
  bool Int(int number) { return Double(number); }
  bool Uint(unsigned number) { return Double(number); }
  bool Int64(std::int64_t number) { return Double(static_cast<double>(number)); }
  bool Uint64(std::uint64_t number) { return Double(static_cast<double>(number)); }
  bool Double(double number) { return add(Kind::Number, {}, number); }
  bool String(const char* text, rapidjson::SizeType size, bool /*copy*/) { return add(Kind::Text, {text, size}); }
  bool StartObject() { return begin(Kind::Object); }
  bool StartArray() { return begin(Kind::Array); }
  bool EndObject(rapidjson::SizeType /*count*/) { return end(); }
  bool EndArray(rapidjson::SizeType /*count*/) { return end(); }

  bool Key(const char* text, rapidjson::SizeType size, bool /*copy*/) {
    key_ = {text, size};
    return true;
  }

 private:
  bool add(Kind kind, std::string_view text = {}, double number = 0) {
    nodes_.push_back({std::exchange(key_, {}), text, number, 1, kind});
    return nodes_.size() < JsonDocuments::kMostValues;
  }

  bool begin(Kind kind) {
    open_.push_back(nodes_.size());
    return add(kind);
  }

  bool end() {
    nodes_[open_.back()].size = static_cast<std::uint32_t>(nodes_.size() - open_.back());
    open_.pop_back();
    return true;
  }

  std::vector<JsonNode>& nodes_;
  std::vector<std::size_t> open_;
  std::string_view key_;
};
// NOLINTEND(readability-identifier-naming, bugprone-derived-method-shadowing-base-method)

}  // namespace

Json Json::operator[](std::string_view key) const {
  if (!is_object()) return Json();
  for (const JsonNode* member = node_ + 1; member != node_ + node_->size; member += member->size) {
    if (member->key == key) return Json(member);
  }
  return Json();
}

std::vector<Json> Json::items() const {
  std::vector<Json> items;
  if (!is_array()) return items;
  for (const JsonNode* item = node_ + 1; item != node_ + node_->size; item += item->size) items.emplace_back(item);
  return items;
}

std::optional<std::int64_t> Json::integer() const {
  constexpr double kMostExact = 0x1p53;
  const std::optional<double> value = number();
  return value && std::abs(*value) <= kMostExact ? std::optional(static_cast<std::int64_t>(*value)) : std::nullopt;
}

JsonDocuments::JsonDocuments(std::string text) : text_(std::move(text)) { spell_out_lone_surrogates(text_); }

std::optional<Json> JsonDocuments::next() {
  constexpr unsigned kFlags =
      rapidjson::kParseInsituFlag | rapidjson::kParseIterativeFlag | rapidjson::kParseStopWhenDoneFlag;
  nodes_.clear();
  Builder builder(nodes_);
  rapidjson::InsituStringStream stream(&text_[position_]);
  if (rapidjson::Reader().Parse<kFlags>(stream, builder).IsError()) return std::nullopt;
  position_ = text_.find_first_not_of(" \t\r\n", position_ + stream.Tell());
  return Json(nodes_.data());
}

}  // namespace pystack
