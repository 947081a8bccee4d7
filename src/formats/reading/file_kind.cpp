#include "formats/reading/file_kind.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "formats/reading/number.h"
#include "formats/reading/refusal.h"
#include "formats/reading/words.h"

namespace pystack::input {
namespace {

using namespace std::string_view_literals;
using Text = std::string_view;

struct Signature {
  Text bytes;
  Text what;
  Text remedy = kGiveReadableFile;
  std::size_t offset = 0;
};

constexpr Text kUnpack = "Unpack it, and give the profile in it.";
constexpr Text kSaveAsUtf8 = "Save it as UTF-8.";

constexpr std::array kSignatures{
    Signature{"\x28\xB5\x2F\xFD", "compressed with zstd", "Unpack it with `zstd -d`."},
    Signature{"\xFD\x37zXZ\0"sv, "compressed with xz", "Unpack it with `xz -d`."},
    Signature{"\x04\x22\x4D\x18", "compressed with LZ4", "Unpack it with `lz4 -d`."},
    Signature{"1AY&SY", "compressed with bzip2", "Unpack it with `bzip2 -d`.", 4},
    Signature{"\x1F\x8B", "gzipped twice", "Unpack it once with `gzip -d`."},
    Signature{"PK\3\4", "a zip archive", kUnpack},
    Signature{"PK\5\6", "an empty zip archive"},
    Signature{"7z\xBC\xAF", "a 7z archive", kUnpack},
    Signature{"ustar", "a tar archive", kUnpack, 257},
    Signature{"MOJ", "in Austin's MOJO format", "Convert it with mojo2austin."},
    Signature{"PERFILE2", "a recording of perf", "Convert it with `perf script | stackcollapse-perf.pl`."},
    Signature{"FLR\0"sv, "a Java Flight Recorder file"},
    Signature{"memray\0"sv, "a capture of Memray", "Read it with `memray flamegraph`."},
    Signature{"\177ELF", "a program or a core file", "`dump --core` reads cores."},
    Signature{"SQLite format 3", "an SQLite database"},
    Signature{"\x89PNG", "a PNG image"},
    Signature{"\xFF\xD8\xFF", "a JPEG image"},
    Signature{"%PDF-", "a PDF document"},
    Signature{"\xFF\xFE\0\0"sv, "UTF-32 text", kSaveAsUtf8},
    Signature{"\0\0\xFE\xFF"sv, "UTF-32 text", kSaveAsUtf8},
};

[[noreturn]] void refuse(Text what, Text remedy = kGiveReadableFile) {
  throw Refusal(fmt::format("it is {}. {}", what, remedy));
}

// A collapsed file may start with any function name, so an alphanumeric signature counts only in a binary file.
void refuse_by_signature(Text head) {
  const auto is_word = [](Text bytes) {
    return std::all_of(bytes.begin(), bytes.end(),
                       [](char next) { return is_capital(next) || is_digit(next) || (next >= 'a' && next <= 'z'); });
  };
  const bool is_text = !is_binary(head) && !contains(head.substr(0, 512), "\0"sv);
  for (const Signature& next : kSignatures) {
    const bool matches = head.substr(std::min(next.offset, head.size())).starts_with(next.bytes);
    if (matches && !(is_text && is_word(next.bytes))) refuse(next.what, next.remedy);
  }
}

// A pprof file begins with the tag of one of its fields: a number below 16, with a varint or a length.
bool may_be_pprof(Text head) {
  const auto tag = static_cast<unsigned char>(head[0]);
  return tag >= 8 && tag < 128 && (tag % 8 == 0 || tag % 8 == 2);
}

// Both begin with the field 1, a message. That of pprof holds only numbers, and that of OTLP other messages.
bool is_otlp(Text head) {
  const auto end_of_length = std::find_if(head.begin() + 1, head.end(), [](char next) { return (next & 0x80) == 0; });
  return head[0] == '\x0A' && head.end() - end_of_length > 1 && *end_of_length != 0 &&
         (end_of_length[1] == '\x0A' || end_of_length[1] == '\x12');
}

// A marshalled dict that is empty, or whose first key is a tuple of three items, or of the one with which
// `profiling.sampling` marks its files. The high bit of a type code is marshal's FLAG_REF.
bool is_pstats(Text head) {
  const auto has_type = [&](std::size_t at, char type) { return at < head.size() && (head[at] & 0x7F) == type; };
  if (head == "\xFB\x30" || head == "{0") return true;
  return has_type(0, '{') && (has_type(1, ')') || has_type(1, '(')) && (has_type(2, 3) || has_type(2, 1));
}

// Rejects other text formats, whose lines often end in a number and would be mistaken for stacks.
void refuse_other_text(Text head) {
  const Text start = head.substr(0, 4096);
  if (start.starts_with("# callgrind format") ||
      ((start.starts_with("events:") || contains(start, "\nevents:")) && contains(start, "\nfn="))) {
    refuse("in Callgrind's format, which holds no whole stacks");
  }
  if (contains(start, "ncalls  tottime  percall"))
    refuse("a table that cProfile printed", "Give the file that `python -m cProfile -o FILE` writes.");
  if (contains(start.substr(0, start.find('\n')), " profile: ") && contains(start, " @ 0x")) {
    refuse("a profile of Go as text", "Fetch it without `debug=1`.");
  }
}

// Skips a leading byte order mark and whitespace.
Text start_of(Text text) { return text.substr(std::min(text.find_first_not_of("\xEF\xBB\xBF \t\r\n"), text.size())); }

Text first_line(Text text) { return text.substr(0, text.find_first_of("\r\n")); }

// A stack may begin with any name, so we recognize it by the count at the end of its line.
bool ends_in_count(Text text) { return decimal_in(last_word(trimmed(first_line(text)))).has_value(); }

bool begins_json(Text text) {
  if (!text.starts_with('{') && !text.starts_with('[')) return false;
  const Text rest = start_of(text.substr(1));
  // JSON that is cut short may end in a number too.
  const bool has_key = contains(text.substr(0, 64), "\":");
  return rest.find_first_of(text.starts_with('{') ? "\"}" : "{]") == 0 && (has_key || !ends_in_count(text));
}

}  // namespace

// A pprof file has a control byte, as a tag or a length, within its first few bytes. Text may have a stray NUL.
bool is_binary(Text head) {
  const auto count_controls = [&](std::size_t size) {
    const Text start = head.substr(0, size);
    return std::count_if(start.begin(), start.end(),
                         [](unsigned char next) { return next < '\t' || (next > '\r' && next < '\x1b'); });
  };
  return count_controls(32) > (contains(head.substr(0, 32), "\0"sv) && count_controls(512) == 1 ? 1 : 0);
}

FileKind kind_of_file(Text head) {
  refuse_by_signature(head);
  if (is_pstats(head)) return FileKind::Pstats;
  if (is_binary(head)) {
    if (head.size() >= 4 && (head[0] == 0) != (head[1] == 0) && (head[0] == 0) == (head[2] == 0) &&
        (head[1] == 0) == (head[3] == 0) && head[0] + head[1] >= ' ' && head[2] + head[3] >= ' ') {
      refuse("UTF-16 text without a byte order mark", kSaveAsUtf8);
    }
    if (is_otlp(head)) refuse("in OpenTelemetry's format, which we only write", "Record with `-o FILE.pb.gz` as well.");
    if (!may_be_pprof(head)) refuse("binary, and of no kind that we know");
    return FileKind::Pprof;
  }
  const Text start = start_of(head);
  refuse_other_text(start);
  if (begins_json(start)) return FileKind::Json;
  if (ends_in_count(start)) return FileKind::Collapsed;
  const std::string opening = lower_case(start.substr(0, 16));
  if (opening.starts_with("<!doctype html") || opening.starts_with("<html") || opening.starts_with("<!--")) {
    return FileKind::Html;
  }
  if (opening.starts_with("<?xml") || opening.starts_with("<svg")) {
    if (contains(lower_case(start.substr(0, 512)), "<!doctype html")) return FileKind::Html;
    refuse("an SVG image or other XML");
  }
  // Treat JSON that follows a comment or a code fence as JSON, since the JSON parser has the best error message for it.
  return begins_json(start_of(start.substr(first_line(start).size()))) ? FileKind::Json : FileKind::Collapsed;
}

}  // namespace pystack::input
