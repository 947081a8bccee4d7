#include "profile/compare/line_matcher.h"

#include <algorithm>
#include <cstdint>

#include "profile/excerpts.h"

namespace pystack {
namespace {

// Past this product of the two numbers of lines, they are matched by their distance from the function's start alone.
constexpr std::size_t kMaxPairs = 1 << 20;

// Null if no line with that number was sampled.
const FunctionLines::Line* line_at(const FunctionLines& function, std::int64_t number) {
  const auto found = std::ranges::lower_bound(function.sampled, number, {}, &FunctionLines::Line::number);
  return found != function.sampled.end() && found->number == number ? &*found : nullptr;
}

// How far the function has moved. A file that does not say where it starts shows that by its first sampled line.
std::int64_t shift_of_start(const FunctionLines& before, const FunctionLines& after) {
  if (before.first_line > 0 && after.first_line > 0) return std::int64_t{after.first_line} - before.first_line;
  const auto has_stayed = [&](const FunctionLines::Line& line) { return line_at(after, line.number) != nullptr; };
  const auto stayed = static_cast<std::size_t>(std::ranges::count_if(before.sampled, has_stayed));
  const bool has_moved = stayed < std::min(before.sampled.size(), after.sampled.size());
  return has_moved ? std::int64_t{after.sampled[0].number} - before.sampled[0].number : 0;
}

bool share_a_callee(const FunctionLines::Line& one, const FunctionLines::Line& other) {
  return std::ranges::any_of(one.callees, [&](FunctionId id) { return other.callees.contains(id); });
}

std::vector<std::string_view> texts_of(const FunctionLines& function) {
  std::vector<std::string_view> texts;
  texts.reserve(function.sampled.size());
  for (const FunctionLines::Line& line : function.sampled) texts.push_back(text_of_line(function.text, line.number));
  return texts;
}

// Pairs the lines that have the same text or callee, in their order, with the greatest sum of likeness.
std::vector<int> align(const FunctionLines& before, const FunctionLines& after, std::int64_t shift) {
  const std::size_t rows = before.sampled.size();
  const std::size_t columns = after.sampled.size();
  std::vector<int> numbers(rows, kNoLine);
  if (rows * columns > kMaxPairs) return numbers;
  const std::vector<std::string_view> old_texts = texts_of(before);
  const std::vector<std::string_view> new_texts = texts_of(after);
  const auto likeness = [&](std::size_t row, std::size_t column) {
    const FunctionLines::Line& old = before.sampled[row];
    const FunctionLines::Line& now = after.sampled[column];
    const int signs =
        (!old_texts[row].empty() && old_texts[row] == new_texts[column] ? 4 : 0) + (share_a_callee(old, now) ? 2 : 0);
    return signs > 0 && old.number + shift == now.number ? signs + 1 : signs;
  };
  std::vector<int> table((rows + 1) * (columns + 1));
  const auto best = [&](std::size_t row, std::size_t column) -> int& { return table[row * (columns + 1) + column]; };
  for (std::size_t row = rows; row-- > 0;) {
    for (std::size_t column = columns; column-- > 0;) {
      best(row, column) =
          std::max({best(row + 1, column), best(row, column + 1), best(row + 1, column + 1) + likeness(row, column)});
    }
  }
  for (std::size_t row = 0, column = 0; row < rows && column < columns;) {
    if (best(row, column) == best(row + 1, column)) {
      ++row;
    } else if (best(row, column) == best(row, column + 1)) {
      ++column;
    } else {
      numbers[row++] = after.sampled[column++].number;
    }
  }
  return numbers;
}

}  // namespace

std::vector<int> match_lines(const FunctionLines& before, const FunctionLines& after) {
  const std::int64_t start_shift = shift_of_start(before, after);
  std::vector<int> numbers = align(before, after, start_shift);
  std::set<std::int64_t> taken(numbers.begin(), numbers.end());

  // Any other line has moved as far as the paired line above it, or else as the one below it.
  const auto fill = [&](std::size_t row, std::int64_t& shift) {
    const int old = before.sampled[row].number;
    if (numbers[row] != kNoLine) {
      shift = std::int64_t{numbers[row]} - old;
    } else if (old + shift > 0 && old + shift <= INT32_MAX) {
      const auto number = static_cast<int>(old + shift);
      const std::string_view text = text_of_line(before.text, old);
      const FunctionLines::Line* now = line_at(after, number);
      const bool calls_others = now != nullptr && !now->callees.empty() && !before.sampled[row].callees.empty() &&
                                !share_a_callee(before.sampled[row], *now);
      const bool is_there =
          (now != nullptr && !calls_others) || (!text.empty() && text == text_of_line(after.text, number));
      if (is_there && taken.insert(number).second) numbers[row] = number;
    }
  };
  std::int64_t shift = start_shift;
  for (std::size_t row = 0; row < numbers.size(); ++row) fill(row, shift);
  for (std::size_t row = numbers.size(); row-- > 0;) fill(row, shift);
  return numbers;
}

bool is_guess(const FunctionLines& before, const FunctionLines& after) {
  const auto has_text = [](const FunctionLines& function) {
    return function.text != nullptr && !function.text->empty();
  };
  const auto lacks_major_line = [](const FunctionLines& of, const FunctionLines& in, std::int64_t shift) {
    return std::ranges::any_of(of.sampled, [&](const FunctionLines::Line& line) {
      return line.is_major && line_at(in, line.number + shift) == nullptr;
    });
  };
  const std::int64_t shift = shift_of_start(before, after);
  return !(has_text(before) && has_text(after)) &&
         (lacks_major_line(before, after, shift) || lacks_major_line(after, before, -shift));
}

}  // namespace pystack
