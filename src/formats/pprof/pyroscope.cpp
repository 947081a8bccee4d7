#include "formats/pprof/pyroscope.h"

#include <algorithm>
#include <optional>
#include <sstream>

#include "formats/pprof/writer.h"
#include "profile/transform/regroup.h"
#include "profile/transform/stack_copier.h"

namespace pystack {
namespace {

// The server's `max_profile_stacktrace_samples`, which counts distinct stacks.
constexpr std::size_t kMostStacks = 16'000;
// The server's `max_profile_stacktrace_depth`, beyond which it silently drops the inner frames.
constexpr std::uint32_t kMostFrames = 1'000;
// The server's `max_profile_size_bytes` is 4 MiB, but its rate limiter never admits more than
// `ingestion_burst_size_mb`: 2 MiB before compression, including the labels of the request.
constexpr std::size_t kMostBytes = 2'000'000;

constexpr const char* kCutMarker = "<cut: over a limit>";

// Makes pruned copies of a profile, keeping only the call-tree nodes with the highest total weight.
class Pruner {
 public:
  explicit Pruner(const Profile& profile) : from_(profile), own_(profile.own_tallies()) {
    const std::vector<Tally> totals = profile.total_tallies();
    std::vector<std::uint32_t> depths(totals.size());
    for (StackId id = 1; id < totals.size(); ++id) {
      depths[id] = depths[profile.stacks.caller(id)] + 1;
      // Leave one frame of room for the marker that replaces pruned calls.
      if (!totals[id].empty() && depths[id] < kMostFrames) ranked_.push_back(id);
    }
    // A caller has no less weight than its callee, and a lower id, so it comes first.
    std::sort(ranked_.begin(), ranked_.end(), [&](StackId a, StackId b) {
      return totals[a].weight != totals[b].weight ? totals[a].weight > totals[b].weight : a < b;
    });
  }

  [[nodiscard]] std::size_t call_count() const { return ranked_.size(); }

  // A pruned stack ends in a marker, so that the time of the removed calls does not appear as the caller's own time.
  [[nodiscard]] Profile keep(std::size_t calls) const {
    Profile to;
    to.recording = from_.recording;
    to.recording.has_states = false;
    to.recording.resident.clear();
    StackCopier copier(from_.stacks, to.stacks);
    std::vector<StackId> kept(own_.size(), kEmptyStack);  // Maps a stack to its longest prefix that is kept.
    for (std::size_t rank = 0; rank < calls; ++rank) kept[ranked_[rank]] = ranked_[rank];
    for (StackId id = 0; id < own_.size(); ++id) {
      if (kept[id] != id) kept[id] = kept[from_.stacks.caller(id)];
      if (own_[id].empty()) continue;
      StackId stack = copier.copy(kept[id]);
      if (kept[id] != id) stack = to.stacks.push(stack, to.stacks.intern_label(FrameKind::Marker, kCutMarker));
      to.add({kNoTags, stack}, own_[id]);
    }
    return to;
  }

 private:
  const Profile& from_;
  std::vector<Tally> own_;
  std::vector<StackId> ranked_;
};

// If the profile exceeds a limit, writes nothing and returns the factor by which it does.
std::optional<double> write_if_it_fits(const Profile& profile, std::ostream& out) {
  std::size_t stacks = 0;
  profile.for_each([&](SampleKey, Tally) { ++stacks; });
  if (stacks > kMostStacks) return static_cast<double>(stacks) / kMostStacks;
  std::ostringstream draft;
  const std::size_t bytes = write_and_measure_pprof(profile, draft);
  if (bytes > kMostBytes) return static_cast<double>(bytes) / kMostBytes;
  out << std::move(draft).str();
  return std::nullopt;
}

}  // namespace

void write_pyroscope(const Profile& profile, std::ostream& out) {
  if (const Pruner whole(profile); !write_if_it_fits(whole.keep(whole.call_count()), out)) return;

  const Profile by_function = regroup(profile, {.by_function = true});
  const Pruner pruner(by_function);
  for (std::size_t calls = pruner.call_count(); calls > 0;) {
    const std::optional<double> excess = write_if_it_fits(pruner.keep(calls), out);
    if (!excess) return;
    // The size does not shrink in proportion to the calls, so clamp each step to avoid both tiny steps and
    // over-pruning.
    calls = static_cast<std::size_t>(static_cast<double>(calls) / std::clamp(*excess, 1.05, 1.5));
  }
  write_pprof(pruner.keep(0), out);
}

}  // namespace pystack
