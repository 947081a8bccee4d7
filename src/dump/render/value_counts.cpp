#include "dump/render/value_counts.h"

#include <algorithm>
#include <tuple>

namespace pystack {
namespace {

using Value = ValueCounts::Value;

// Rare is 1 in 100 or fewer, or one of its kind. If more than a few values are that rare, none stands out.
constexpr std::size_t kRareShare = 100;
constexpr std::size_t kMaxRareValues = 5;

class Counter {
 public:
  explicit Counter(std::size_t at_most) : at_most_(at_most) {}

  void add(std::string_view text, std::uint32_t count, std::uint32_t member) {
    // The texts of one object are mostly one copy, which spares us hashing it.
    if (values.empty() || text.data() != last_text_.data() || text.size() != last_text_.size()) {
      // A variable with this many values mostly has one for each member.
      if (values.size() == kManyValues) {
        index_of_.reserve(at_most_);
        values.reserve(at_most_);
      }
      last_text_ = text;
      last_ = index_of_.try_emplace(text, static_cast<std::uint32_t>(values.size())).first->second;
      if (last_ == values.size()) values.push_back({text, 0, member});
    }
    values[last_].count += count;
  }

  std::vector<Value> values;

 private:
  static constexpr std::size_t kManyValues = 2048;

  tsl::robin_map<std::string_view, std::uint32_t, std::hash<std::string_view>, std::equal_to<>,
                 std::allocator<std::pair<std::string_view, std::uint32_t>>, true>
      index_of_;  // It stores the hashes.
  std::size_t at_most_;
  std::string_view last_text_;
  std::uint32_t last_ = 0;
};

// The start of a value's text that tells its type: `Request(`, `<Future `, `[`, `None`.
std::string_view type_in(std::string_view text) {
  if (text.empty() || text[0] == '-' || (text[0] >= '0' && text[0] <= '9')) return "0";
  if (text[0] == '"' || text.starts_with("b\"")) return text[0] == '"' ? "'" : "b'";
  const auto end = std::find_if(text.begin(), text.end(), [](char next) {
    return next == '(' || next == '[' || next == '{' || next == '\'' || next == ' ';
  });
  return text.substr(0, static_cast<std::size_t>(end - text.begin()) + 1);
}

// Returns false if no value stands out.
bool add_rare(const ValueCounts& variable, std::span<const Value> values, std::vector<RareValue>& found) {
  const auto is_rare = [&](const Value& value) {
    return value.count == 1 || value.count * kRareShare <= variable.total;
  };
  const auto rare = static_cast<std::size_t>(std::count_if(values.begin(), values.end(), is_rare));
  // On average, the other values must be several times as common as the rare ones are many.
  if (rare == 0 || rare > kMaxRareValues || rare == values.size() || 4 * rare * (values.size() - rare) > variable.total)
    return false;
  for (const Value& value : values) {
    if (is_rare(value)) found.push_back({value.first, value.count, variable.name});
  }
  return true;
}

}  // namespace

void sort_as_read(std::span<Member> members) {
  std::vector<std::tuple<const WaitGraph*, Address, Actor>> keys;
  keys.reserve(members.size());
  for (const auto& [graph, actor] : members)
    keys.emplace_back(graph, graph->task(actor) ? graph->task(actor)->id : 0, actor);
  std::sort(keys.begin(), keys.end());
  for (std::size_t index = 0; index < keys.size(); ++index)
    members[index] = {std::get<0>(keys[index]), std::get<2>(keys[index])};
}

std::vector<ValueCounts> count_values(std::span<const Member> members, std::size_t python_frame) {
  std::vector<ValueCounts> variables;
  std::vector<Counter> counters;
  tsl::robin_map<std::string_view, std::size_t> index_of;
  // In a loop of its own, the cache misses of many members overlap.
  std::vector<std::span<const python::Local>> all(members.size());
  for (std::size_t member = 0; member < members.size(); ++member) {
    if (const auto* const locals = members[member].activity().locals.of(python_frame)) all[member] = *locals;
  }
  for (std::uint32_t member = 0; member < members.size(); ++member) {
    std::size_t index = 0;
    for (const auto& [name, value] : all[member]) {
      if (index >= variables.size() || variables[index].name != name)
        index = index_of.try_emplace(name, variables.size()).first->second;
      if (index == variables.size()) {
        variables.push_back({name});
        counters.emplace_back(members.size());
      }
      ++variables[index].total;
      counters[index++].add(value, 1, member);
    }
  }
  for (std::size_t index = 0; index < variables.size(); ++index)
    variables[index].values = std::move(counters[index].values);
  return variables;
}

void find_rare_values(const ValueCounts& variable, std::vector<RareValue>& found) {
  if (add_rare(variable, variable.values, found)) return;
  Counter types(variable.values.size());
  for (const Value& value : variable.values) types.add(type_in(value.text), value.count, value.first);
  add_rare(variable, types.values, found);
}

}  // namespace pystack
