#include "profile/compare/comparison.h"

#include <algorithm>
#include <set>

#include "profile/compare/line_matcher.h"
#include "profile/excerpts.h"
#include "profile/transform/stack_copier.h"

namespace pystack {
namespace {

std::vector<std::size_t> depths_in(const StackTable& stacks) {
  std::vector<std::size_t> of_stacks(stacks.stack_count());
  std::vector<std::size_t> of_functions(stacks.function_count(), SIZE_MAX);
  for (StackId id = 1; id < of_stacks.size(); ++id) {
    of_stacks[id] = of_stacks[stacks.caller(id)] + 1;
    std::size_t& least = of_functions[stacks.frame(stacks.innermost(id)).function];
    least = std::min(least, of_stacks[id]);
  }
  return of_functions;
}

// By FrameId: the functions that it has called, or the first of many.
IntegerMap<std::set<FunctionId>> callees_in(const StackTable& stacks, const RunSums& runs) {
  constexpr std::size_t kMostCallees = 16;
  std::vector<bool> is_sampled(stacks.stack_count());
  for (const auto& [stack, tally] : runs.stacks) is_sampled[stack] = true;
  IntegerMap<std::set<FunctionId>> callees;
  for (auto id = static_cast<StackId>(is_sampled.size()); id-- > 1;) {
    const StackId caller = stacks.caller(id);
    if (caller == kEmptyStack || !is_sampled[id]) continue;
    is_sampled[caller] = true;
    const FunctionId callee = stacks.frame(stacks.innermost(id)).function;
    // The collector may run on any line.
    if (stacks.function(callee).kind == FrameKind::Marker) continue;
    std::set<FunctionId>& known = callees[stacks.innermost(caller)];
    known.insert(callee);
    if (known.size() > kMostCallees) known.erase(std::prev(known.end()));
  }
  return callees;
}

}  // namespace

void Comparer::add(const Profile& run, Version& version) {
  const Profile& matched = matcher_.match(run);
  std::vector<SampledStack> samples;
  std::map<StackId, std::vector<SampledStack>> groups;
  matched.for_each([&](SampleKey key, Tally tally) {
    samples.push_back({key.stack, tally});
    if (markers_ > 0) groups[root_of(matched.stacks, key.stack, markers_)].push_back(samples.back());
  });
  if (version.all.count == 0) version.recording.subject = run.recording.subject;
  version.all.add(matched.stacks, samples, run.recording, measure_, markers_);
  for (const auto& [root, part] : groups) version.groups[root].add(matched.stacks, part, run.recording, measure_);

  for (const auto& [id, function] : matcher_.originals()) version.originals.try_emplace(id, function);
  for (const auto& [file, excerpt] : run.sources) version.sources[file].insert(excerpt.begin(), excerpt.end());
  version.is_timed = version.is_timed && run.recording.is_timed();
  Recording& recording = version.recording;
  recording.hole_seconds += run.recording.hole_seconds;
  recording.mode = run.recording.mode;
  recording.has_merged_lines = recording.has_merged_lines || run.recording.has_merged_lines;
  version.warnings.insert(run.recording.warnings.begin(), run.recording.warnings.end());
  if (run.recording.amounts) recording.amounts = run.recording.amounts;
  for (const Counter& counter : kCounters) recording.*counter.member += run.recording.*counter.member;
}

// The work of one `compare`.
class Comparer::Pass {
 public:
  Pass(const Comparer& comparer, const Limit& limit)
      : before_(comparer.before_),
        after_(comparer.after_),
        stacks_(comparer.matcher_.stacks()),
        measure_(comparer.measure_),
        markers_(comparer.markers_),
        limit_(limit) {}

  Comparison run() && {
    if (has_lines()) match_all_lines();
    Comparison comparison;
    comparison.measure = measure_;
    comparison.limit = limit_;
    comparison.point = point_of(before_.all);
    fill_sides(comparison);
    comparison.changes = changes_between(before_.all, after_.all, kConfidence);
    static_cast<Judgement&>(comparison) = judge(comparison.changes);
    comparison.groups = compare_groups();
    if (comparison.groups.empty()) return comparison;
    // Among many small groups some are always inconclusive, so those count only where the user has asked for it.
    const Judgement& worst = comparison.groups[0];
    comparison.is_of_first_group =
        worst.verdict > comparison.verdict && (worst.verdict == DiffVerdict::Regressed || limit_.is_strict);
    if (comparison.is_of_first_group) static_cast<Judgement&>(comparison) = worst;
    return comparison;
  }

 private:
  [[nodiscard]] double point_of(const RunSums& before) const {
    if (measure_ == Measure::Share) return 1;
    const double hundredth = before.whole.values / static_cast<double>(before.count) / 100;
    return measure_ == Measure::Memory ? std::max(hundredth, 1.0) : hundredth;  // The earlier side may keep nothing.
  }

  [[nodiscard]] bool has_lines() const {
    return !before_.recording.has_merged_lines && !after_.recording.has_merged_lines;
  }

  [[nodiscard]] std::map<FunctionId, FunctionLines> lines_of(const Version& version) const {
    constexpr double kLeastOfMajorLine = 0.05;
    auto callees = callees_in(stacks_, version.all);
    std::map<FunctionId, FunctionLines> functions;
    for (const auto& [id, mean] : version.all.frame_means(stacks_)) {
      const Frame& frame = stacks_.frame(static_cast<FrameId>(id));
      if (frame.line <= 0) continue;
      const double of_function =
          version.all.functions.at(frame.function).values / static_cast<double>(version.all.count);
      functions[frame.function].sampled.push_back(
          {frame.line, std::move(callees[id]), mean > kLeastOfMajorLine * of_function});
    }
    for (auto& [id, lines] : functions) {
      std::ranges::sort(lines.sampled, {}, &FunctionLines::Line::number);
      const Function& original = version.originals.at(id);
      lines.first_line = original.first_line;
      lines.text = excerpt_in(version.sources, original.file);
    }
    return functions;
  }

  void match_all_lines() {
    const std::map<FunctionId, FunctionLines> later = lines_of(after_);
    for (const auto& [id, earlier] : lines_of(before_)) {
      const auto found = later.find(id);
      if (found == later.end()) continue;
      if (is_guess(earlier, found->second)) guessed_.insert(id);
      const std::vector<int> numbers = match_lines(earlier, found->second);
      for (std::size_t index = 0; index < numbers.size(); ++index)
        later_lines_[pair_key(id, static_cast<std::uint32_t>(earlier.sampled[index].number))] = numbers[index];
    }
  }

  // The line of a frame of that version, as the later version numbers it. `kNoLine` if it has none there.
  [[nodiscard]] int later_line(const Frame& frame, bool is_earlier) const {
    if (frame.line <= 0 || !has_lines()) return kNoLine;
    if (!is_earlier) return frame.line;
    const auto found = later_lines_.find(pair_key(frame.function, static_cast<std::uint32_t>(frame.line)));
    return found == later_lines_.end() ? kNoLine : found->second;
  }

  void fill_sides(Comparison& comparison) const {
    StackTable& table = comparison.after.all_runs.stacks;
    for (FunctionId id = 0; id < stacks_.function_count(); ++id) {
      Function function = stacks_.function(id);
      if (const auto original = after_.originals.find(id); original != after_.originals.end()) {
        function.first_line = original->second.first_line;
        if (const Excerpt* text = excerpt_in(after_.sources, original->second.file))
          comparison.after.all_runs.sources.try_emplace(function.file, *text);
      }
      table.intern(function);
    }
    for (const auto& [version, side] : {std::pair(&after_, &comparison.after), {&before_, &comparison.before}}) {
      const RunSums& runs = version->all;
      const bool is_earlier = version == &before_;
      StackCopier copier(stacks_, table, [&](FrameId id, std::vector<FrameId>& frames) {
        frames.push_back(table.intern(Frame{stacks_.frame(id).function, later_line(stacks_.frame(id), is_earlier)}));
      });
      for (StackId stack = 1; stack < stacks_.stack_count(); ++stack) {
        const auto sum = runs.stacks.find(stack);
        if (sum == runs.stacks.end()) continue;
        side->all_runs.add({kNoTags, copier.copy(stack)},
                           {sum->second.samples, sum->second.weight / static_cast<double>(runs.count)});
      }
      side->all_runs.recording = version->recording;
      side->runs = runs.count;
      side->samples = runs.samples;
      comparison.warnings.insert(version->warnings.begin(), version->warnings.end());
      side->seconds = version->is_timed ? runs.whole.seconds : 0;
    }
    comparison.before.all_runs.stacks = table;
  }

  [[nodiscard]] std::vector<Change> changes_between(const RunSums& before, const RunSums& after,
                                                    double confidence) const {
    std::map<FunctionId, std::map<int, double>> growths;  // By function and line.
    for (const RunSums* runs : {&before, &after}) {
      for (const auto& [id, mean] : runs->frame_means(stacks_)) {
        const Frame& frame = stacks_.frame(static_cast<FrameId>(id));
        growths[frame.function][later_line(frame, runs == &before)] += runs == &before ? -mean : mean;
      }
    }
    const TwoSampleTest test(before, after, measure_, confidence);
    std::vector<Change> changes;
    for (const auto& [id, lines] : growths) {
      Change& change =
          changes.emplace_back(Change{test.difference(&RunSums::functions, id), id, stacks_.function(id), depths_[id]});
      change.limit = limit_.for_figure(change.before, point_of(before));
      change.are_lines_guessed = guessed_.contains(id);
      change.is_group = change.depth <= markers_;
      for (const auto& [line, growth] : lines) {
        if (line != kNoLine) change.lines.push_back({line, growth});
      }
      std::ranges::stable_sort(change.lines, std::greater(), &LineChange::growth);
    }
    std::ranges::stable_sort(changes, std::greater(),
                             [](const Change& change) { return std::pair(change.growth(), change.depth); });
    return changes;
  }

  // Nothing if no run of the version has the group. A run that lacks it has spent no time in it, but has no shares.
  [[nodiscard]] std::optional<RunSums> runs_of_group(const Version& version, StackId root) const {
    const auto found = version.groups.find(root);
    if (found == version.groups.end()) return std::nullopt;
    RunSums runs = found->second;
    if (measure_ != Measure::Share) runs.count = version.all.count;
    return runs;
  }

  [[nodiscard]] GroupComparison compare_group(StackId root, const TwoSampleTest& of_whole, double confidence) const {
    GroupComparison group;
    group.total = {of_whole.difference(&RunSums::groups, root), 0, {FrameKind::Marker, "", ""}};
    group.total.limit = limit_.for_figure(group.total.before, point_of(before_.all));
    for (const FrameId frame : stacks_.frames_of(root)) {
      group.total.id = stacks_.frame(frame).function;
      group.total.function.name += (group.markers.empty() ? "" : ", ") + stacks_.function(group.total.id).name;
      group.markers.push_back(group.total.id);
    }
    static_cast<Judgement&>(group) = judge({group.total});
    const std::optional<RunSums> before = runs_of_group(before_, root);
    const std::optional<RunSums> after = runs_of_group(after_, root);
    if (!before || !after) return group;
    std::vector<Change> changes = changes_between(*before, *after, confidence);
    if (measure_ == Measure::Share && group.total.growth() < 0) {
      for (Change& change : changes) change.passive_growth = change.after * -group.total.growth() / group.total.before;
    }
    Judgement inside = judge(changes);
    group.is_cause_inside = inside.cause && inside.verdict >= group.verdict;
    if (group.is_cause_inside) static_cast<Judgement&>(group) = std::move(inside);
    return group;
  }

  [[nodiscard]] std::vector<GroupComparison> compare_groups() const {
    std::set<StackId> roots;
    for (const Version* version : {&before_, &after_}) {
      for (const auto& [root, runs] : version->groups) roots.insert(root);
    }
    // The samples outside all routes or tests are no group.
    std::erase_if(roots, [&](StackId root) {
      return std::ranges::all_of(stacks_.frames_of(root), [&](FrameId frame) {
        const std::string& name = stacks_.function(stacks_.frame(frame).function).name;
        return name.find('=') + 1 == name.size();
      });
    });
    if (roots.empty()) return {};
    // Bonferroni's correction. Without it, one of every twenty groups would be outside its margin.
    const double confidence = 1 - (1 - kConfidence) / static_cast<double>(roots.size());
    const TwoSampleTest of_whole(before_.all, after_.all, measure_, confidence);
    std::vector<GroupComparison> groups;
    groups.reserve(roots.size());
    for (const StackId root : roots) groups.push_back(compare_group(root, of_whole, confidence));
    std::ranges::stable_sort(groups, std::greater(), [](const GroupComparison& group) {
      return std::pair(group.verdict, group.total.growth());
    });
    return groups;
  }

  const Version& before_;
  const Version& after_;
  const StackTable& stacks_;
  Measure measure_;
  std::size_t markers_;
  Limit limit_;
  std::vector<std::size_t> depths_ = depths_in(stacks_);
  std::set<FunctionId> guessed_;
  IntegerMap<int> later_lines_;  // By the function and its earlier line.
};

Comparison Comparer::compare(const Limit& limit) const { return Pass(*this, limit).run(); }

}  // namespace pystack
