#include <fmt/format.h>

#include <sstream>

#include "formats/reading/readers.h"
#include "formats/reading/refusal.h"

namespace pystack::input {
namespace {

constexpr std::string_view kProfileTag = R"(<script id="profile" type="application/octet-stream">)";
constexpr std::string_view kDiffTag = R"(<script id="comparison" )";

// Decodes the text from `start` up to the next `<`.
std::string decode_base64(std::string_view page, std::size_t start) {
  constexpr std::string_view kDigits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  constexpr std::string_view kSkipped = "= \t\r\n";
  std::string bytes;
  std::size_t bits = 0;
  unsigned bit_count = 0;
  for (std::size_t index = start; index < page.size(); ++index) {
    const std::size_t digit = kDigits.find(page[index]);
    if (digit != std::string_view::npos) {
      bits = bits << 6 | digit;
      bit_count += 6;
      if (bit_count >= 8) bytes += static_cast<char>(bits >> (bit_count -= 8));
    } else if (page[index] == '<') {
      return bytes;
    } else if (kSkipped.find(page[index]) == std::string_view::npos) {
      throw Refusal(fmt::format("byte {}: the profile in the page is damaged. Copy or record it again.", index));
    }
  }
  throw Refusal(fmt::format("byte {}: the page is cut short. Copy or record it again.", page.size()));
}

}  // namespace

Profile read_html(std::string_view page, Warnings& warnings) {
  const std::size_t tag = page.find(kProfileTag);
  if (tag == std::string_view::npos) {
    throw Refusal(page.find(kDiffTag) != std::string_view::npos
                      ? "it is a comparison that `diff` wrote. Give the profiles that were compared."
                      : "the page holds no profile. Give a whole report that `record` or `report` wrote.");
  }
  std::istringstream packed(decode_base64(page, tag + kProfileTag.size()));
  try {
    std::string bytes;
    ByteSource(packed).read_rest(bytes);
    return read_pprof(bytes, warnings);
  } catch (const Refusal& refusal) {
    throw Refusal(fmt::format("in the profile that starts at byte {}, {}", tag, refusal.what()));
  }
}

}  // namespace pystack::input
