// Reads the files of cProfile, of `profile` and of `profiling.sampling --pstats`. writer.cpp describes the format.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "formats/pstats/marshal.h"
#include "formats/pstats/stack_estimate.h"
#include "formats/reading/amounts.h"
#include "formats/reading/builder.h"
#include "formats/reading/readers.h"
#include "formats/reading/refusal.h"
#include "profile/function_totals.h"

namespace pystack::input {
namespace {

using Kind = Marshalled::Kind;

constexpr double kMostSeconds = 1e12;
constexpr int kNanosecondDecimals = 9;
constexpr double kNotableShare = 0.01;
constexpr std::size_t kMostNamed = 3;

class Reader {
 public:
  Profile read(const Marshalled& stats, Warnings& warnings) && {
    // Only its keys have the line that ran. The others' have the function's first line.
    has_lines_ = std::any_of(stats.items.begin(), stats.items.end(), is_mark_of_sampling);
    for (std::size_t at = 0; at < stats.items.size(); at += 2) {
      if (!is_mark_of_sampling(stats.items[at])) add_entry(*stats.items[at], *stats.items[at + 1]);
    }
    Profile& profile = builder_.profile;
    const std::vector<double> own = estimate_stacks(graph_, profile.stacks);
    AmountSums sums;
    for (StackId stack = 1; stack < own.size(); ++stack) sums.add({kNoTags, stack}, own[stack]);
    const int decimals = sums.decimals_needed(kNanosecondDecimals);
    sums.add_to(profile, std::pow(10.0, decimals));
    profile.recording.mode = Mode::Unstated;
    profile.recording.has_merged_lines = !has_lines_;
    set_time_amounts(profile.recording, decimals);
    weigh_counts(profile);
    profile.recording.warnings.insert("the stacks are an estimate, since a pstats file has only callers and callees.");
    if (!has_lines_) check_totals(warnings);
    return std::move(profile);
  }

 private:
  static bool is_mark_of_sampling(const Marshalled* key) {
    return key->is_tuple_of(1) && key->items[0]->text == "__sampled__";
  }

  // The calibration of `profile` can leave a time below zero.
  static double figure_in(const Marshalled& value) {
    require(value.is_number() && std::abs(value.number) <= kMostSeconds, "a count or a time is not a number");
    return std::max(value.number, 0.0);
  }

  Function function_for(std::string_view file, int line, std::string_view name) {
    // A name such as "<built-in method __new__ of type object at 0x55aba00aa7a0>" would differ in each run.
    const std::size_t address = file == "~" ? name.rfind(" at 0x") : std::string_view::npos;
    const std::string lasting = address == std::string_view::npos ? "" : std::string(name.substr(0, address)) + '>';
    if (!lasting.empty()) name = lasting;
    // cProfile names a function of C like "<built-in method time.sleep>" or "<method 'sort' of 'list' objects>".
    if (file == "~" && name.find("method ") != std::string_view::npos)
      return {FrameKind::Native, builder_.keep(name), {}, kNoLine, "built-in"};
    if (file == "~") return {FrameKind::Marker, builder_.keep(name), {}};
    return {FrameKind::Python, builder_.keep(name), builder_.keep(file), has_lines_ || line == 0 ? kNoLine : line};
  }

  std::uint32_t index_of(const Marshalled& key) {
    require(key.is_tuple_of(3) && key.items[0]->kind == Kind::Text && key.items[1]->is_number() &&
                std::abs(key.items[1]->number) <= INT32_MAX && key.items[2]->kind == Kind::Text,
            "a function is not given as a file, a line and a name");
    const auto [known, is_new] = indexes_.try_emplace(reinterpret_cast<std::uintptr_t>(&key));
    if (!is_new) return known->second;
    const int line = std::max(static_cast<int>(key.items[1]->number), 0);
    const Function function = function_for(key.items[0]->text, line, key.items[2]->text);
    // The graph has a function for each frame, and the same index.
    const FrameId frame = builder_.frame(builder_.profile.stacks.intern(function), line == 0 ? kNoLine : line);
    if (frame == graph_.size()) graph_.push_back({frame});
    return known.value() = frame;
  }

  void add_entry(const Marshalled& key, const Marshalled& entry) {
    const std::uint32_t callee = index_of(key);
    require(entry.is_tuple_of(5) && entry.items[4]->kind == Kind::Dict, "a function lacks its times or its callers");
    const double total = figure_in(*entry.items[3]);
    const double calls = std::max(figure_in(*entry.items[1]), 1.0);
    graph_[callee].own += figure_in(*entry.items[2]);
    graph_[callee].total += total;
    const std::vector<const Marshalled*>& callers = entry.items[4]->items;
    Builder::check(calls_ += callers.size() / 2, Builder::kMostItems, "calls");
    for (std::size_t at = 0; at < callers.size(); at += 2) {
      const std::uint32_t caller = index_of(*callers[at]);
      const Marshalled& call = *callers[at + 1];
      // Only cProfile has the times of a call. The others have its count.
      const double time = call.is_tuple_of(4) ? figure_in(*call.items[3]) : total * figure_in(call) / calls;
      graph_[caller].calls.push_back({callee, time});
    }
  }

  void check_totals(Warnings& warnings) const {
    const Profile& profile = builder_.profile;
    std::vector<double> errors(profile.stacks.function_count());
    for (const GraphFunction& function : graph_)
      errors[profile.stacks.frame(function.frame).function] = function.total * 1e9;
    for (const FunctionTotal& entry : function_totals(profile)) errors[entry.function] -= entry.total.weight;
    std::vector<FunctionId> off;
    for (FunctionId id = 0; id < errors.size(); ++id) {
      errors[id] = std::abs(errors[id]);
      if (!profile.empty() && errors[id] > kNotableShare * profile.total().weight) off.push_back(id);
    }
    if (off.empty()) return;
    std::stable_sort(off.begin(), off.end(), [&](FunctionId a, FunctionId b) { return errors[a] > errors[b]; });
    const std::string names = abridged_list(off.size(), kMostNamed, [&](std::size_t index) {
      return printable(function_text(profile.stacks.function(off[index])));
    });
    warnings.push_back(
        fmt::format("its stacks are an estimate, in which these totals differ from the file's by up to {:.1f} points: "
                    "{}. Own times are exact.",
                    100 * errors[off[0]] / profile.total().weight, names));
  }

  Builder builder_;
  bool has_lines_ = false;
  std::vector<GraphFunction> graph_;
  IntegerMap<std::uint32_t> indexes_;  // By the address of the key, since a file may refer to one many times.
  std::size_t calls_ = 0;
};

}  // namespace

Profile read_pstats(std::string_view bytes, Warnings& warnings) {
  const std::deque<Marshalled> values = unmarshal(bytes);
  return Reader().read(values.front(), warnings);
}

}  // namespace pystack::input
