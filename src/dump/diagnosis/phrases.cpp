#include "dump/diagnosis/phrases.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>
#include <set>
#include <tuple>

#include "base/source_path.h"
#include "base/source_text.h"
#include "base/tag_keys.h"
#include "base/text.h"
#include "profile/excerpts.h"

namespace pystack {
namespace {

using Group = std::vector<Member>;

constexpr std::size_t kMaxLineLength = 160;
constexpr std::size_t kMaxVariantsNamed = 3;

// For each WaitKind, the phrase for a group whose waits have only that kind in common.
constexpr std::array<std::string_view, 14> kKindsOfWait{" for the GIL",
                                                        " for locks",
                                                        " for semaphores",
                                                        " for events",
                                                        " for conditions",
                                                        " for barriers",
                                                        " for queues",
                                                        " for futures",
                                                        " for threads to end",
                                                        " for tasks",
                                                        " in a sleep",
                                                        " for child processes",
                                                        " for I/O",
                                                        ""};

// The members of a group that share one phrase.
struct Variant {
  std::string text;
  Group members = {};
};

// Splits a group by phrase, the most common first. `text_of` is expensive, so it is called once for each distinct key:
// members with equal keys must have equal texts.
template <class KeyOf, class TextOf>
std::vector<Variant> variants_of(std::span<const Member> group, KeyOf key_of, TextOf text_of) {
  std::map<decltype(key_of(group[0])), std::size_t> by_key;
  std::map<std::string, std::size_t> by_text;
  std::vector<Variant> variants;
  for (const Member& member : group) {
    const auto [entry, is_new] = by_key.try_emplace(key_of(member));
    if (is_new) {
      const auto [known, is_new_text] = by_text.try_emplace(text_of(member), variants.size());
      if (is_new_text) variants.push_back({known->first});
      entry->second = known->second;
    }
    variants[entry->second].members.push_back(member);
  }
  std::stable_sort(variants.begin(), variants.end(),
                   [](const Variant& a, const Variant& b) { return a.members.size() > b.members.size(); });
  return variants;
}

// A task counts as running even while it is in a blocking call. Its thread's wait then says what it waits for.
Member waiter_of(Member member) {
  const std::optional<Actor> thread = member.graph->thread_of(member.actor);
  return member.activity().running && thread ? Member{member.graph, *thread} : member;
}

const std::optional<DumpedWait>& wait_of(Member member) { return waiter_of(member).activity().wait; }
const Holders& holders_of(Member member) { return member.graph->holders(waiter_of(member).actor); }
bool is_timed(Member member) { return member.graph->is_timed(waiter_of(member).actor); }

Group holders_of(std::span<const Member> waiters) {
  std::set<const Holders*> seen;
  std::set<Member> all;
  for (const Member& waiter : waiters) {
    if (!seen.insert(&holders_of(waiter)).second) continue;
    for (const Actor actor : holders_of(waiter).actors) all.insert({waiter.graph, actor});
  }
  return {all.begin(), all.end()};
}

std::string with_holders(const DumpedWait& wait, const std::string& names, bool is_one) {
  if (wait.pool != 0) return fmt::format("{} run by {}", printable(wait.what), names);
  switch (wait.kind) {
    case WaitKind::Task: return "for " + names;
    case WaitKind::Future: return fmt::format("{} that {} work{} on", printable(wait.what), names, is_one ? "s" : "");
    case WaitKind::Join:
      return fmt::format("for the end of {}{}", names,
                         wait.object == python::kExitOfProcess ? " before the process exits" : "");
    default: return fmt::format("{} held by {}", printable(wait.what), names);
  }
}

bool holds_it_itself(Member member) {
  return holders_of(member).actors.size() == 1 && holders_of(member).actors[0] == waiter_of(member).actor;
}

// The text that follows "waits ", such as "for a lock".
std::string object_of(Member member) {
  const DumpedWait& wait = *wait_of(member);
  const Group holders = holders_of({&member, 1});
  std::string text = printable(wait.what);
  if (holders_of(member).has_ended) {
    text += " held by a thread that has ended";
    if (member.graph->dump().is_fork) text += " or was left behind at the fork";
  } else if (!holders.empty()) {
    text = with_holders(wait, holds_it_itself(member) ? "itself" : name_or_count(holders), holders.size() == 1);
  } else if (wait.kind == WaitKind::Lock) {
    text += " whose holder is not known";
  }
  return fmt::format("{}{}{}", wait.is_uninterruptible ? "uninterruptibly " : "", text,
                     is_timed(member) ? " (with a time-out)" : "");
}

std::string predicate_of(Member member, bool plural) {
  if (member.has_ended()) return plural ? "have ended" : "has ended";
  if (wait_of(member)) return (plural ? "wait " : "waits ") + object_of(member);
  if (member.activity().running) return plural ? "run" : "runs";
  return fmt::format("{} in a state that is not known", plural ? "are" : "is");
}

// Everything about a member's wait except its holders, for comparisons.
auto terms_of(Member member) {
  const std::optional<DumpedWait>& wait = wait_of(member);
  return std::tuple(wait ? std::string_view(wait->what) : std::string_view(), wait && wait->is_uninterruptible,
                    is_timed(member), member.activity().running, member.has_ended(), holds_it_itself(member));
}

template <class Test>
bool all_of(std::span<const Member> group, Test test) {
  return std::all_of(group.begin(), group.end(), test);
}

// For a group whose waits differ only in their holders.
std::string with_various_holders(std::span<const Member> group, bool are_worded_alike) {
  const bool is_one = all_of(group, [](Member next) { return holders_of(next).actors.size() == 1; });
  const std::string names = are_worded_alike && !is_one
                                ? name_or_count(holders_of(group.first(1)))
                                : (is_one ? "one of " : "some of ") + name_or_count(holders_of(group));
  return fmt::format("wait, each {}{}", with_holders(*wait_of(group[0]), names, is_one),
                     is_timed(group[0]) ? " (with a time-out)" : "");
}

std::string itemized(std::span<const Member> group, const std::vector<Variant>& variants) {
  const bool all_wait = all_of(group, [](Member next) { return wait_of(next).has_value(); });
  const bool is_one_kind =
      all_wait && all_of(group, [&](Member next) { return wait_of(next)->kind == wait_of(group[0])->kind; });
  std::vector<std::string> items;
  std::size_t left = group.size();
  for (const auto& [text, members] : std::span(variants).first(std::min(variants.size(), kMaxVariantsNamed))) {
    items.push_back(name_or_count(members) + ' ' +
                    (all_wait ? object_of(members[0]) : predicate_of(members[0], members.size() > 1)));
    left -= members.size();
  }
  if (left > 0) items.push_back(fmt::format("{} otherwise", with_commas(left)));
  return fmt::format("{}{} ({})", all_wait ? "wait" : "differ",
                     is_one_kind ? kKindsOfWait.at(static_cast<std::size_t>(wait_of(group[0])->kind)) : "",
                     fmt::join(items, "; "));
}

std::string waits_of(std::span<const Member> group) {
  const std::vector<Variant> variants = variants_of(
      group, [](Member member) { return std::pair(terms_of(member), &holders_of(member)); },
      [&](Member member) { return predicate_of(member, group.size() > 1); });
  const bool differ_only_in_holders = all_of(group, [&](Member next) {
    return !holders_of(next).actors.empty() && !holds_it_itself(next) && terms_of(next) == terms_of(group[0]);
  });
  if (!differ_only_in_holders) return variants.size() == 1 ? variants[0].text : itemized(group, variants);
  // Equal phrases, such as "held by MainThread", may refer to a different holder in each process.
  const bool is_shared = variants.size() == 1 && holders_of(group).size() == holders_of(group[0]).actors.size();
  return is_shared ? variants[0].text : with_various_holders(group, variants.size() == 1);
}

// A database lists its clients by these ports, as in `pg_stat_activity.client_port`.
std::string ports_of(std::span<const Member> group) {
  std::vector<std::uint16_t> ports;
  for (const Member& member : group) {
    const std::optional<DumpedWait>& wait = wait_of(member);
    if (wait && wait->peers.link == Peers::Link::Connection && wait->peers.local_port != 0)
      ports.push_back(wait->peers.local_port);
  }
  if (ports.empty()) return {};
  const auto port = [&](std::size_t index) { return std::to_string(ports[index]); };
  return fmt::format(", from port{} {}", ports.size() > 1 ? "s" : "",
                     abridged_list(ports.size(), kMaxVariantsNamed, port));
}

}  // namespace

std::string name_of(const WaitGraph& graph, Actor actor) {
  if (const DumpedTask* task = graph.task(actor)) {
    return task->is_greenlet ? fmt::format("greenlet {} {:#x}", printable(task->name), task->id)
                             : "task " + printable(task->name);
  }
  const DumpedThread& thread = graph.dump().threads[actor];
  if (const Dump& dump = graph.dump(); dump.python.empty()) {
    return fmt::format("{}process {} ({})", dump.threads.size() > 1 ? fmt::format("thread {} of ", thread.tid) : "",
                       dump.pid, printable(dump.command_line));
  }
  if (!thread.name) return fmt::format("thread {}", thread.tid);
  return printable(*thread.name) + (graph.has_namesake(thread) ? fmt::format(" ({})", thread.tid) : "");
}

std::string name_or_count(std::span<const Member> group) {
  if (group.size() == 1) return name_of(*group[0].graph, group[0].actor);
  const auto noun = [&](Member member) -> std::string_view {
    const DumpedTask* task = member.graph->task(member.actor);
    return task == nullptr ? "threads" : task->is_greenlet ? "greenlets" : "tasks";
  };
  const bool alike = all_of(group, [&](Member member) { return noun(member) == noun(group[0]); });
  return fmt::format("{} {}", with_commas(group.size()), alike ? noun(group[0]) : "threads and tasks");
}

std::string predicate_of(std::span<const Member> group) { return waits_of(group) + ports_of(group); }

std::string requests_of(std::span<const Member> group) {
  constexpr std::size_t kMaxNamed = 3;
  std::map<std::string, std::size_t> counts;
  for (const Member& member : group) {
    for (const auto& [key, name] : member.activity().requests)
      ++counts[(key == kRouteTag ? "" : std::string(key) + ' ') + printable(name)];
  }
  std::vector<std::pair<std::string, std::size_t>> ranked(counts.begin(), counts.end());
  std::stable_sort(ranked.begin(), ranked.end(), [](const auto& a, const auto& b) { return a.second > b.second; });
  return (ranked.empty() ? "" : " in ") + abridged_list(ranked.size(), kMaxNamed, [&](std::size_t index) {
           const auto& [name, count] = ranked[index];
           return count == group.size() ? name : name + " (" + with_commas(count) + ')';
         });
}

std::string id_of(const WaitNetwork& network, const Dump& dump) {
  return std::to_string(dump.pid) +
         (network.has_several_hosts() && !dump.host.empty() ? " on " + printable(dump.host) : "");
}

std::string processes_of(const WaitNetwork& network, std::span<const Member> group) {
  constexpr std::size_t kMaxNamed = 3;
  std::set<const WaitGraph*> unique;
  for (const Member& member : group) unique.insert(member.graph);
  const std::vector<const WaitGraph*> graphs(unique.begin(), unique.end());
  const bool are_ranks = std::ranges::all_of(graphs, [&](const WaitGraph* graph) { return network.is_rank(*graph); });
  const std::string list = abridged_list(graphs.size(), kMaxNamed, [&](std::size_t index) {
    const Dump& dump = graphs[index]->dump();
    const std::string id = id_of(network, dump);
    return are_ranks ? fmt::format("{} (process {})", dump.rank.value_or(0), id) : id;
  });
  if (are_ranks) return (graphs.size() > 1 ? "Ranks " : "Rank ") + list;
  return (graphs.size() > 1 ? "Processes " : "Process ") + list;
}

std::string age_text(Duration age) {
  const double seconds = std::chrono::duration<double>(age).count();
  if (seconds < 10) return fmt::format("{:.1f} s", seconds);
  if (seconds < 120) return fmt::format("{:.0f} s", seconds);
  return seconds < 7200 ? fmt::format("{:.0f} min", seconds / 60) : fmt::format("{:.1f} h", seconds / 3600);
}

std::string activity_key(Member member) {
  const Activity& activity = member.activity();
  const DumpedFrame* frame = most_relevant_frame(*activity.frames);
  const int kind = activity.wait ? static_cast<int>(activity.wait->kind) : -1;
  const bool is_task = member.thread() == nullptr;
  return frame == nullptr
             ? fmt::format("{} {} {}", is_task, kind, member.graph->dump().python.empty())
             : fmt::format("{} {} {}:{} {}", is_task, kind, frame->file, frame->position.line, frame->function);
}

const DumpedFrame* most_relevant_frame(const Frames& frames) {
  const auto innermost = [&](auto is_wanted) -> const DumpedFrame* {
    const auto found = std::find_if(frames.rbegin(), frames.rend(), [&](const DumpedFrame& frame) {
      return frame.kind == FrameKind::Python && !frame.is_inherited && is_wanted(frame.file);
    });
    return found == frames.rend() ? nullptr : &*found;
  };
  const DumpedFrame* own = innermost([](std::string_view file) { return !is_in_library(file); });
  const DumpedFrame* packaged = innermost(is_in_package);
  const auto outermost =
      std::find_if(frames.begin(), frames.end(), [](const auto& frame) { return frame.kind == FrameKind::Python; });
  // A server's launcher script, such as bin/gunicorn, does not count as the program's own code.
  if (own != nullptr && !(packaged != nullptr && own->file.find("/bin/") != std::string::npos && own == &*outermost))
    return own;
  return packaged != nullptr ? packaged : innermost([](std::string_view /*file*/) { return true; });
}

std::string source_of(const Dump& dump, const DumpedFrame& frame) {
  return printable(cut_to(text_of_line(excerpt_in(dump.sources, frame.file), frame.position.line), kMaxLineLength));
}

std::string place_of(std::span<const Member> group) {
  const std::vector<Variant> places = variants_of(
      group, [](Member member) { return member.activity().frames.get(); },
      [](Member member) { return place_of(member.graph->dump(), most_relevant_frame(*member.activity().frames)); });
  const auto& [text, members] = places[0];
  if (places.size() == 1) return text;
  if (members.size() == 1 || text.empty()) return fmt::format(", at {} different places", with_commas(places.size()));
  return fmt::format(", {} of them{}", with_commas(members.size()), text.substr(1));
}

std::string place_of(const Dump& dump, const DumpedFrame* frame) {
  if (frame == nullptr) return "";
  const std::string source = source_of(dump, *frame);
  return fmt::format(", at {}{} in {}{}{}", printable(base_name(frame->file)),
                     frame->position.line < 0 ? "" : fmt::format(":{}", frame->position.line),
                     printable(frame->function), source.empty() ? "" : ": ", source);
}

}  // namespace pystack
