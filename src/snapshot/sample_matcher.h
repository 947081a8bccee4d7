#pragma once

#include <span>
#include <vector>

#include "snapshot/instruction_finder.h"
#include "snapshot/merger.h"

namespace pystack {

inline constexpr const char* kInKernelMarker = "<no native frames: in the kernel>";
inline constexpr const char* kUnmatchedMarker = "<no native frames: no matching sample>";

// What the native frames of a Python stack are filed under.
struct StackKeys {
  std::uint64_t stack = 0;
  std::uint64_t callers = 0;  // The frames under the innermost one.
  // The same from the activations' lines alone, as a sample shows it. 0 if those are not all.
  std::uint64_t caller_lines = 0;
  std::uint64_t line = 0;  // Of the innermost frame. 0 if it is not known.
  bool is_collecting = false;
};

// Gives the Python stack of a thread that was not paused its native frames.
//
// The kernel's sample is taken some microseconds after the Python stack was read, by when the thread may be on another
// line. So a sample is not merged with that stack. It is cut into `Segments`, and each is filed under the Python line
// that is shown to have called it. A Python stack then gets the latest segment of each of its lines, or a marker.
//
// The evaluator's own registers usually show the line: see `InstructionFinder`. They do not show the callers that the
// same activation runs, and some builds and all JIT code leave them silent. What they leave open counts only if the
// Python frames were the same before and after the sample, and are so nearly always: a short loop also comes back to
// the same place by chance.
class SampleMatcher {
 public:
  SampleMatcher(Target& target, Merger& merger) : merger_(merger), memory_(target), instructions_(target) {}

  // Chooses the thread, and its Python stack as last read, for the calls below. `objects` are those of any of its
  // interpreters, and may be null only if there are no `states`.
  void select(Pid tid, std::span<const python::Thread*> states, const python::Objects* objects, bool is_exiting);

  // To be called when the kernel is asked for a sample, and then when it has given one, or could not. A sample
  // `is_late` if the Python stack has been read again since the request.
  void note_request();
  void add_sample(const native::NativeStack& stack, const native::StackCopy& copy, bool is_late);
  void add_time_in_kernel();

  // Whether the thread's Python frames are now as they were read.
  bool is_unmoved();

  // Merges the stack of a thread that was blocked all the while, and keeps it for when the thread is too quick for us.
  std::span<const MergedFrame> merge_blocked(const native::Threads::Thread& thread);

  // Whether `merge` would find a segment for each line of a running thread.
  bool has_all_segments() { return find_segments(nullptr, false); }

  // After `has_all_segments`: whether a late sample would be of less use than a prompt one.
  [[nodiscard]] bool relies_on_trust() const { return relies_on_trust_; }

  // As `Merger::merge`, with `marker` in place of each segment that is not known. `has_no_cpu` says that a running
  // thread is only waiting for one, and so may still be in the call in which it was last blocked.
  std::span<const MergedFrame> merge(const native::Threads::Thread& thread, const char* marker, bool has_no_cpu);

  void forget(Pid tid) { threads_.erase(static_cast<std::uint64_t>(tid)); }

 private:
  using Key = std::uint64_t;
  using Found = std::optional<InstructionFinder::Found>;

  struct Filed {
    std::vector<MergedFrame> frames;
    Key place = 0;  // If it relies on frames that stood still: the key of their `trust`.
  };

  struct Callers {
    Key first = 0;
    bool has_others = false;
  };

  struct Thread {
    IntegerMap<Filed> segments;
    IntegerMap<Callers> callers;    // By the number of the code that they call.
    IntegerMap<bool> native_lines;  // The lines that have been seen to leave the interpreter.
    // By `StackKeys::stack` or `StackKeys::callers`. Rises while those frames outlast our samples.
    IntegerMap<int> trust;
    StackKeys requested;
    ThreadStatus blocked;  // Where it was last blocked.
  };

  // An activation of the selected stack.
  struct Level {
    InstructionFinder::CodeNumber first_code = 0;
    Key line = 0;
  };

  void list_levels();
  [[nodiscard]] bool has_several_callers(Key line) const;
  void file(Key key, std::span<const MergedFrame> frames, Key place = 0);
  [[nodiscard]] const Filed* find(Key key) const;
  [[nodiscard]] Key key_before(std::size_t level) const;

  bool frames_are_unchanged(bool with_innermost_instruction);
  bool stood_still(Key place, Key requested_place, int least_trust);
  [[nodiscard]] bool runs(std::size_t level, const Found& found) const;
  void find_instructions(const native::NativeStack& stack, const native::StackCopy& copy);
  [[nodiscard]] std::size_t first_evaluator() const;
  void file_callers(const Segments& segments);
  void file_without_line(const Segments& segments);
  void file_callees(const Segments& segments, const InstructionFinder::Found& innermost);
  void file_placed_callers(const Segments& segments, Key place);
  void file_for_this_stack(std::span<const MergedFrame> callees, bool leaves_interpreter, Key place);

  [[nodiscard]] const Filed* find_callees() const;
  [[nodiscard]] const Filed* find_blocked(const ThreadStatus& status) const;
  [[nodiscard]] bool calls_no_native_code() const;
  bool find_segments(const ThreadStatus* status, bool has_no_cpu);

  Merger& merger_;
  PageCache memory_;
  InstructionFinder instructions_;
  IntegerMap<Thread> threads_;

  Thread* thread_ = nullptr;
  std::span<const python::Thread*> states_;
  const python::Objects* objects_ = nullptr;
  std::span<const Merger::Activation> activations_;
  std::vector<Level> levels_;
  StackKeys keys_;
  bool is_unfinished_ = false;

  std::span<const native::NativeFrame* const> evaluators_;  // Of the sample.
  std::vector<Found> found_;                                // For each of those.
  std::vector<MergedFrame> frames_;
  bool is_late_ = false;
  bool relies_on_trust_ = false;
  MergedFrame missing_;
  std::vector<std::span<const MergedFrame>> segments_;
};

}  // namespace pystack
