#include "dump/render/locals_text.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>

#include "base/text.h"
#include "dump/diagnosis/phrases.h"

namespace pystack {
namespace {

using Value = ValueCounts::Value;

// A variable's values are all listed if they are few, or short enough together. Otherwise the commonest are examples.
constexpr std::size_t kFewValues = 4;
constexpr std::size_t kMaxListed = 10;
constexpr std::size_t kMaxListedSize = 800;
constexpr std::size_t kMaxExamples = 3;
constexpr std::size_t kMaxExamplesSize = 240;

std::size_t size_of(std::span<const Value> values) {
  std::size_t size = 0;
  for (const Value& value : values) size += value.text.size();
  return size;
}

// Puts those to show first, and returns their number.
std::size_t choose(std::vector<Value>& values) {
  std::size_t count = std::min(values.size(), kMaxListed);
  const auto rank = [](const Value& value) {
    return std::tuple(value.text == kChanging, -std::int64_t{value.count}, value.first);
  };
  std::partial_sort(values.begin(), values.begin() + static_cast<std::ptrdiff_t>(count), values.end(),
                    [&](const Value& a, const Value& b) { return rank(a) < rank(b); });
  if (count == values.size() && (count <= kFewValues || size_of(values) <= kMaxListedSize)) return count;
  if (values[0].text.starts_with('<')) return 1;  // Such as `<Future at 0x7f30c4>`: more addresses would say nothing.
  for (count = kMaxExamples; count > 1 && size_of({values.data(), count}) > kMaxExamplesSize;) --count;
  return count;
}

std::optional<double> number_in(std::string_view text) {
  if (text.empty() || (text[0] != '-' && (text[0] < '0' || text[0] > '9'))) return std::nullopt;
  const std::string copy(text);
  char* end = nullptr;
  const double number = std::strtod(copy.c_str(), &end);
  return *end == '\0' && !std::isnan(number) ? std::optional(number) : std::nullopt;
}

}  // namespace

LocalsText::LocalsText(std::span<const Member> members) : members_(members) {
  for (const Member& member : members) {
    if (!member.activity().locals.frames.empty()) read_.push_back(member);
    names_process_ = names_process_ || member.graph != members[0].graph;
  }
  // The heading names the tasks that sort first, so they should be the examples too.
  const auto key = [](const Member& member) {
    const DumpedTask* task = member.graph->task(member.actor);
    const std::string_view name = task != nullptr ? std::string_view(task->name) : "";
    return std::tuple(name.size(), name, task != nullptr ? 0 : member.graph->dump().threads[member.actor].tid, member);
  };
  const auto rest = read_.begin() + static_cast<std::ptrdiff_t>(std::min(read_.size(), kMaxListed));
  std::partial_sort(read_.begin(), rest, read_.end(),
                    [&](const Member& a, const Member& b) { return key(a) < key(b); });
  sort_as_read({rest, read_.end()});
}

std::string LocalsText::owner_of(const Value& value) const {
  const auto& [graph, actor] = read_[value.first];
  const std::string first =
      name_of(*graph, actor) + (names_process_ ? fmt::format(" of process {}", graph->dump().pid) : "");
  return value.count == 1 ? first : fmt::format("{} and {} more", first, with_commas(value.count - 1));
}

// "; the least is 0 in task a, the greatest 99 in task b". Empty unless all values are numbers.
std::string LocalsText::range_of(const ValueCounts& variable) const {
  std::vector<std::pair<double, const Value*>> numbers;
  for (const Value& value : variable.values) {
    if (value.text == kChanging) continue;
    const std::optional<double> number = number_in(value.text);
    if (!number) return {};
    numbers.emplace_back(*number, &value);
  }
  // Large integers may be equal as doubles. Of those, the longer or later text is further from zero.
  const auto [least, greatest] = std::minmax_element(numbers.begin(), numbers.end(), [](const auto& a, const auto& b) {
    const auto digits = [](const auto& number) { return std::pair(number.second->text.size(), number.second->text); };
    return a.first != b.first ? a.first < b.first : a.first < 0 ? digits(b) < digits(a) : digits(a) < digits(b);
  });
  return fmt::format("; the least is {} in {}, the greatest {} in {}", least->second->text, owner_of(*least->second),
                     greatest->second->text, owner_of(*greatest->second));
}

void LocalsText::add_lines(ValueCounts& variable, std::vector<std::string>& lines) {
  const std::string name = printable(variable.name);
  const std::size_t shown = choose(variable.values);
  for (const Value& value : std::span(variable.values).first(shown)) {
    lines.push_back(fmt::format("{} = {}", name, printable(value.text)));
    if (value.count == read_.size()) continue;
    lines.back() += fmt::format("  [in {}]", owner_of(value));
    is_summary_ = true;
  }
  if (const std::size_t more = variable.values.size() - shown; more > 0)
    lines.push_back(fmt::format("[{} more values of {}{}]", with_commas(more), name, range_of(variable)));
}

std::vector<std::string> LocalsText::lines_of(std::size_t python_frame) {
  std::vector<std::string> lines;
  for (ValueCounts& variable : count_values(read_, python_frame)) add_lines(variable, lines);
  return lines;
}

std::string LocalsText::note() const {
  if (!members_[0].graph->dump().has_locals) return {};
  if (read_.empty()) return "The variables were not read";
  constexpr std::string_view kRemedy = "--full or --json shows those of each";
  if (read_.size() < members_.size()) {
    return fmt::format("The variables of {} of these {} were read; {}", with_commas(read_.size()),
                       name_or_count(members_), kRemedy);
  }
  return is_summary_ ? fmt::format("A summary of the variables of {}; {}", name_or_count(members_), kRemedy) : "";
}

}  // namespace pystack
