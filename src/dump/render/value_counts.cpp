#include "dump/render/value_counts.h"

#include <tsl/robin_set.h>

#include <algorithm>
#include <deque>
#include <tuple>
#include <utility>

namespace pystack {
namespace {

using Value = ValueCounts::Value;

// Rare is 1 in 100 or fewer, or one of its kind. If more than a few values are that rare, none stands out.
constexpr std::size_t kRareShare = 100;
constexpr std::size_t kMaxRareValues = 5;

class Counter {
 public:
  Counter() = default;
  Counter(const Counter&) = delete;
  Counter& operator=(const Counter&) = delete;

  void add(std::string_view text, std::uint32_t count, std::uint32_t member) {
    // The texts of one object are mostly one copy, which spares us hashing it.
    if (values_.empty() || text.data() != last_text_.data() || text.size() != last_text_.size()) {
      last_text_ = text;
      const auto index = static_cast<std::uint32_t>(values_.size());
      values_.push_back({text, 0, member});
      last_ = *indices_.insert(index).first;
      if (last_ != index) values_.pop_back();
    }
    values_[last_].count += count;
  }

  // An object that like tasks share may change while we read them. It is still one value.
  void add(const python::Local& local, const Member& owner, std::uint32_t member) {
    const std::pair object(owner.graph, local.object);
    const bool is_same = std::exchange(last_object_, object) == object && local.object != 0;
    add(is_same ? last_text_ : local.value, 1, member);
  }

  std::vector<Value>& values() { return values_; }

 private:
  // These hash and compare indices in `values_` by their texts. A table of mere indices stays in the CPU's cache.
  struct Hash {
    const std::vector<Value>* values;
    std::size_t operator()(std::uint32_t index) const { return std::hash<std::string_view>()((*values)[index].text); }
  };
  struct Equal {
    const std::vector<Value>* values;
    bool operator()(std::uint32_t a, std::uint32_t b) const { return (*values)[a].text == (*values)[b].text; }
  };
  static constexpr bool kStoresHashes = true;

  std::vector<Value> values_;
  tsl::robin_set<std::uint32_t, Hash, Equal, std::allocator<std::uint32_t>, kStoresHashes> indices_{0, Hash{&values_},
                                                                                                    Equal{&values_}};
  std::pair<const WaitGraph*, Address> last_object_;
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
    return (value.count == 1 || value.count * kRareShare <= variable.total) && value.text != kChanging;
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
  std::deque<Counter> counters;
  tsl::robin_map<std::string_view, std::size_t> index_of;
  // In a loop of its own, the cache misses of many members overlap.
  std::vector<std::span<const python::Local>> all(members.size());
  for (std::size_t member = 0; member < members.size(); ++member) {
    if (const auto* const locals = members[member].activity().locals.of(python_frame)) all[member] = *locals;
  }
  for (std::uint32_t member = 0; member < members.size(); ++member) {
    std::size_t index = 0;
    for (const python::Local& local : all[member]) {
      const std::string_view name = local.name;
      if (index >= variables.size() || variables[index].name != name)
        index = index_of.try_emplace(name, variables.size()).first->second;
      if (index == variables.size()) {
        variables.push_back({name});
        counters.emplace_back();
      }
      ++variables[index].total;
      counters[index++].add(local, members[member], member);
    }
  }
  for (std::size_t index = 0; index < variables.size(); ++index)
    variables[index].values = std::move(counters[index].values());
  return variables;
}

void find_rare_values(const ValueCounts& variable, std::vector<RareValue>& found) {
  if (add_rare(variable, variable.values, found)) return;
  Counter types;
  for (const Value& value : variable.values) types.add(type_in(value.text), value.count, value.first);
  add_rare(variable, types.values(), found);
}

}  // namespace pystack
