#include "formats/html/page.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <map>
#include <sstream>

#include "base/source_path.h"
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

// The short form of each path. Those that would look alike get more of their folders, until they differ.
std::map<std::string_view, std::string_view> short_paths_of(const std::vector<const Function*>& functions) {
  constexpr int kMostFolders = 16;
  std::map<std::string_view, std::string_view> paths;
  for (const Function* function : functions) paths.try_emplace(place_of(*function), short_path(place_of(*function)));
  for (int folders = 0; folders < kMostFolders; ++folders) {
    std::map<std::string_view, int> uses;
    for (const auto& [path, end] : paths) ++uses[end];
    if (uses.size() == paths.size()) break;
    for (auto& [path, end] : paths) {
      if (uses[end] == 1 || end.size() == path.size()) continue;
      const std::string_view folder = path.substr(0, path.size() - end.size() - 1);
      end = path.substr(folder.size() - base_name(folder).size());
    }
  }
  return paths;
}

// Writes the `FunctionFacts` object that web/report/profile.js defines. As in the pprof data, the functions of the
// tags' stacks follow those of the samples'.
void write_function_facts(const Profile& profile, JsonWriter& json) {
  std::vector<const Function*> functions;
  std::string origins;
  for (const StackTable* stacks : {&profile.stacks, &profile.tags.stacks}) {
    for (FunctionId id = 0; id < stacks->function_count(); ++id) {
      functions.push_back(&stacks->function(id));
      origins += static_cast<char>('0' + static_cast<int>(origin_of(stacks->function(id))));
    }
  }
  std::map<std::string_view, std::size_t> indexes;
  json.begin_object();
  json.member("origins", origins);
  json.key("shortPaths").array(short_paths_of(functions), [&](const auto& entry) {
    indexes.emplace(entry.first, indexes.size());
    json.value(printable(entry.second));
  });
  json.key("shortPathOf").array(functions, [&](const Function* function) { json.value(indexes[place_of(*function)]); });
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
