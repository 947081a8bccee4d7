#include <fmt/format.h>
#include <tsl/robin_map.h>

#include <algorithm>
#include <cmath>
#include <deque>

#include "base/prefetch.h"
#include "base/source_text.h"
#include "base/text.h"
#include "input/builder.h"
#include "input/collapsed_frame.h"
#include "input/collapsed_stacks.h"
#include "input/number.h"
#include "input/readers.h"
#include "input/refusal.h"

namespace pystack::input {
namespace {

using Owner = CollapsedFrame::Owner;
using Text = std::string_view;

constexpr std::size_t kNowhere = Text::npos;
constexpr std::size_t kLongestLine = std::size_t{1} << 27;
constexpr std::size_t kRecent = 1 << 17;

bool is_blank(char next) { return next == ' ' || next == '\t'; }

Text trimmed(Text text) {
  while (!text.empty() && is_blank(text.front())) text.remove_prefix(1);
  while (!text.empty() && is_blank(text.back())) text.remove_suffix(1);
  return text;
}

// What follows the last blank.
Text last_word(Text text) { return text.substr(text.find_last_of(" \t") + 1); }

// As in `f (a.py:1) 12`. Without the line it could be a name.
bool ends_in_number(Text stack) {
  const Text word = last_word(stack);
  if (!number_in<std::uint64_t>(word)) return false;
  const Text before = trimmed(stack.substr(0, stack.size() - word.size()));
  return before.ends_with(')') && parse_frame(before.substr(before.rfind(';') + 1)).line != kNoLine;
}

std::string quoted_end(Text text) {
  constexpr std::size_t kShown = 40;
  return text.size() > kShown ? "`..." + printable(text.substr(text.size() - kShown)) + '`'
                              : '`' + printable(text) + '`';
}

// Austin writes each sample on a line of its own, with the microseconds since the one before in place of a count.
struct AustinRun {
  bool is_full = false;  // Idleness and memory follow the time.
  Mode mode = Mode::Wall;
  std::uint64_t interval = 0;
  std::uint64_t duration = 0;
  double sampled = 0;

  void take_comment(Text key, Text value) {
    if (key == "interval") interval = number_in<std::uint32_t>(value).value_or(0);
    if (key == "duration") duration = std::min(number_in<std::uint64_t>(value).value_or(0), Profile::kMostSamples);
    if (key != "mode") return;
    if (value == "memory") throw Refusal("Austin measured memory, not time. Record without its -m.");
    is_full = value == "full";
    mode = value == "cpu" ? Mode::Cpu : Mode::Wall;
  }

  std::uint64_t count_for(std::uint64_t microseconds) {
    if (interval == 0) return microseconds;
    sampled += static_cast<double>(std::max(microseconds, interval));  // The first sample comes early.
    return std::max<std::uint64_t>(microseconds / interval, 1);
  }

  void describe(Profile& profile) const {
    if (interval == 0) return;
    Recording& recording = profile.recording;
    recording.mode = mode;
    recording.rate = 1e6 / static_cast<double>(interval);
    recording.seconds = static_cast<double>(duration) / 1e6;
    const double mean = std::max(sampled / std::max(static_cast<double>(profile.sample_count()), 1.0), 1.0);
    if (sampled > 0) recording.ticks = static_cast<std::uint64_t>(std::llround(static_cast<double>(duration) / mean));
  }
};

class Reader {
 public:
  void read_line(Text whole) {
    whole = without_byte_order_mark(whole);
    const Text line = trimmed(whole);
    if (line.empty()) return;
    if (line.starts_with('#')) return read_comment(trimmed(line.substr(1)));
    const Text word = last_word(line);
    const Text stack = trimmed(line.substr(0, line.size() - word.size()));
    const auto value = number_in<std::uint64_t>(austin_ && austin_->is_full ? word.substr(0, word.find(',')) : word);
    if (!value || (stack.empty() && !is_blank(whole.front()))) {
      throw Refusal(
          fmt::format("{} does not end in a space and a whole count. A collapsed line is `frame;frame 12`: "
                      "mend or remove this one.",
                      quoted_end(line)));
    }
    if (ends_in_number(stack)) {
      throw Refusal(fmt::format("{} ends in two numbers. Give each line one count, without spaces.", quoted_end(line)));
    }
    read_stack(stack, austin_ ? austin_->count_for(*value) : *value);
  }

  Profile finish() && {
    if (austin_) austin_->describe(builder_.profile);
    return std::move(builder_.profile);
  }

 private:
  struct Known {
    FrameId frame = 0;
    std::uint32_t owner = 0;  // In `owners_`.
  };
  struct Part {
    Text text;
    Known known;
  };

  struct Changed {
    Text text;
    std::size_t hash = 0;
  };

  void read_comment(Text comment) {
    const std::size_t colon = comment.find(':');
    if (colon == kNowhere) return;
    if (comment.starts_with("austin:") && !austin_) austin_.emplace();
    if (austin_) austin_->take_comment(comment.substr(0, colon), trimmed(comment.substr(colon + 1)));
  }

  Part look_up(Text text) {
    if (const auto known = known_.find(text); known != known_.end()) return {known->first, known->second};
    Builder::check(known_.size() + 1, Builder::kMostItems, "frames");
    const Text kept = texts_.emplace_back(builder_.keep(text));
    CollapsedFrame parsed = parse_frame(kept);
    Known known{builder_.frame(builder_.profile.stacks.intern(parsed.function), parsed.line)};
    if (parsed.owner != Owner::None) {
      known.owner = static_cast<std::uint32_t>(owners_.size());
      owners_.push_back(std::move(parsed));
    }
    return {kept, known_[kept] = known};
  }

  // Each loop takes one step for all the frames, so that their waits for memory overlap.
  void split(Text stack) {
    changed_.clear();
    std::size_t depth = 0;
    while (!stack.empty()) {
      const Text whole = stack.substr(0, stack.find(';'));
      stack.remove_prefix(std::min(whole.size() + 1, stack.size()));
      const Text text = trimmed(whole);
      if (text.empty()) continue;
      if (depth == parts_.size()) {
        Builder::check(depth + 1, Builder::kMostDepth, "frames in a stack");
        parts_.emplace_back();
      }
      if (!changed_.empty() || parts_[depth].text != text) {
        changed_.push_back({text, std::hash<Text>()(text)});
        prefetch(&recent_[changed_.back().hash % kRecent]);
      }
      ++depth;
    }
    parts_.resize(depth);
    const std::span<Part> parts = std::span(parts_).last(changed_.size());
    for (std::size_t index = 0; index < parts.size(); ++index) {
      parts[index] = recent_[changed_[index].hash % kRecent];
      prefetch(parts[index].text.data());
    }
    for (std::size_t index = 0; index < parts.size(); ++index) {
      const auto& [text, hash] = changed_[index];
      if (parts[index].text != text) parts[index] = recent_[hash % kRecent] = look_up(text);
    }
  }

  void read_stack(Text stack, std::uint64_t count) {
    split(stack);
    const auto owner_at = [&](std::size_t depth) -> const CollapsedFrame& {
      return owners_[depth < parts_.size() ? parts_[depth].known.owner : 0];
    };
    // py-spy puts a process under its ancestors.
    std::size_t owners = 0;
    Pid pid = 0;
    while (owner_at(owners).owner == Owner::Process) pid = owner_at(owners++).id;
    ThreadIndex thread = kAnyThread;
    if (const CollapsedFrame& next = owner_at(owners); next.owner == Owner::Thread) {
      thread = builder_.thread(pid, next.id, next.thread_name);
      ++owners;
    }
    frames_.clear();
    for (std::size_t depth = 0; depth < parts_.size(); ++depth) {
      const bool is_lifted = thread != kAnyThread && depth < owners && owner_at(depth).is_always_written;
      if (!is_lifted) frames_.push_back(parts_[depth].known.frame);
    }
    if (frames_.empty()) {
      builder_.add(thread, frames_, count);
      return;
    }
    Profile& profile = builder_.profile;
    const StackId interned = stacks_.intern(profile.stacks, frames_);
    Builder::check(count, Profile::kMostSamples, "samples");
    Builder::check(profile.sample_count() + count, Profile::kMostSamples, "samples");
    Builder::check(profile.stacks.stack_count(), Builder::kMostNodes, "distinct stacks and callers");
    if (count > 0) profile.add(thread, interned, count);
  }

  Builder builder_;
  std::optional<AustinRun> austin_;
  std::deque<std::string> texts_;
  tsl::robin_map<Text, Known> known_;
  std::vector<CollapsedFrame> owners_{1};  // The first stands for none.
  std::vector<Part> parts_;                // Of the last line, which the next one mostly repeats.
  std::vector<Changed> changed_;
  std::vector<Part> recent_{kRecent};  // By their hash. `known_` has them all, but a look-up there cannot be split.
  std::vector<FrameId> frames_;
  StackCache stacks_;
};

}  // namespace

Profile read_collapsed(std::string head, ByteSource& rest) {
  Reader reader;
  std::string pending = std::move(head);
  // Only a file without a single line feed has its lines ended by carriage returns.
  const char line_end = pending.find('\n') == kNowhere && pending.find('\r') < pending.size() - 1 ? '\r' : '\n';
  std::uint64_t number = 1;
  try {
    for (std::size_t searched = 0;;) {
      std::size_t start = 0;
      for (std::size_t end = 0; (end = pending.find(line_end, std::max(start, searched))) != kNowhere; ++number) {
        const Text line = Text(pending).substr(start, end - start);
        reader.read_line(line.substr(0, line.find_last_not_of('\r') + 1));
        start = end + 1;
      }
      pending.erase(0, start);
      searched = pending.size();
      Builder::check(searched, kLongestLine, "bytes in the line");
      if (rest.read_more(pending)) continue;
      if (pending.empty()) return std::move(reader).finish();
      pending += line_end;
    }
  } catch (const Refusal& refusal) {
    throw Refusal(fmt::format("line {}: {}", number, refusal.what()));
  }
}

}  // namespace pystack::input
