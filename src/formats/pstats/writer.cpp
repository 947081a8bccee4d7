// A pstats file is one marshalled dict. Its keys are (file, first line, name), and its values (primitive calls, calls,
// own seconds, total seconds, callers). `callers` is a dict with such keys too, and the first four numbers as values.
#include "formats/pstats/writer.h"

#include <algorithm>

#include "base/text.h"
#include "profile/call_graph.h"
#include "profile/function_totals.h"
#include "profile/states.h"
#include "profile/transform/stack_copier.h"

namespace pystack {
namespace {

// The same samples, with one frame for each key of the file.
Profile by_key(const Profile& profile) {
  Profile to;
  to.recording = profile.recording;
  const StackTable& from = profile.stacks;
  StackCopier copier(from, to.stacks, [&](FrameId id, std::vector<FrameId>& frames) {
    const Function& function = from.function(from.frame(id).function);
    // "~" is cProfile's file for what has none.
    const std::string file = place_of(function).empty() ? "~" : printable(place_of(function));
    const Function key{FrameKind::Python, printable(function.name), file, std::max(function.first_line, 0)};
    frames.push_back(to.stacks.intern(Frame{to.stacks.intern(key)}));
  });
  profile.for_each([&](SampleKey key, Tally tally) { to.add({kNoTags, copier.copy(key.stack)}, tally); });
  return to;
}

// It uses only type codes that every Python 3 reads.
class Writer {
 public:
  Writer(const Profile& profile, std::ostream& out) : profile_(profile), out_(out) {}

  void write() {
    std::vector<std::vector<CallEdge>> callers(profile_.stacks.function_count());
    for (const CallEdge& edge : call_edges(profile_)) callers[edge.callee].push_back(edge);
    out_ << '{';
    for (const FunctionTotal& entry : function_totals(profile_)) {
      write_key(entry.function);
      write_figures(5, entry.own, entry.total);
      out_ << '{';
      for (const CallEdge& edge : callers[entry.function]) {
        write_key(profile_.stacks.frame(edge.caller).function);
        write_figures(4, edge.own, edge.total);
      }
      out_ << '0';
    }
    out_ << '0';
  }

 private:
  template <class Number>
  void put(char type, Number number) {
    out_.put(type).write(reinterpret_cast<const char*>(&number), sizeof number);
  }

  void write_text(const std::string& text) {
    put('u', static_cast<std::int32_t>(text.size()));
    out_ << text;
  }

  void write_key(FunctionId id) {
    const Function& function = profile_.stacks.function(id);
    put('(', std::int32_t{3});
    write_text(function.file);
    put('i', std::int32_t{function.first_line});
    write_text(function.name);
  }

  void write_figures(std::int32_t tuple_size, const Tally& own, const Tally& total) {
    const Recording& recording = profile_.recording;
    // Viewers divide by it.
    const auto count = static_cast<std::int32_t>(std::clamp<std::uint64_t>(total.samples, 1, INT32_MAX));
    put('(', tuple_size);
    put('i', count);
    put('i', count);
    for (const Tally& tally : {own, total}) put('g', recording.is_timed() ? tally.weight / 1e9 : tally.weight);
  }

  const Profile& profile_;
  std::ostream& out_;
};

}  // namespace

void write_pstats(const Profile& profile, std::ostream& out) { Writer(by_key(without_idle(profile)), out).write(); }

}  // namespace pystack
