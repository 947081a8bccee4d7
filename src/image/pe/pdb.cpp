// A PDB is a small file system of numbered streams, each a list of blocks.
#include "image/pe/pdb.h"

#include <algorithm>

#include "base/source_path.h"

namespace pystack::pe {
namespace {

using namespace std::string_view_literals;
using Bytes = std::span<const std::byte>;

constexpr std::size_t kMaxDebugEntries = 32;
constexpr std::size_t kMaxLinkSize = 1024;
constexpr std::uint64_t kMaxFileSize = 0x7FFFFFFF;  // What `fseek` can reach on Windows.
constexpr std::size_t kMaxBytesRead = 1 << 30;      // Of all streams together.

// Zero past the end.
template <class T>
T at(Bytes bytes, std::size_t offset) {
  return offset <= bytes.size() && sizeof(T) <= bytes.size() - offset ? load<T>(&bytes[offset]) : T{};
}

Bytes part(Bytes bytes, std::size_t offset, std::size_t size = ~std::size_t{0}) {
  bytes = bytes.subspan(std::min(offset, bytes.size()));
  return bytes.first(std::min(size, bytes.size()));
}

std::string_view text_in(Bytes bytes) {
  const std::string_view text(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  return text.substr(0, text.find('\0'));
}

class Streams {
 public:
  explicit Streams(std::FILE* file) : file_(file) {
    constexpr std::string_view kMagic = "Microsoft C/C++ MSF 7.00\r\n\032DS"sv;
    std::array<std::byte, 512> header{};
    if (!read_at(0, header) || text_in(header) != kMagic) return;
    block_size_ = at<std::uint32_t>(header, 32);
    if (block_size_ < header.size()) return;
    const auto size = at<std::uint32_t>(header, 44);
    directory_ = read_blocks(read_blocks(part(header, 52), 4 * blocks_for(size)), size);

    const std::size_t count = std::min<std::size_t>(at<std::uint32_t>(directory_, 0), kNoStream);
    for (std::size_t index = 0, list = 4 + 4 * count; index < count; ++index) {
      const auto length = at<std::uint32_t>(directory_, 4 + 4 * index);
      places_.push_back({list, length == ~0U ? 0 : length});
      list += 4 * blocks_for(places_.back().size);
    }
  }

  static constexpr std::uint16_t kNoStream = 0xFFFF;

  // Empty if it is missing or damaged.
  std::vector<std::byte> read(std::size_t index) {
    if (index >= places_.size()) return {};
    return read_blocks(part(directory_, places_[index].list), places_[index].size);
  }

 private:
  struct Place {
    std::size_t list;  // The offset in `directory_` of the stream's list of blocks.
    std::size_t size;
  };

  [[nodiscard]] std::size_t blocks_for(std::size_t size) const { return (size + block_size_ - 1) / block_size_; }

  bool read_at(std::uint64_t offset, std::span<std::byte> into) {
    return offset <= kMaxFileSize && std::fseek(file_, static_cast<long>(offset), SEEK_SET) == 0 &&
           std::fread(into.data(), 1, into.size(), file_) == into.size();
  }

  std::vector<std::byte> read_blocks(Bytes list, std::size_t size) {
    if (size > room_ || blocks_for(size) > list.size() / 4) return {};
    room_ -= size;
    std::vector<std::byte> bytes;
    for (std::size_t index = 0; bytes.size() < size; ++index) {
      const std::size_t length = std::min(block_size_, size - bytes.size());
      bytes.resize(bytes.size() + length);
      if (!read_at(at<std::uint32_t>(list, 4 * index) * block_size_, std::span(bytes).last(length))) return {};
    }
    return bytes;
  }

  std::FILE* file_;
  std::size_t block_size_ = 0;
  std::size_t room_ = kMaxBytesRead;
  std::vector<std::byte> directory_;
  std::vector<Place> places_;
};

// Each record of CodeView has its length and its kind in front.
void visit_records(Bytes records, const std::vector<Section>& sections, const VisitFunction& visit) {
  constexpr std::uint16_t kPublic = 0x110E;
  constexpr std::array<std::uint16_t, 4> kProcedures{0x110F, 0x1110, 0x1146, 0x1147};
  constexpr std::uint32_t kIsFunction = 2;
  const auto add = [&](Bytes place, Bytes name, std::uint32_t size) {
    const std::size_t number = at<std::uint16_t>(place, 4);
    const auto offset = at<std::uint32_t>(place, 0);
    if (number == 0 || number > sections.size() || offset >= sections[number - 1].range.size) return;
    visit(text_in(name), sections[number - 1].range.offset + offset, size);
  };
  for (std::size_t length = 0; (length = at<std::uint16_t>(records, 0)) >= 2; records = part(records, 2 + length)) {
    const auto kind = at<std::uint16_t>(records, 2);
    const Bytes body = part(records, 4, length - 2);
    if (kind == kPublic && (at<std::uint32_t>(body, 0) & kIsFunction) != 0) add(part(body, 4), part(body, 10), 0);
    if (std::count(kProcedures.begin(), kProcedures.end(), kind) != 0)
      add(part(body, 28), part(body, 35), at<std::uint32_t>(body, 12));
  }
}

// Whether the PDB has an OMAP stream: a tool has moved the code since linking, so the symbols' offsets are wrong.
bool was_rearranged(Bytes index) {
  std::size_t extras = 64;
  for (const std::size_t size : {24U, 28U, 32U, 36U, 40U, 52U}) extras += at<std::uint32_t>(index, size);
  const Bytes streams = part(index, extras, at<std::uint32_t>(index, 48));
  return streams.size() >= 10 && at<std::uint16_t>(streams, 8) != Streams::kNoStream;
}

}  // namespace

std::optional<PdbLink> read_pdb_link(PageCache& memory, const Headers& headers) {
  struct Entry {
    std::array<std::uint32_t, 3> unused;
    std::uint32_t kind, size, offset, offset_in_file;
  };
  constexpr std::uint32_t kCodeView = 2;
  constexpr std::uint32_t kSignature = 0x53445352;  // "RSDS"
  for (std::size_t index = 0; index < std::min(headers.debug.size / sizeof(Entry), kMaxDebugEntries); ++index) {
    const Read<Entry> entry = get(memory, headers.base + headers.debug.offset + index * sizeof(Entry), Field<Entry>{0});
    if (!entry || entry->kind != kCodeView || entry->size > kMaxLinkSize) continue;
    const Read<std::vector<std::byte>> link = memory.copy(headers.base + entry->offset, entry->size);
    if (!link || at<std::uint32_t>(*link, 0) != kSignature) continue;
    return PdbLink{at<decltype(PdbLink::guid)>(*link, 4), std::string(base_name(text_in(part(*link, 24))))};
  }
  return std::nullopt;
}

void for_each_function(std::FILE* pdb, const PdbLink& link, const std::vector<Section>& sections,
                       const VisitFunction& visit) {
  constexpr std::size_t kIdentity = 1;
  constexpr std::size_t kIndex = 3;
  Streams streams(pdb);
  if (at<decltype(link.guid)>(streams.read(kIdentity), 12) != link.guid) return;
  const std::vector<std::byte> index = streams.read(kIndex);
  if (was_rearranged(index)) return;
  visit_records(streams.read(at<std::uint16_t>(index, 20)), sections, visit);

  // Each object file has a stream of its own. Its entry ends with two names.
  for (Bytes objects = part(index, 64, at<std::uint32_t>(index, 24)); !objects.empty();) {
    const std::vector<std::byte> stream = streams.read(at<std::uint16_t>(objects, 34));
    visit_records(part(part(stream, 0, at<std::uint32_t>(objects, 36)), 4), sections, visit);
    std::size_t size = 64;
    for (int name = 0; name < 2; ++name) size += text_in(part(objects, size)).size() + 1;
    objects = part(objects, (size + 3) / 4 * 4);
  }
}

}  // namespace pystack::pe
