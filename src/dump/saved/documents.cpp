#include "dump/saved/documents.h"

#include <algorithm>
#include <map>

namespace pystack {
namespace {

std::string_view trimmed(std::string_view text, std::string_view characters) {
  text.remove_prefix(std::min(text.size(), text.find_first_not_of(characters)));
  return text.substr(0, text.find_last_not_of(characters) + 1);
}

}  // namespace

// Each line of a dump begins with an object. That is not so once a tool such as `jq` has indented it.
CollectedOutput split_by_host(std::string_view text) {
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  text = trimmed(text, " \t\r\n");
  if (text.starts_with('{') && !text.starts_with("{\"")) return {{{"", std::string(text)}}};
  CollectedOutput output;
  std::map<std::string_view, std::size_t> index_of;
  while (!text.empty()) {
    const std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(text.size(), line.size() + 1));
    const std::size_t start = line.find("{\"");
    if (start == std::string_view::npos) {
      if (!trimmed(line, " \t\r").empty()) ++output.other_lines;
      continue;
    }
    const std::string_view label = trimmed(line.substr(0, start), " \t:");
    const auto [entry, is_new] = index_of.try_emplace(label, output.hosts.size());
    if (is_new) output.hosts.push_back({std::string(label), {}});
    output.hosts[entry->second].json.append(line.substr(start)) += '\n';
  }
  return output;
}

}  // namespace pystack
