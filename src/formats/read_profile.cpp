#include "formats/read_profile.h"

#include <fmt/format.h>
#include <utf8/checked.h>

#include <cerrno>
#include <cstring>
#include <fstream>
#include <iostream>

#include "base/text.h"
#include "formats/reading/file_kind.h"
#include "formats/reading/readers.h"
#include "formats/reading/refusal.h"

namespace pystack {
namespace {

using input::FileKind;
using input::Refusal;

// Windows PowerShell's `>` writes UTF-16. The UTF-32 byte order mark starts with the same bytes, and must not match.
bool has_utf16_mark(std::string_view head) {
  return head.starts_with("\xFE\xFF") || (head.starts_with("\xFF\xFE") && head.find_first_not_of('\0', 2) < 4) ||
         head == "\xFF\xFE";
}

std::string from_utf16(std::string_view bytes) {
  const std::size_t high = bytes.starts_with('\xFE') ? 0 : 1;
  std::u16string units(bytes.size() / 2 - 1, u'\0');
  for (std::size_t index = 0; index < units.size(); ++index) {
    const auto byte = [&](std::size_t at) { return static_cast<unsigned char>(bytes[2 * index + 2 + at]); };
    units[index] = static_cast<char16_t>(byte(high) << 8 | byte(1 - high));
  }
  input::require(bytes.size() % 2 == 0, "its UTF-16 text is cut short");
  std::string text;
  try {
    utf8::utf16to8(units.begin(), units.end(), std::back_inserter(text));
  } catch (const utf8::exception&) {
    input::require(false, "its UTF-16 text has a lone surrogate");
  }
  if (input::is_binary(text)) {
    throw Refusal(
        "it is binary data that was saved as UTF-16 text, as PowerShell's `>` does. Write it again with -o FILE.");
  }
  return text;
}

Profile read_any(std::istream& in, Warnings& warnings) {
  input::ByteSource source(in);
  std::string bytes;
  source.read_more(bytes);
  if (has_utf16_mark(bytes)) {
    source.read_rest(bytes);
    bytes = from_utf16(bytes);
  }
  const FileKind kind = input::kind_of_file(bytes);
  if (kind == FileKind::Collapsed) return input::read_collapsed(std::move(bytes), source, warnings);
  source.read_rest(bytes);
  if (kind == FileKind::Pstats) return input::read_pstats(bytes, warnings);
  if (kind == FileKind::Json) return input::read_speedscope(bytes, warnings);
  return kind == FileKind::Html ? input::read_html(bytes, warnings) : input::read_pprof(bytes, warnings);
}

}  // namespace

Result<Profile> read_profile(std::istream& in, const std::string& name, Warnings* warnings) {
  try {
    Warnings found;
    Profile profile = read_any(in, found);
    for (const std::string& warning : found) {
      if (warnings != nullptr) warnings->push_back(fmt::format("{}: {}", printable(name), warning));
    }
    return profile;
  } catch (const Refusal& refusal) {
    return fail(ErrorKind::File, fmt::format("cannot read {}: {}", printable(name), refusal.what()));
  }
}

Result<std::string> read_text(const std::string& path) {
  std::ifstream file;
  if (path != "-") file.open(path, std::ios::binary);
  try {
    if (path != "-") file.peek();  // A folder opens, but cannot be read.
    if (!file) throw Refusal(fmt::format("{}. Check its name.", std::strerror(errno)));
    std::string bytes;
    input::ByteSource(path == "-" ? std::cin : file).read_rest(bytes);
    return has_utf16_mark(bytes) ? from_utf16(bytes) : std::move(bytes);
  } catch (const Refusal& refusal) {
    return fail(ErrorKind::File, fmt::format("cannot read {}: {}", printable(path), refusal.what()));
  }
}

Result<Profile> read_profile(const std::string& path, Warnings* warnings) {
  if (path == "-") return read_profile(std::cin, "stdin", warnings);
  std::ifstream in(path, std::ios::binary);
  if (in) return read_profile(in, path, warnings);
  return fail(ErrorKind::File, fmt::format("cannot read {}: {}. Name a file that holds a profile.", printable(path),
                                           std::strerror(errno)));
}

}  // namespace pystack
