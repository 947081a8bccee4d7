#include "cli/duration.h"

#include <fmt/chrono.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <iomanip>
#include <sstream>
#include <string>
#include <utility>

namespace pystack::cli {

std::optional<Duration> parse_duration(std::string_view text) {
  constexpr double kMaxSeconds = 10 * 365.25 * 86400;
  constexpr std::array<std::pair<std::string_view, double>, 5> kUnits{
      {{"", 1}, {"s", 1}, {"ms", 1e-3}, {"m", 60}, {"h", 3600}}};

  // Apple's library has no `from_chars` for a double before macOS 26.
  const std::string digits(text.substr(0, text.find_first_not_of("0123456789.eE+-")));
  char* end = nullptr;
  const double number = std::strtod(digits.c_str(), &end);
  text.remove_prefix(static_cast<std::size_t>(end - digits.c_str()));
  for (const auto& [unit, scale] : kUnits) {
    const std::chrono::duration<double> seconds(number * scale);
    if (text == unit && seconds.count() > 0 && seconds.count() <= kMaxSeconds)
      return std::max(std::chrono::round<Duration>(seconds), Duration(1));
  }
  return std::nullopt;
}

std::optional<Duration> parse_moment(std::string_view text, std::chrono::sys_time<Duration> start) {
  using namespace std::chrono;
  if (text.find(':') == std::string_view::npos) return text == "0" ? Duration() : parse_duration(text);
  const bool is_utc = text.ends_with('Z');
  text.remove_suffix(is_utc ? 1 : 0);
  const bool has_date = text.find('-') != std::string_view::npos;
  const std::time_t began = floor<seconds>(start).time_since_epoch().count();
  std::tm parts = is_utc ? fmt::gmtime(began) : fmt::localtime(began);
  parts.tm_sec = 0;
  parts.tm_isdst = -1;
  std::string whole(text);
  std::replace(whole.begin(), whole.end(), ' ', 'T');
  const bool has_seconds = std::count(text.begin(), text.end(), ':') > 1;
  const std::string format = std::string(has_date ? "%Y-%m-%dT" : "") + (has_seconds ? "%H:%M:%S" : "%H:%M");
  std::istringstream in(whole + '$');
  if (!(in >> std::get_time(&parts, format.c_str())) || in.get() != '$') return std::nullopt;
  const year_month_day date(year(parts.tm_year + 1900), month(static_cast<unsigned>(parts.tm_mon + 1)),
                            day(static_cast<unsigned>(parts.tm_mday)));
  if (!date.ok() || date.year() < year(1970) || date.year() > year(2200)) return std::nullopt;
  const sys_seconds moment = is_utc
                                 ? sys_days(date) + hours(parts.tm_hour) + minutes(parts.tm_min) + seconds(parts.tm_sec)
                                 : sys_seconds(seconds(std::mktime(&parts)));
  const Duration offset = moment - start;
  return has_date ? offset : offset - round<days>(offset);
}

}  // namespace pystack::cli
