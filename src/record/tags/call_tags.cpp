// The tags `route`, `job` and `test`. This also tells the `CallBook` when each of those, and each call of a `--focus`
// function, begins and ends.
#include <algorithm>

#include "libraries/event_loop.h"
#include "profile/threads.h"
#include "profile/transform/patterns.h"
#include "python/inspect/call_identity.h"
#include "python/inspect/inspector.h"
#include "record/tags/stack_test.h"
#include "record/tags/tag_reader.h"

namespace pystack {
namespace {

using Frames = std::span<const python::LiveFrame>;

class CallTags final : public TagReader {
 public:
  explicit CallTags(const TagContext& context)
      : context_(context), tags_(context.profile.tags), test_(context.profile.stacks, [this](const Function& function) {
          const auto names_it = [&](const std::string& pattern) { return names_function(pattern, function); };
          const std::vector<std::string>& patterns = context_.options.timed_functions;
          return python::may_tell_request(function) || std::any_of(patterns.begin(), patterns.end(), names_it);
        }) {
    for (const std::string& pattern : context.options.timed_functions) {
      focus_tests_.emplace_back(context.profile.stacks,
                                [&pattern](const Function& function) { return names_function(pattern, function); });
    }
  }
  CallTags(const CallTags&) = delete;
  CallTags& operator=(const CallTags&) = delete;

  ~CallTags() override {
    for (auto entry = entries_.begin(); entry != entries_.end(); ++entry) close_from(entry.value(), 0, true);
  }

  void before_read() override { lost_tasks_ = context_.profile.recording.lost_tasks; }

  void add_tags(std::span<Sample> samples) override {
    ++tick_;
    for (Sample& sample : samples) {
      const Subject& subject = sample.subject;
      sample.call = kNoCall;
      if (sample.is_unchanged && entries_.empty() && subject.task == nullptr) continue;
      // Under `--tasks`, threads are only listed.
      if (subject.interpreter == nullptr || (subject.task != nullptr) != context_.options.tasks) continue;
      const StackId stack = subject.task != nullptr ? sample.stack : subject.thread->stack();
      if (subject.task == nullptr && greenlet_test_.passes_stack(stack))
        greenlet_threads_[subject.thread->address()] = true;
      const Entry* entry = test_.passes_stack(stack) ? update_with_awaiters(sample) : keep_if_in_doubt(sample);
      if (entry == nullptr) continue;
      for (const TagId tag : entry->names) sample.tags = tags_.with(sample.tags, tag);
      sample.call = entry->innermost;
    }
    // A task that could not be read has no sample, and may be back at the next tick.
    const std::uint64_t ticks_missing = context_.profile.recording.lost_tasks == lost_tasks_ ? 1 : 2;
    for (auto entry = entries_.begin(); entry != entries_.end();) {
      const bool has_ended = tick_ - entry->second.tick >= ticks_missing;
      if (has_ended) close_from(entry.value(), 0, false);
      entry = has_ended ? entries_.erase(entry) : std::next(entry);
    }
  }

 private:
  struct Call {
    std::size_t frame;
    std::string duration_key;
    std::optional<TagId> name;
    bool is_part = false;
    python::CallIdentity identity{};
    bool has_moved = false;  // Its variables are of a later instant than its stack, and perhaps of the next call.
    CallId id = kNoCall;
    std::uint64_t first_tick = 0;
  };

  // A thread or a task.
  struct Entry {
    std::uint64_t tick = 0;
    std::vector<TagId> names;  // Of its requests, with those of the tasks that await it.
    std::vector<Call> calls;   // Its own, outermost first.
    CallId innermost = kNoCall;
  };

  // A running greenlet is not known by its own address.
  static Address key_of(const Subject& subject) {
    if (subject.task == nullptr) return subject.thread->address();
    return subject.task->frames.empty() ? subject.task->address : subject.task->frames.front().address;
  }

  // A stack that lacks frames does not show that their calls have ended.
  const Entry* keep_if_in_doubt(const Sample& sample) {
    const python::Quality quality = sample.quality.python;
    if (quality == python::Quality::Whole || quality == python::Quality::LacksLine) return nullptr;
    const auto entry = entries_.find(key_of(sample.subject));
    if (entry == entries_.end()) return nullptr;
    entry.value().tick = tick_;
    return quality == python::Quality::Unfinished ? nullptr : &entry->second;
  }

  const Entry* update_with_awaiters(const Sample& sample) {
    Subject subject = sample.subject;
    const auto is_updated = [&] { return entries_[key_of(subject)].tick == tick_; };
    chain_.clear();
    while (!is_updated()) {
      chain_.push_back(subject.task);
      if (subject.task == nullptr || subject.task->awaiter == nullptr) break;
      subject.task = subject.task->awaiter;
    }
    // All of those have an entry now, so none moves.
    const Entry* outer = is_updated() ? &entries_.at(key_of(subject)) : nullptr;
    for (auto task = chain_.rbegin(); task != chain_.rend(); ++task) {
      subject.task = *task;
      Entry& entry = entries_.at(key_of(subject));
      if (!sample.is_unchanged || entry.tick + 1 != tick_) update(entry, subject, outer, sample.tags);
      entry.tick = tick_;
      outer = &entry;
    }
    return outer;
  }

  std::optional<TagId> name_of(const python::Request& request, const Subject& subject) {
    if (request.name.empty()) return std::nullopt;
    const auto is_confirmed = [&] {
      read_again(*subject.interpreter);
      python::Inspector& inspector = subject.interpreter->inspector();
      std::vector<python::LiveFrame> scratch;
      const Frames frames = frames_of(subject, scratch);
      const std::vector<python::Request> again = inspector.requests.of(frames);
      return inspector.variables.has_same_code(frames[request.frame]) &&
             std::any_of(again.begin(), again.end(), [&](const auto& next) { return next.name == request.name; });
    };
    return context_.values.tag_for(request.key, request.name, TagValues::kMaxOfOwnKey, is_confirmed,
                                   context_.options.secrets);
  }

  // Also sets `entry.names`.
  std::vector<Call> calls_on(const Subject& subject, Entry& entry) {
    const Frames frames = frames_of(subject, frames_, From::Copy);
    python::Interpreter& interpreter = *subject.interpreter;
    python::Inspector& inspector = interpreter.inspector();
    std::vector<Call> calls;
    for (const python::Request& request : inspector.requests.of(frames)) {
      const std::optional<TagId> name = name_of(request, subject);
      calls.push_back({request.frame, std::string(kDurationPrefix).append(request.key), name, request.is_in_pool});
      std::erase_if(entry.names, [&](TagId outer) { return tags_.tag(outer).key == request.key; });
      if (name) entry.names.push_back(*name);
    }
    for (std::size_t pattern = 0; pattern < focus_tests_.size(); ++pattern) {
      const auto outermost = std::find_if(frames.begin(), frames.end(), [&](const python::LiveFrame& frame) {
        return focus_tests_[pattern].passes_function(interpreter.codes().function_of(*frame.code));
      });
      if (outermost == frames.end()) continue;
      calls.push_back({static_cast<std::size_t>(outermost - frames.begin()),
                       std::string(kDurationPrefix).append(kFocusPrefix) + context_.options.timed_functions[pattern],
                       tags_.intern(kFunctionTag, function_text(outermost->code->function))});
    }
    // A thread's stack has a coroutine, a generator or a greenlet only during its steps, and so cannot tell when that
    // ends.
    if (subject.task == nullptr && greenlet_threads_.contains(subject.thread->address())) return {};
    std::erase_if(calls, [&](const Call& call) {
      const python::Code& code = *frames[call.frame].code;
      return code.is_resumable && !(context_.options.tasks && code.is_coroutine);
    });
    std::stable_sort(calls.begin(), calls.end(), [](const Call& a, const Call& b) { return a.frame < b.frame; });
    for (Call& call : calls) {
      call.identity = python::CallIdentity::of(inspector.variables, frames.first(call.frame + 1));
      call.has_moved = !inspector.variables.is_unmoved(frames[call.frame]);
    }
    return calls;
  }

  // The route of a mounted router grows as the request goes on.
  [[nodiscard]] bool continues(const Call& before, const Call& now) const {
    if (before.duration_key != now.duration_key) return false;
    if (now.has_moved) return true;
    return (before.has_moved || now.identity.may_follow(before.identity)) &&
           (!before.name || !now.name || tags_.tag(*now.name).value.starts_with(tags_.tag(*before.name).value));
  }

  void close_from(Entry& entry, std::size_t first, bool is_cut) {
    for (; entry.calls.size() > first; entry.calls.pop_back()) {
      const Call& call = entry.calls.back();
      if (!call.name && !is_cut && tick_ - call.first_tick <= kTicksOfBriefCall)
        ++context_.profile.recording.unnamed_calls;
      context_.calls.close(call.id, is_cut);
    }
  }

  void update(Entry& entry, const Subject& subject, const Entry* outer, TagSetId tags) {
    entry.names = outer != nullptr ? outer->names : std::vector<TagId>();
    std::vector<Call> calls = calls_on(subject, entry);
    entry.innermost = outer != nullptr ? outer->innermost : kNoCall;
    std::size_t kept = 0;
    while (kept < std::min(calls.size(), entry.calls.size()) && continues(entry.calls[kept], calls[kept])) ++kept;
    close_from(entry, kept, false);
    tags = thread_tags_in(tags_, tags);
    for (std::size_t index = 0; index < calls.size(); ++index) {
      if (index >= kept) {
        calls[index].id = context_.calls.open(entry.innermost, calls[index].duration_key, tags, tick_ == kFirstTick,
                                              calls[index].is_part);
        calls[index].first_tick = tick_;
        entry.calls.push_back(calls[index]);
      }
      Call& call = entry.calls[index];
      entry.innermost = call.id;
      if (index < kept && calls[index].has_moved && call.name) {
        if (calls[index].name) std::replace(entry.names.begin(), entry.names.end(), *calls[index].name, *call.name);
        continue;
      }
      call.identity = calls[index].identity;
      call.has_moved = calls[index].has_moved;
      if (calls[index].name) context_.calls.set_name(call.id, *(call.name = calls[index].name));
    }
  }

  static constexpr std::uint64_t kFirstTick = 2;
  static constexpr std::uint64_t kTicksOfBriefCall = 2;  // A longer request without a name has none.

  TagContext context_;
  TagTable& tags_;
  StackTest test_;
  StackTest greenlet_test_{context_.profile.stacks,
                           [](const Function& function) { return switches_greenlets(function.file); }};
  IntegerMap<bool> greenlet_threads_;   // By the address of their state.
  std::vector<StackTest> focus_tests_;  // One for each pattern.
  IntegerMap<Entry> entries_;           // By `key_of`.
  std::uint64_t tick_ = kFirstTick - 1;
  std::uint64_t lost_tasks_ = 0;  // Before this tick.
  std::vector<const SampledTask*> chain_;
  std::vector<python::LiveFrame> frames_;
};

}  // namespace

std::unique_ptr<TagReader> call_tags(const TagContext& context) { return std::make_unique<CallTags>(context); }

}  // namespace pystack
