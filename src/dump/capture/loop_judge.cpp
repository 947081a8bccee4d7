#include "dump/capture/loop_judge.h"

#include <algorithm>
#include <set>
#include <span>

namespace pystack {
namespace {

// A loop passes through a few states in each round, as it calls functions and binds variables.
constexpr std::size_t kMostStates = 16;
constexpr std::size_t kFewestSightings = 4;

std::set<std::uint64_t> states_in(std::span<const Sighting> sightings) {
  std::set<std::uint64_t> states;
  for (const Sighting& sighting : sightings) states.insert(sighting.state);
  return states;
}

// How often the thread comes back to a place that it had left.
std::size_t returns_in_second_half(std::span<const Sighting> sightings) {
  std::set<std::uint64_t> places;
  std::size_t returns = 0;
  for (std::size_t index = 0; index < sightings.size(); ++index) {
    const std::uint64_t place = sightings[index].place;
    const bool is_known = !places.insert(place).second;
    if (is_known && 2 * index >= sightings.size() && place != sightings[index - 1].place) ++returns;
  }
  return returns;
}

}  // namespace

bool LoopJudge::is_clearly_moving() const {
  const auto idle = static_cast<std::size_t>(std::ranges::count(sightings_, true, &Sighting::is_idle));
  return idle < sightings_.size() && (idle > 0 || states_in(sightings_).size() > kMostStates);
}

bool LoopJudge::is_always_idle() const { return std::ranges::all_of(sightings_, &Sighting::is_idle); }

// Some of a running thread's variables are read while they change, so a few states are new by mistake.
bool LoopJudge::keeps_coming_back() const {
  const std::span<const Sighting> all = sightings_;
  const std::set<std::uint64_t> early = states_in(all.first(all.size() / 2));
  const std::span<const Sighting> late = all.subspan(all.size() / 2);
  const auto is_known = [&](const Sighting& sighting) { return early.contains(sighting.state); };
  return 4 * static_cast<std::size_t>(std::ranges::count_if(late, is_known)) >= 3 * late.size() &&
         std::ranges::any_of(late.last(2), is_known);
}

Progress LoopJudge::progress() const {
  const auto count = [&](bool Sighting::*trait) {
    return static_cast<std::size_t>(std::ranges::count(sightings_, true, trait));
  };
  if (is_always_idle()) return Progress::None;
  if (is_clearly_moving() || sightings_.size() < kFewestSightings || !keeps_coming_back()) return Progress::Moving;
  if (2 * count(&Sighting::handles_exception) > sightings_.size()) return Progress::Retrying;
  if (2 * count(&Sighting::wants_cpu) <= sightings_.size())
    return 2 * count(&Sighting::is_in_conditional_loop) > sightings_.size() ? Progress::Polling : Progress::Beating;
  // A thread that ends up at one instruction is inside a long call into C, unless that instruction is a jump.
  const bool spins = returns_in_second_half(sightings_) >= 2 || 2 * count(&Sighting::is_at_jump) > sightings_.size();
  return spins ? Progress::Spinning : Progress::None;
}

}  // namespace pystack
