#include "formats/collapsed/titles.h"

#include <fmt/format.h>

#include <algorithm>

#include "formats/reading/words.h"

namespace pystack::input {
namespace {

using Text = std::string_view;

// A file with more or longer lines of prose than this is not a profile with a title.
constexpr std::size_t kMostLines = 16;
constexpr std::size_t kLongestLine = 500;

[[noreturn]] void refuse(std::uint64_t number, Text line) {
  throw LineRefusal(
      number,
      fmt::format(
          "{} does not end in a space and a count. A collapsed line is `frame;frame 12`: mend or remove this one.",
          quoted_end(line)));
}

bool has_blank(Text text) { return last_word(text) != text; }

bool is_bare(const CollapsedFrame& frame) {
  return frame.role == CollapsedFrame::Role::Function && frame.function.kind != FrameKind::Marker &&
         !frame.has_location();
}

// Whether the text could be a sentence or column names, and has none of the syntax of a stack.
bool may_be_prose(Text text) {
  if (text.size() > kLongestLine || contains(text, ";")) return false;
  const CollapsedFrame frame = parse_frame(text);
  const Function& function = frame.function;
  // A remark in brackets, as in `Profile of the shop (v1.2)`, parses as a native frame.
  const bool has_aside = function.kind == FrameKind::Native && function.file.empty() && has_blank(function.name) &&
                         function.name.find_first_of("(:<") == Text::npos;
  return is_bare(frame) || has_aside;
}

}  // namespace

// A header comes before the stacks, and is repeated wherever files were concatenated.
void CollapsedTitles::take_header(const Line& line) {
  if (std::any_of(headers_.begin(), headers_.end(), [&](const Kept& known) { return known.text == line.text; })) return;
  if (line.stacks_before > 0 || !may_be_prose(line.text) || !may_be_prose(without_last_word(line.text))) {
    refuse(line.number, line.text);
  }
  if (headers_.size() == kMostLines) refuse(headers_[0].number, headers_[0].text);
  headers_.push_back({std::string(line.text), line.number});
}

bool CollapsedTitles::hold_back(const Line& line, Text stack) {
  if (stack.empty() || held_back_.size() == kMostLines || !may_be_prose(stack)) return false;
  if (!is_capital(stack[0]) && !has_blank(stack)) return false;
  held_back_.push_back({std::string(line.text), line.number, line.stacks_before});
  return true;
}

void CollapsedTitles::note_frame(Text text, const CollapsedFrame& frame) {
  if (!is_bare(frame)) return;
  has_bare_names_ = true;
  has_names_with_blanks_ = has_names_with_blanks_ || has_blank(text);
}

// If the file's frames have locations, any bare name is a title. If they are bare names too, only a line of several
// words at the start or end of the file is.
bool CollapsedTitles::is_title(const Kept& line, std::uint64_t stacks) const {
  if (stacks == 0) return false;
  if (!has_bare_names_ || (!headers_.empty() && headers_.back().number > line.number)) return true;
  const bool is_at_an_end = line.stacks_before == 0 || line.stacks_before == stacks;
  return is_at_an_end && has_blank(without_last_word(line.text)) &&
         (is_capital(line.text[0]) || !has_names_with_blanks_);
}

std::vector<CollapsedTitles::Line> CollapsedTitles::settle(std::uint64_t stacks,
                                                           const std::function<bool(Text)>& is_known_frame,
                                                           Warnings& warnings) const {
  const auto warn_of = [&](const Kept& line) {
    warnings.push_back(
        fmt::format("line {}: {} is taken for a title, and left out. If it is a stack, put `;` before its count.",
                    line.number, quoted_end(line.text)));
  };
  std::vector<Line> lines;
  for (const Kept& line : held_back_) {
    if (is_title(line, stacks) && !is_known_frame(without_last_word(line.text))) {
      warn_of(line);
    } else {
      lines.push_back({line.text, line.number});
    }
  }
  for (const Kept& header : headers_) {
    const bool is_above_stacks = lines.empty() ? stacks > 0 : header.number < lines[0].number;
    if (!is_above_stacks) refuse(header.number, header.text);
    // A header that ends in a digit may be a stack with a mistyped count.
    if (is_digit(header.text.back())) warn_of(header);
  }
  return lines;
}

}  // namespace pystack::input
