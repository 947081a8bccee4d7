#include <fmt/format.h>
#include <tsl/robin_map.h>

#include <algorithm>
#include <cmath>
#include <deque>

#include "base/prefetch.h"
#include "base/source_text.h"
#include "input/austin.h"
#include "input/builder.h"
#include "input/collapsed_stacks.h"
#include "input/number.h"
#include "input/readers.h"
#include "input/refusal.h"
#include "input/stack_labels.h"
#include "input/weights.h"
#include "input/words.h"

namespace pystack::input {
namespace {

using Role = CollapsedFrame::Role;
using Text = std::string_view;

constexpr std::size_t kNowhere = Text::npos;
constexpr std::size_t kLongestLine = std::size_t{1} << 27;
constexpr std::size_t kRecent = 1 << 17;

// A file with more lines of prose than this, or with longer ones, is something else than a profile with a title.
constexpr std::size_t kMostHeadings = 16;
constexpr std::size_t kLongestHeading = 500;

constexpr const char* kOneCount =
    "Give each line one count, without spaces. If difffolded wrote it, give `diff` the two files that it compared.";

struct Count {
  std::uint64_t whole = 0;
  double fraction = 0;  // In place of `whole`: all of a count that has a fraction.
};

std::optional<Count> count_in(Text word) {
  if (const auto whole = number_in<std::uint64_t>(word)) return Count{*whole};
  const std::optional<double> number = decimal_in(word);
  if (!number) return std::nullopt;
  if (*number != std::floor(*number)) return Count{0, *number};
  return Count{static_cast<std::uint64_t>(std::min(*number, 1e18))};
}

std::string lacks_count(Text line) {
  return fmt::format(
      "{} does not end in a space and a count. A collapsed line is `frame;frame 12`: mend or remove this one.",
      quoted_end(line));
}

bool is_bare(const CollapsedFrame& frame) {
  return frame.role == Role::Function && frame.function.kind != FrameKind::Marker && !frame.has_location();
}

// Whether it could be a sentence or the names of columns, and has nothing that only a stack has.
bool may_be_prose(Text text) {
  if (text.size() > kLongestHeading || contains(text, ";")) return false;
  const CollapsedFrame frame = parse_frame(text);
  const Function& function = frame.function;
  // As in `Profile of the shop (v1.2)`.
  const bool has_aside =
      function.file.empty() && contains(function.name, " ") && function.name.find_first_of("(:<") == kNowhere;
  return is_bare(frame) || (function.kind == FrameKind::Native && has_aside);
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
    const auto count = count_in(austin_ ? austin_->time_in(last_word(line)) : last_word(line));
    if (!count || (stack.empty() && !is_blank(whole.front()))) return read_heading(line);
    if (may_be_title(stack) && titles_.size() < kMostHeadings) {
      titles_.push_back({std::string(stack), std::string(line), *count, line_number_, stack_lines_});
    } else {
      read_stack(stack, *count);
    }
  }

  // The line at which a refusal arose.
  [[nodiscard]] std::uint64_t line_number() const { return line_number_; }

  Profile finish() {
    settle_titles();
    if (stack_lines_ == 0 && !headings_.empty()) refuse(headings_[0].number, lacks_count(headings_[0].text));
    if (two_number_lines_ > 0 && two_number_lines_ == stack_lines_) {
      refuse(1, fmt::format("every line ends in two numbers. {}", kOneCount));
    }
    if (numbered_name_) {
      warnings_.push_back(fmt::format("line {}: {} is read as a name that ends in a number. {}", numbered_name_->number,
                                      quoted_end(numbered_name_->text), kOneCount));
    }
    for (const Line& heading : headings_) {
      if (is_digit(heading.text.back())) warn_of_title(heading.number, heading.text);
    }
    Profile& profile = builder_.profile;
    if (!fractions_.empty()) {
      count_fractions();
    } else if (austin_) {
      austin_->describe(profile);
    }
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

  // A line such as `Profile of run 2026` or `Total 40`, which may as well be a stack of one frame.
  struct Title {
    std::string name;
    std::string line;
    Count count;
    std::uint64_t number = 0;
    std::uint64_t stacks_before = 0;
  };

  [[noreturn]] void refuse(std::uint64_t line_number, const std::string& why) {
    line_number_ = line_number;
    throw Refusal(why);
  }

  void read_comment(Text comment) {
    const std::size_t colon = comment.find(':');
    if (colon == kNowhere) return;
    if (comment.starts_with("austin:") && !austin_) austin_.emplace();
    if (austin_) austin_->take_comment(comment.substr(0, colon), trimmed(comment.substr(colon + 1)));
  }

  // A line without a count may stand above the stacks, and again where files were joined.
  void read_heading(Text line) {
    if (std::any_of(headings_.begin(), headings_.end(), [&](const Line& known) { return known.text == line; })) return;
    if (stack_lines_ > 0 || !may_be_prose(line) || !may_be_prose(without_last_word(line))) {
      throw Refusal(lacks_count(line));
    }
    if (headings_.size() == kMostHeadings) refuse(headings_[0].number, lacks_count(headings_[0].text));
    headings_.push_back({std::string(line), line_number_});
  }

  static bool may_be_title(Text stack) {
    return !stack.empty() && may_be_prose(stack) && (is_capital(stack[0]) || last_word(stack) != stack);
  }

  // Such a line is a stack unless no other stack of the file has a name like it.
  void settle_titles() {
    const std::uint64_t stacks = stack_lines_;
    const auto is_title = [&](const Title& title) {
      if (stacks == 0 || known_.contains(title.name)) return false;
      const bool is_at_an_end = title.stacks_before == 0 || title.stacks_before == stacks;
      return !has_bare_names_ || (is_at_an_end && last_word(title.name) != title.name && !has_names_with_blanks_);
    };
    std::erase_if(titles_, [&](const Title& title) {
      if (is_title(title)) warn_of_title(title.number, title.line);
      return is_title(title);
    });
    for (const Title& title : titles_) {
      for (const Line& heading : headings_) {
        if (heading.number > title.number) refuse(heading.number, lacks_count(heading.text));
      }
      line_number_ = title.number;
      read_stack(title.name, title.count);
    }
  }

  void warn_of_title(std::uint64_t number, Text line) {
    warnings_.push_back(
        fmt::format("line {}: {} is taken for a title, and left out. If it is a stack, put `;` before its count.",
                    number, quoted_end(line)));
  }

  // A second number is a second count, as difffolded writes, or the end of a name, as in `step 2`.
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
    if (is_bare(parsed)) {
      has_bare_names_ = true;
      has_names_with_blanks_ = has_names_with_blanks_ || last_word(kept) != kept;
    }
    return {kept, known_[kept] = labels_.add(std::move(parsed))};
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

  void read_stack(Text stack, Count count) {
    ++stack_lines_;
    split(with_lines_joined(stack, joined_));
    entries_.clear();
    for (const Part& part : parts_) entries_.push_back(part.entry);
    const ThreadIndex thread = labels_.resolve(entries_, frames_);
    if (!frames_.empty() && !stack.ends_with(';')) check_last_frame(parts_.back().text);
    Profile& profile = builder_.profile;
    const StackId interned = frames_.empty() ? builder_.add(thread, {}, 0) : stacks_.intern(profile.stacks, frames_);
    Builder::check(profile.stacks.stack_count(), Builder::kMostNodes, "distinct stacks and callers");
    if (count.fraction > 0) return fractions_.add(thread, interned, count.fraction);
    const std::uint64_t samples = austin_ ? austin_->count_for(count.whole) : count.whole;
    Builder::check(samples, Profile::kMostSamples, "samples");
    Builder::check(profile.sample_count() + samples, Profile::kMostSamples, "samples");
    if (samples > 0) profile.add(thread, interned, samples);
  }

  // If one count has a fraction, the whole ones are weights too.
  void count_fractions() {
    Profile& profile = builder_.profile;
    profile.for_each([&](ThreadIndex thread, StackId stack, std::uint64_t count) {
      fractions_.add(thread, stack, static_cast<double>(count));
    });
    profile.clear_samples();
    const int decimals = fractions_.decimals_needed(kMostDecimals);
    fractions_.add_to(profile, std::pow(10.0, decimals));
    profile.recording.weights = Weights{decimals};
  }

  Warnings& warnings_;
  Builder builder_;
  StackLabels labels_{builder_};
  std::optional<AustinRun> austin_;
  WeightSums fractions_;

  std::uint64_t line_number_ = 0;
  std::uint64_t stack_lines_ = 0;
  std::uint64_t two_number_lines_ = 0;
  std::optional<Line> numbered_name_;  // The first.
  std::vector<Line> headings_;
  std::vector<Title> titles_;
  bool has_bare_names_ = false;
  bool has_names_with_blanks_ = false;

  std::deque<std::string> texts_;
  tsl::robin_map<Text, Entry> known_;
  std::vector<Part> parts_;  // Of the last line, which the next one mostly repeats.
  std::vector<Changed> changed_;
  std::vector<Part> recent_{kRecent};  // By their hash. `known_` has them all, but a look-up there cannot be split.
  std::string joined_;
  std::vector<Entry> entries_;
  std::vector<FrameId> frames_;
  StackCache stacks_;
};

}  // namespace

Profile read_collapsed(std::string head, ByteSource& rest, Warnings& warnings) {
  Reader reader(warnings);
  std::string pending = std::move(head);
  // Only a file without a single line feed has its lines ended by carriage returns.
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
  } catch (const Refusal& refusal) {
    throw Refusal(fmt::format("line {}: {}", reader.line_number() + (is_between_lines ? 1 : 0), refusal.what()));
  }
}

}  // namespace pystack::input
