#include "formats/reading/byte_source.h"

#include <fmt/format.h>
#include <zlib.h>

#include <cerrno>
#include <cstring>

#include "formats/reading/refusal.h"

namespace pystack::input {
namespace {

constexpr std::size_t kChunk = 1 << 16;
constexpr const char* kTooLarge =
    "it holds more than 1 GiB. Record in parts with --rotate, or unpack a collapsed file.";

}  // namespace

ByteSource::ByteSource(std::istream& in) : in_(in) {
  fill();
  if (!raw_.starts_with("\x1f\x8b")) return;
  gzip_ = std::make_unique<z_stream>();
  if (inflateInit2(gzip_.get(), MAX_WBITS + 16) != Z_OK) throw std::bad_alloc();
  gzip_->next_in = reinterpret_cast<Bytef*>(raw_.data());
  gzip_->avail_in = static_cast<uInt>(raw_.size());
}

ByteSource::~ByteSource() {
  if (gzip_) inflateEnd(gzip_.get());
}

bool ByteSource::fill() {
  raw_.resize(kChunk);
  in_.read(raw_.data(), kChunk);
  if (in_.bad()) throw Refusal(fmt::format("{}. Name a file that holds a profile.", std::strerror(errno)));
  raw_.resize(static_cast<std::size_t>(in_.gcount()));
  raw_count_ += raw_.size();
  return !raw_.empty();
}

bool ByteSource::read_more(std::string& bytes) {
  if (gzip_) return unpack(bytes);
  if (raw_.empty() && !fill()) return false;
  bytes += raw_;
  raw_.clear();
  return true;
}

bool ByteSource::unpack(std::string& bytes) {
  const std::size_t before = bytes.size();
  bytes.resize(before + kChunk);
  gzip_->next_out = reinterpret_cast<Bytef*>(bytes.data() + before);
  gzip_->avail_out = kChunk;
  while (gzip_->avail_out > 0) {
    if (gzip_->avail_in == 0 && fill()) {
      gzip_->next_in = reinterpret_cast<Bytef*>(raw_.data());
      gzip_->avail_in = static_cast<uInt>(raw_.size());
    }
    if (member_is_whole_ && gzip_->avail_in == 0) break;
    if (member_is_whole_) inflateReset(gzip_.get());
    const int status = inflate(gzip_.get(), Z_NO_FLUSH);
    member_is_whole_ = status == Z_STREAM_END;
    if (status == Z_OK || member_is_whole_) continue;
    throw Refusal(fmt::format("its gzip data {} at byte {}. Copy or record it again.",
                              status == Z_BUF_ERROR ? "is cut short" : "is damaged", raw_count_ - gzip_->avail_in));
  }
  bytes.resize(bytes.size() - gzip_->avail_out);
  unpacked_count_ += bytes.size() - before;
  if (unpacked_count_ > kMostBytes) throw Refusal(kTooLarge);
  return bytes.size() > before;
}

void ByteSource::read_rest(std::string& bytes) {
  while (read_more(bytes)) {
    if (bytes.size() > kMostBytes - kChunk) throw Refusal(kTooLarge);
  }
}

}  // namespace pystack::input
