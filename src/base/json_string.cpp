#include "base/json_string.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/text.h"

namespace pystack {

std::string json_string(std::string_view text) {
  const auto is_plain = [](char next) { return next >= ' ' && next <= '~' && next != '"' && next != '\\'; };
  if (std::all_of(text.begin(), text.end(), is_plain)) return fmt::format("\"{}\"", text);

  // The library takes only valid UTF-8, so it gets the runs between the surrogates.
  std::string result = "\"";
  std::string run;
  const auto end_run = [&] {
    const std::string quoted = nlohmann::json(std::exchange(run, {})).dump(-1, ' ', true);
    result.append(quoted, 1, quoted.size() - 2);
  };
  while (!text.empty()) {
    const char32_t code_point = take_code_point(text);
    if (is_surrogate(code_point)) {
      end_run();
      result += fmt::format("\\u{:04x}", static_cast<std::uint32_t>(code_point));
    } else {
      append_code_point(run, code_point);
    }
  }
  end_run();
  return result + '"';
}

std::string json_name(std::string_view text) { return json_string(printable(text)); }

}  // namespace pystack
