#include "input/read_profile.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <cerrno>
#include <cstring>
#include <fstream>
#include <iostream>

#include "base/text.h"
#include "input/number.h"
#include "input/readers.h"
#include "input/refusal.h"

namespace pystack {
namespace {

using input::Refusal;

// The start of the text in lower case, without a byte order mark or blank lines. Empty if its first line ends in a
// count, since a stack may begin with any name.
std::string opening_of(std::string_view head) {
  head.remove_prefix(std::min(head.find_first_not_of("\xEF\xBB\xBF \t\r\n"), head.size()));
  const std::string_view line = head.substr(0, head.find_first_of("\r\n"));
  if (input::number_in<std::uint64_t>(line.substr(line.rfind(' ') + 1))) return {};
  std::string opening(head.substr(0, 16));
  for (char& next : opening) next = static_cast<char>(std::tolower(static_cast<unsigned char>(next)));
  return opening;
}

// Within a few bytes, pprof has a tag or a length that text does not.
bool is_binary(std::string_view head) {
  const std::string_view start = head.substr(0, 32);
  return std::any_of(start.begin(), start.end(),
                     [](unsigned char next) { return next < '\t' || (next > '\r' && next < '\x1b'); });
}

void refuse_others(std::string_view head, std::string_view opening) {
  if (head.starts_with("\xFF\xFE") || head.starts_with("\xFE\xFF"))
    throw Refusal("it is UTF-16 text. Save it as UTF-8.");
  if (head.starts_with("MOJ") && is_binary(head))
    throw Refusal("it is in Austin's MOJO format. Convert it with mojo2austin.");
  if (head.starts_with("\177ELF")) throw Refusal("it is a program or a core file. `dump --core` reads cores.");
  const bool is_json = opening.starts_with("{\"") || opening.starts_with("{\n") || opening.starts_with("[{");
  if (is_json || opening.starts_with("<?xml") || opening.starts_with("<svg")) {
    throw Refusal(fmt::format("{} is only written, for other programs. Give a pprof, HTML or collapsed file.",
                              is_json ? "JSON" : "SVG"));
  }
}

Profile read_any(std::istream& in) {
  input::ByteSource source(in);
  std::string bytes;
  source.read_more(bytes);
  const std::string opening = opening_of(bytes);
  refuse_others(bytes, opening);
  const bool is_html = opening.starts_with("<!doctype html");
  if (!is_html && !is_binary(bytes)) return input::read_collapsed(std::move(bytes), source);
  if (bytes.starts_with('\0')) throw Refusal("byte 0: it is no profile. Give a pprof, HTML or collapsed file.");
  source.read_rest(bytes);
  return is_html ? input::read_html(bytes) : input::read_pprof(bytes);
}

}  // namespace

Result<Profile> read_profile(std::istream& in, const std::string& name) {
  try {
    return read_any(in);
  } catch (const Refusal& refusal) {
    return fail(ErrorKind::File, fmt::format("cannot read {}: {}", printable(name), refusal.what()));
  }
}

Result<Profile> read_profile(const std::string& path) {
  if (path == "-") return read_profile(std::cin, "stdin");
  std::ifstream in(path, std::ios::binary);
  if (in) return read_profile(in, path);
  return fail(ErrorKind::File, fmt::format("cannot read {}: {}. Name a file that holds a profile.", printable(path),
                                           std::strerror(errno)));
}

}  // namespace pystack
