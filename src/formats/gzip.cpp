#include "formats/gzip.h"

#define ZLIB_CONST
#include <zlib.h>

#include <array>
#include <new>

namespace pystack {

GzipWriter::GzipWriter(std::ostream& out, int level) : out_(out), stream_(std::make_unique<z_stream>()) {
  constexpr int kGzipWindow = MAX_WBITS + 16;
  if (deflateInit2(stream_.get(), level, Z_DEFLATED, kGzipWindow, MAX_MEM_LEVEL, Z_DEFAULT_STRATEGY) != Z_OK) {
    throw std::bad_alloc();
  }
}

GzipWriter::~GzipWriter() { deflateEnd(stream_.get()); }

void GzipWriter::write(std::string_view bytes, bool is_last) {
  std::array<char, 1 << 15> packed{};
  stream_->next_in = reinterpret_cast<const Bytef*>(bytes.data());
  stream_->avail_in = static_cast<uInt>(bytes.size());
  do {
    stream_->next_out = reinterpret_cast<Bytef*>(packed.data());
    stream_->avail_out = packed.size();
    deflate(stream_.get(), is_last ? Z_FINISH : Z_NO_FLUSH);
    out_.write(packed.data(), static_cast<std::streamsize>(packed.size() - stream_->avail_out));
  } while (stream_->avail_out == 0);
}

}  // namespace pystack
