#include "profile/compare/matcher.h"

#include <algorithm>
#include <cfloat>
#include <map>
#include <span>

#include "profile/function_totals.h"
#include "profile/transform/stack_copier.h"

namespace pystack {
namespace {

constexpr std::size_t kMostComponents = 16;
constexpr FunctionId kUnmatched = UINT32_MAX;
constexpr std::string_view kModule = "<module>";

struct Candidate {
  FunctionId id = 0;
  std::string_view path;
  Weight weight = 0;
  bool is_paired = false;
  bool is_script = false;
};

// The functions that have the same name.
struct Namesakes {
  std::vector<Candidate> of_run;
  std::vector<Candidate> known;
};

Candidate candidate(const StackTable& stacks, FunctionId id, Weight weight) {
  return {id, place_of(stacks.function(id)), weight};
}

// Marks the main script: the busiest `<module>` frame that no other module imports.
void mark_script(std::vector<Candidate>& modules, const StackTable& stacks) {
  std::vector<bool> is_in_module(stacks.stack_count());
  std::vector<bool> is_outermost(stacks.function_count());
  for (StackId id = 1; id < is_in_module.size(); ++id) {
    const FunctionId function = stacks.frame(stacks.innermost(id)).function;
    is_in_module[id] = is_in_module[stacks.caller(id)] || stacks.function(function).name == kModule;
    if (!is_in_module[stacks.caller(id)]) is_outermost[function] = true;
  }
  Candidate* script = nullptr;
  for (Candidate& next : modules) {
    if (is_outermost[next.id] && (script == nullptr || next.weight > script->weight)) script = &next;
  }
  if (script != nullptr) script->is_script = true;
}

// Returns the last `count` components, or the whole path if it is shorter. The suffix is dropped so that `a.py` and
// `a/__init__.py` match.
std::string_view last_components(std::string_view path, std::size_t count) {
  for (const std::string_view ending : {"/__init__.py", "\\__init__.py", ".py"}) {
    if (path.ends_with(ending)) path.remove_suffix(ending.size());
  }
  std::size_t start = path.size();
  for (; count > 0; --count) {
    start = start == 0 ? std::string_view::npos : path.find_last_of("/\\", start - 1);
    if (start == std::string_view::npos) return path;
  }
  return path.substr(start + 1);
}

// If paths cannot distinguish several candidates, the busiest ones of each side are paired.
void pair_up(Namesakes& namesakes, bool may_have_moved, std::span<FunctionId> partners) {
  auto& of_run = namesakes.of_run;
  auto& known = namesakes.known;
  const auto is_busier = [](const Candidate& a, const Candidate& b) { return a.weight > b.weight; };
  std::stable_sort(of_run.begin(), of_run.end(), is_busier);
  std::stable_sort(known.begin(), known.end(), is_busier);
  const auto pair_by = [&](auto key_of) {
    tsl::robin_map<std::string_view, std::vector<Candidate*>> waiting(2 * namesakes.known.size());
    for (auto next = known.rbegin(); next != known.rend(); ++next) waiting[key_of(next->path)].push_back(&*next);
    for (Candidate& next : of_run) {
      const auto found = waiting.find(key_of(next.path));
      if (found == waiting.end() || found->second.empty()) continue;
      partners[next.id] = found->second.back()->id;
      next.is_paired = found->second.back()->is_paired = true;
      found.value().pop_back();
    }
    for (auto* side : {&namesakes.of_run, &namesakes.known}) {
      std::erase_if(*side, [](const Candidate& next) { return next.is_paired; });
    }
  };
  pair_by([](std::string_view path) { return path; });
  std::size_t folders = 0;
  for (const Candidate& next : of_run) {
    const auto count = std::count_if(next.path.begin(), next.path.end(), [](char c) { return c == '/' || c == '\\'; });
    folders = std::max(folders, static_cast<std::size_t>(count));
  }
  for (std::size_t count = std::min(folders + 1, kMostComponents); count > 0 && !of_run.empty() && !known.empty();
       --count) {
    pair_by([&](std::string_view path) { return last_components(path, count); });
  }
  if (may_have_moved && of_run.size() == 1 && known.size() == 1) partners[of_run[0].id] = known[0].id;
  const auto is_script = [](const Candidate& next) { return next.is_script; };
  const auto script = std::find_if(of_run.begin(), of_run.end(), is_script);
  const auto known_script = std::find_if(known.begin(), known.end(), is_script);
  if (script != of_run.end() && known_script != known.end()) partners[script->id] = known_script->id;
}

// Joins the functions of one name in one file. `first_lines` gets the lowest first line of each.
Profile without_first_lines(const Profile& run, IntegerMap<int>& first_lines) {
  Profile result;
  StackCopier copier(run.stacks, result.stacks, [&](FrameId id, std::vector<FrameId>& frames) {
    Function function = run.stacks.function(run.stacks.frame(id).function);
    // Drop process and thread frames, whose ids differ from run to run.
    if (function.kind == FrameKind::Group) return;
    const int first_line = std::exchange(function.first_line, kNoLine);
    const FunctionId joined = result.stacks.intern(function);
    int& lowest = first_lines.try_emplace(joined, first_line).first.value();
    lowest = std::min(lowest, first_line);
    frames.push_back(result.stacks.intern(Frame{joined, run.stacks.frame(id).line}));
  });
  copier.copy_all();
  run.for_each([&](SampleKey key, Tally tally) {
    if (const StackId stack = copier.copy(key.stack); stack != kEmptyStack) result.add({kNoTags, stack}, tally);
  });
  return result;
}

}  // namespace

// Functions that were never sampled stay unmatched.
std::vector<FunctionId> Matcher::match_functions(const Profile& run) {
  const std::vector<FunctionTotal> totals = function_totals(run);
  std::map<std::pair<FrameKind, std::string_view>, Namesakes> by_name;
  for (const FunctionTotal& total : totals) {
    const Function& function = run.stacks.function(total.function);
    by_name[{function.kind, function.name}].of_run.push_back(candidate(run.stacks, total.function, total.total.weight));
  }
  for (FunctionId id = 0; id < shares_.size(); ++id) {
    const Function& function = shared_.stacks.function(id);
    const auto found = by_name.find({function.kind, function.name});
    if (found != by_name.end()) found->second.known.push_back(candidate(shared_.stacks, id, shares_[id]));
  }
  std::vector<FunctionId> partners(run.stacks.function_count(), kUnmatched);
  Namesakes& modules = by_name[{FrameKind::Python, kModule}];
  mark_script(modules.of_run, run.stacks);
  mark_script(modules.known, shared_.stacks);
  // Names such as `<module>` occur in many files, so they are not assumed to have moved to another file.
  for (auto& [key, namesakes] : by_name) pair_up(namesakes, !key.second.starts_with('<'), partners);

  for (const FunctionTotal& total : totals) {
    FunctionId& partner = partners[total.function];
    if (partner == kUnmatched) partner = shared_.stacks.intern(run.stacks.function(total.function));
    shares_.resize(shared_.stacks.function_count());
    shares_[partner] += total.total.weight / std::max(run.total().weight, DBL_MIN);
  }
  return partners;
}

const Profile& Matcher::match(const Profile& run) {
  IntegerMap<int> first_lines;
  const Profile plain = without_first_lines(run, first_lines);
  const std::vector<FunctionId> partners = match_functions(plain);
  originals_.clear();
  for (FunctionId id = 0; id < partners.size(); ++id) {
    if (partners[id] != kUnmatched) (originals_[partners[id]] = plain.stacks.function(id)).first_line = first_lines[id];
  }
  StackCopier copier(plain.stacks, shared_.stacks, [&](FrameId id, std::vector<FrameId>& frames) {
    const Frame& frame = plain.stacks.frame(id);
    frames.push_back(shared_.stacks.intern(Frame{partners[frame.function], frame.line}));
  });
  shared_.copy_samples(plain, [&](SampleKey key) { return SampleKey{kNoTags, copier.copy(key.stack)}; });
  shared_.recording = run.recording;
  return shared_;
}

}  // namespace pystack
