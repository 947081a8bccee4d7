#include "formats/html/page.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <map>
#include <sstream>

#include "base/text.h"
#include "formats/flame_colors.h"
#include "formats/pprof/writer.h"
#include "web/assets.h"

namespace pystack {
namespace {

std::string base64(std::string_view bytes) {
  constexpr std::string_view kDigits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::string text;
  text.reserve((bytes.size() + 2) / 3 * 4);
  for (std::size_t at = 0; at < bytes.size(); at += 3) {
    const std::size_t count = std::min<std::size_t>(3, bytes.size() - at);
    std::uint32_t group = 0;
    for (std::size_t i = 0; i < 3; ++i)
      group = group << 8 | (i < count ? static_cast<std::uint8_t>(bytes[at + i]) : 0U);
    for (std::size_t i = 0; i < 4; ++i) text += i <= count ? kDigits[group >> (18 - 6 * i) & 63] : '=';
  }
  return text;
}

// Returns the hash source by which a Content-Security-Policy allows one inline script or style.
std::string hash_source(std::string_view hex_digest) {
  std::string bytes;
  for (std::size_t at = 0; at < hex_digest.size(); at += 2) {
    std::uint8_t byte = 0;
    std::from_chars(&hex_digest[at], &hex_digest[at] + 2, byte, 16);
    bytes += static_cast<char>(byte);
  }
  return fmt::format("'sha256-{}'", base64(bytes));
}

// Writes the `FunctionFacts` object that web/report/profile.js defines. As in the pprof data, the functions of the
// tags' stacks follow those of the samples'.
void write_function_facts(const Profile& profile, JsonWriter& json) {
  std::string origins;
  std::vector<std::string> short_paths;
  std::vector<std::size_t> short_path_of;
  std::map<std::string_view, std::size_t> indexes;
  for (const StackTable* stacks : {&profile.stacks, &profile.tags.stacks}) {
    for (FunctionId id = 0; id < stacks->function_count(); ++id) {
      const Function& function = stacks->function(id);
      origins += static_cast<char>('0' + static_cast<int>(origin_of(function)));
      const std::string_view path = short_path(function.file.empty() ? function.module : function.file);
      const auto [entry, is_new] = indexes.try_emplace(path, short_paths.size());
      if (is_new) short_paths.emplace_back(path);
      short_path_of.push_back(entry->second);
    }
  }
  json.begin_object();
  json.member("origins", origins);
  json.key("shortPaths").array(short_paths, [&](const std::string& path) { json.value(printable(path)); });
  json.key("shortPathOf").array(short_path_of);
  json.end_object();
}

std::string about(const Profile& profile, const HtmlPage& page) {
  std::ostringstream text;
  JsonWriter json(text);
  const auto write_line = [&](const std::string& line) { json.value(printable(line)); };
  json.begin_object();
  json.member("subject", printable(page.subject));
  json.key("facts").array(page.facts, write_line);
  json.key("losses").array(page.losses, write_line);
  write_function_facts(profile, json.key("functions"));
  json.members(page.more_json);
  json.end_object();
  std::string escaped;
  for (const char& next : text.str()) escaped += next == '<' ? "\\u003c" : std::string_view(&next, 1);
  return escaped;
}

}  // namespace

void write_html_page(const Profile& profile, const HtmlPage& page, std::ostream& out) {
  out << fmt::format(R"(<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; script-src {}; style-src {}; base-uri 'none'; form-action 'none'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>pystack-sample</title>
<style>{}</style>
</head>
<body aria-busy="true">
{}<script type="module">{}</script>
<script id="about" type="application/json">{}</script>
<script id="{}" type="application/octet-stream">{}</script>
</body>
</html>
)",
                     hash_source(kReportScriptDigest), hash_source(kReportStyleDigest), kReportStyle, kReportMarkup,
                     kReportScript, about(profile, page), page.data_id, base64(pprof_with_sources(profile)));
}

}  // namespace pystack
