#include <fmt/format.h>
#include <tsl/robin_map.h>

#include <algorithm>
#include <cmath>
#include <deque>

#include "base/prefetch.h"
#include "base/source_text.h"
#include "formats/collapsed/austin.h"
#include "formats/collapsed/stacks.h"
#include "formats/collapsed/titles.h"
#include "formats/reading/amounts.h"
#include "formats/reading/builder.h"
#include "formats/reading/number.h"
#include "formats/reading/readers.h"
#include "formats/reading/refusal.h"
#include "formats/reading/stack_labels.h"
#include "formats/reading/words.h"

namespace pystack::input {
namespace {

using Text = std::string_view;

constexpr std::size_t kNowhere = Text::npos;
constexpr std::size_t kLongestLine = std::size_t{1} << 27;
constexpr std::size_t kRecent = 1 << 17;

constexpr const char* kOneCount =
    "Give each line one count, without spaces. If difffolded wrote it, give `diff` the two files that it compared.";

struct Count {
  std::uint64_t whole = 0;
  double fraction = 0;  // Holds the entire count, instead of `whole`, if it is not an integer.
};

std::optional<Count> count_in(Text word) {
  if (const auto whole = number_in<std::uint64_t>(word)) return Count{*whole};
  const std::optional<double> number = decimal_in(word);
  if (!number) return std::nullopt;
  if (*number != std::floor(*number)) return Count{0, *number};
  return Count{static_cast<std::uint64_t>(std::min(*number, 1e18))};
}

class Reader {
 public:
  explicit Reader(Warnings& warnings) : warnings_(warnings) {}

  void read_line(Text whole) {
    ++line_number_;
    whole = without_byte_order_mark(whole);
    const Text line = trimmed(whole);
    if (line.empty()) return;
    if (line.starts_with('#')) return read_comment(trimmed(line.substr(1)));
    const Text stack = without_last_word(line);
    const auto count = count_of(line);
    const CollapsedTitles::Line placed{line, line_number_, stack_lines_};
    if (!count || (stack.empty() && !is_blank(whole.front()))) return titles_.take_header(placed);
    if (!titles_.hold_back(placed, stack)) read_stack(stack, *count);
  }

  // The current line, for the message of a Refusal.
  [[nodiscard]] std::uint64_t line_number() const { return line_number_; }

  Profile finish() {
    const auto is_known_frame = [&](Text text) { return known_.contains(text); };
    for (const CollapsedTitles::Line& line : titles_.settle(stack_lines_, is_known_frame, warnings_)) {
      line_number_ = line.number;
      read_stack(without_last_word(line.text), count_of(line.text).value_or(Count()));
    }
    if (two_number_lines_ > 0 && two_number_lines_ == stack_lines_) {
      throw LineRefusal(1, fmt::format("every line ends in two numbers. {}", kOneCount));
    }
    if (numbered_name_) {
      warnings_.push_back(fmt::format("line {}: {} is read as a name that ends in a number. {}", numbered_name_->number,
                                      quoted_end(numbered_name_->text), kOneCount));
    }
    Profile& profile = builder_.profile;
    if (!fractions_.empty()) {
      count_fractions();
    } else if (austin_) {
      austin_->describe(profile);
    }
    weigh_counts(profile);
    return std::move(profile);
  }

 private:
  using Entry = StackLabels::Entry;

  struct Part {
    Text text;
    Entry entry;
  };
  struct Changed {
    Text text;
    std::size_t hash = 0;
  };
  struct Line {
    std::string text;
    std::uint64_t number = 0;
  };

  [[nodiscard]] std::optional<Count> count_of(Text line) const {
    return count_in(austin_ ? austin_->time_in(last_word(line)) : last_word(line));
  }

  void read_comment(Text comment) {
    const std::size_t colon = comment.find(':');
    if (colon == kNowhere) return;
    if (comment.starts_with("austin:") && !austin_) austin_.emplace();
    if (austin_) austin_->take_comment(comment.substr(0, colon), trimmed(comment.substr(colon + 1)));
  }

  // A number before the count is either another count, as difffolded writes, or the end of a name, as in `step 2`.
  void check_last_frame(Text frame) {
    if (!is_digit(frame.back()) || without_last_word(frame).empty() || !count_in(last_word(frame))) return;
    const StackTable& stacks = builder_.profile.stacks;
    if (stacks.function(stacks.frame(frames_.back()).function).kind == FrameKind::Group) return;
    const CollapsedFrame before = parse_frame(without_last_word(frame));
    if (before.has_location() || before.function.kind == FrameKind::Marker) {
      throw Refusal(fmt::format("{} is followed by a second number. {}", quoted_end(frame), kOneCount));
    }
    ++two_number_lines_;
    if (!numbered_name_) numbered_name_ = {std::string(frame), line_number_};
  }

  Part look_up(Text text) {
    if (const auto known = known_.find(text); known != known_.end()) return {known->first, known->second};
    Builder::check(known_.size() + 1, Builder::kMostItems, "frames");
    const Text kept = texts_.emplace_back(builder_.keep(text));
    CollapsedFrame parsed = parse_frame(kept);
    titles_.note_frame(kept, parsed);
    return {kept, known_[kept] = labels_.add(std::move(parsed))};
  }

  // Each loop does one step for all the frames, so that their cache misses overlap.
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

  void read_stack(Text stack, Count count) {
    ++stack_lines_;
    split(with_lines_joined(stack, joined_));
    entries_.clear();
    for (const Part& part : parts_) entries_.push_back(part.entry);
    const TagSetId thread = labels_.resolve(entries_, frames_);
    if (!frames_.empty() && !stack.ends_with(';')) check_last_frame(parts_.back().text);
    Profile& profile = builder_.profile;
    const StackId interned = frames_.empty() ? builder_.add(thread, {}, {}) : stacks_.intern(profile.stacks, frames_);
    Builder::check(profile.stacks.stack_count(), Builder::kMostNodes, "distinct stacks and callers");
    if (count.fraction > 0) return fractions_.add({thread, interned}, count.fraction);
    builder_.add({thread, interned}, counted(austin_ ? austin_->count_for(count.whole) : count.whole));
  }

  // If any count is fractional, the integer counts are treated as weights too.
  void count_fractions() {
    Profile& profile = builder_.profile;
    profile.for_each([&](SampleKey key, Tally tally) { fractions_.add(key, tally.weight); });
    profile.clear_samples();
    const int decimals = fractions_.decimals_needed(kMostDecimals);
    fractions_.add_to(profile, std::pow(10.0, decimals));
    profile.recording.amounts = Amounts{decimals};
  }

  Warnings& warnings_;
  Builder builder_;
  StackLabels labels_{builder_};
  std::optional<AustinRun> austin_;
  AmountSums fractions_;

  std::uint64_t line_number_ = 0;
  std::uint64_t stack_lines_ = 0;
  std::uint64_t two_number_lines_ = 0;
  std::optional<Line> numbered_name_;  // The first line whose last name ends in a number.
  CollapsedTitles titles_;

  std::deque<std::string> texts_;
  tsl::robin_map<Text, Entry> known_;
  std::vector<Part> parts_;  // The previous line's frames, which the next line mostly repeats.
  std::vector<Changed> changed_;
  // A cache of `known_`, indexed by hash. Unlike a look-up in `known_`, one here can be split into prefetch and use.
  std::vector<Part> recent_{kRecent};
  std::string joined_;
  std::vector<Entry> entries_;
  std::vector<FrameId> frames_;
  StackCache stacks_;
};

}  // namespace

Profile read_collapsed(std::string head, ByteSource& rest, Warnings& warnings) {
  Reader reader(warnings);
  std::string pending = std::move(head);
  // Carriage returns count as line ends only if the file has no line feed.
  const char line_end = pending.find('\n') == kNowhere && pending.find('\r') < pending.size() - 1 ? '\r' : '\n';
  bool is_between_lines = false;
  try {
    for (std::size_t searched = 0;;) {
      std::size_t start = 0;
      for (std::size_t end = 0; (end = pending.find(line_end, std::max(start, searched))) != kNowhere;) {
        const Text line = Text(pending).substr(start, end - start);
        reader.read_line(line.substr(0, line.find_last_not_of('\r') + 1));
        start = end + 1;
      }
      pending.erase(0, start);
      searched = pending.size();
      is_between_lines = true;
      Builder::check(searched, kLongestLine, "bytes in the line");
      const bool has_more = rest.read_more(pending);
      is_between_lines = false;
      if (has_more) continue;
      if (pending.empty()) return reader.finish();
      pending += line_end;
    }
  } catch (const LineRefusal& refusal) {
    throw Refusal(fmt::format("line {}: {}", refusal.line, refusal.what()));
  } catch (const Refusal& refusal) {
    throw Refusal(fmt::format("line {}: {}", reader.line_number() + (is_between_lines ? 1 : 0), refusal.what()));
  }
}

}  // namespace pystack::input
