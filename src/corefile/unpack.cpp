#include "corefile/unpack.h"

#include <fmt/format.h>
#include <zstd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <string_view>
#include <system_error>

#define ZLIB_CONST
#include <zlib.h>

#include "base/text.h"
#include "corefile/headers.h"

namespace pystack::corefile {
namespace {

using namespace std::string_view_literals;

constexpr std::size_t kBlock = 1 << 18;

tl::unexpected<Error> damaged(std::string_view reason) {
  return fail(ErrorKind::File, fmt::format("is compressed, and damaged: {}. Copy it again from its source.", reason));
}

tl::unexpected<Error> cannot_write(const std::string& reason) {
  return fail(ErrorKind::File,
              fmt::format("cannot be unpacked: {}. Set TMPDIR to a folder with room for the core.", reason));
}

// The input that a decoder has not consumed yet, and the output space that it has not filled yet.
struct Flow {
  std::span<const std::byte> input;
  std::span<std::byte> room;
};

// Each decoder's `step` advances the `Flow`, and returns whether a compressed stream has just ended. Another may
// follow.
class Gzip {
 public:
  Gzip() { inflateInit2(&stream_, MAX_WBITS + 16); }  // 16 asks for gzip's framing.
  Gzip(const Gzip&) = delete;
  Gzip& operator=(const Gzip&) = delete;
  ~Gzip() { inflateEnd(&stream_); }

  Result<bool> step(Flow& flow) {
    stream_.next_in = reinterpret_cast<const Bytef*>(flow.input.data());
    stream_.avail_in = static_cast<uInt>(flow.input.size());
    stream_.next_out = reinterpret_cast<Bytef*>(flow.room.data());
    stream_.avail_out = static_cast<uInt>(flow.room.size());
    const int status = inflate(&stream_, Z_NO_FLUSH);
    flow = {flow.input.last(stream_.avail_in), flow.room.last(stream_.avail_out)};
    if (status == Z_OK || status == Z_BUF_ERROR) return false;
    if (status != Z_STREAM_END) return damaged(stream_.msg != nullptr ? stream_.msg : zError(status));
    inflateReset(&stream_);
    return true;
  }

 private:
  z_stream stream_{};
};

class Zstd {
 public:
  // The largest window that `zstd --long` can choose: 2 GiB.
  Zstd() { ZSTD_DCtx_setParameter(context_.get(), ZSTD_d_windowLogMax, 31); }

  Result<bool> step(Flow& flow) {
    ZSTD_inBuffer input{flow.input.data(), flow.input.size(), 0};
    ZSTD_outBuffer output{flow.room.data(), flow.room.size(), 0};
    const std::size_t status = ZSTD_decompressStream(context_.get(), &output, &input);
    flow = {flow.input.subspan(input.pos), flow.room.subspan(output.pos)};
    if (ZSTD_isError(status)) return damaged(ZSTD_getErrorName(status));
    return status == 0;
  }

 private:
  std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> context_{ZSTD_createDCtx(), ZSTD_freeDCtx};
};

// Most of a core is zeros, for which this leaves holes. The last page is written anyway, to give the file its size.
bool write_sparsely(std::FILE* file, std::uint64_t offset, std::span<const std::byte> bytes, bool is_last) {
  static constexpr std::array<std::byte, kPage> kZeros{};
  const auto is_hole = [&](std::size_t at) {
    return at + kPage + (is_last ? 1 : 0) <= bytes.size() && std::memcmp(&bytes[at], kZeros.data(), kPage) == 0;
  };
  for (std::size_t start = 0, end = 0; start < bytes.size(); start = end + kPage) {
    for (end = start; end < bytes.size() && !is_hole(end);) end = std::min(end + kPage, bytes.size());
    if (end == start) continue;
    if (std::fseek(file, static_cast<long>(offset + start), SEEK_SET) != 0) return false;
    if (std::fwrite(&bytes[start], 1, end - start, file) != end - start) return false;
  }
  return !is_last || std::fflush(file) == 0;
}

// The unpacked bytes of a file, a block at a time.
template <class Decoder>
class Blocks {
 public:
  explicit Blocks(const InputFile& packed) : packed_(packed) {}

  [[nodiscard]] bool ends_early() const { return !at_end_of_stream_; }

  // Only the last block is short. An empty one follows it.
  Result<void> next(std::vector<std::byte>& block) {
    block.resize(kBlock);
    for (flow_.room = block; !flow_.room.empty();) {
      if (flow_.input.empty()) TRY(refill());
      const Flow before = flow_;
      if (flow_.input.empty() && at_end_of_stream_) break;
      TRY_SET(at_end_of_stream_, decoder_.step(flow_));
      if (flow_.input.size() == before.input.size() && flow_.room.size() == before.room.size()) break;
    }
    block.resize(kBlock - flow_.room.size());
    return {};
  }

 private:
  Result<void> refill() {
    input_.resize(std::min<std::uint64_t>(kBlock, packed_.size() - offset_));
    if (!input_.empty() && !packed_.read(offset_, input_)) return damaged("a part cannot be read");
    offset_ += input_.size();
    flow_.input = input_;
    return {};
  }

  const InputFile& packed_;
  Decoder decoder_;
  std::vector<std::byte> input_;
  std::uint64_t offset_ = 0;
  Flow flow_;
  bool at_end_of_stream_ = false;
};

template <class Decoder>
Result<Unpacked> unpack_with(const InputFile& packed, const FileAccess& files, std::uint64_t max_size) {
  Blocks<Decoder> blocks(packed);
  std::vector<std::byte> block;
  std::vector<std::byte> next;
  TRY(blocks.next(block));
  if (block.empty() && blocks.ends_early()) return damaged("it is truncated before its first bytes");
  TRY(check_header(block));  // Do not fill the disk with something that is not a core.
  FileAccess::Opened copy = files.create_temporary();
  if (!copy) return cannot_write(copy.error());
  for (std::uint64_t offset = 0; !block.empty(); offset += kBlock, block.swap(next)) {
    if (offset + block.size() > max_size) {
      return fail(ErrorKind::File,
                  fmt::format("unpacks to more than {} bytes. Unpack it yourself.", with_commas(max_size)));
    }
    TRY(blocks.next(next));
    if (!write_sparsely(copy->get(), offset, block, next.empty())) {
      return cannot_write(std::generic_category().message(errno));
    }
  }
  return Unpacked{InputFile(std::move(*copy)), blocks.ends_early()};
}

}  // namespace

Result<Unpacked> unpack(InputFile packed, const FileAccess& files, std::uint64_t max_size) {
  std::array<char, 4> first{};
  if (!packed.read(0, bytes_of(first))) return Unpacked{std::move(packed)};
  const std::string_view magic(first.data(), first.size());
  if (magic.starts_with("\x1f\x8b")) return unpack_with<Gzip>(packed, files, max_size);
  // pzstd starts with a frame that is to be skipped.
  if (magic == "\x28\xb5\x2f\xfd" || magic == "\x50\x2a\x4d\x18") return unpack_with<Zstd>(packed, files, max_size);
  for (const auto& [its_magic, tool] :
       {std::pair{"\xfd\x37zX"sv, "xz"}, {"\x04\x22\x4d\x18", "lz4"}, {"BZh", "bzip2"}}) {
    if (!magic.starts_with(its_magic)) continue;
    return fail(ErrorKind::File, fmt::format("is compressed with {0}. Unpack it first, with `{0} -d`.", tool));
  }
  return Unpacked{std::move(packed)};
}

}  // namespace pystack::corefile
