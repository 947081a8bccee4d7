#include "image/macho/headers.h"

#include <algorithm>
#include <array>
#include <optional>
#include <string_view>

namespace pystack::macho {
namespace {

constexpr std::size_t kMaxCommandsSize = 1 << 20;

constexpr std::uint32_t kMagic32 = 0xFEEDFACE;
constexpr std::uint32_t kMagic64 = 0xFEEDFACF;
constexpr std::uint32_t kCpuX86 = 0x01000007;
constexpr std::uint32_t kCpuArm = 0x0100000C;
constexpr std::uint8_t kStubsSection = 8;

constexpr std::uint32_t kSymbolTable = 0x02;
constexpr std::uint32_t kSegment = 0x19;
constexpr std::uint32_t kDyldInfo = 0x22;
constexpr std::uint32_t kFunctionStarts = 0x26;
constexpr std::uint32_t kExportsTrie = 0x33;
constexpr std::uint32_t kRequiredByDyld = 0x80000000;

using Name = std::array<char, 16>;
using Bytes = std::span<const std::byte>;

struct FileHeader {
  std::uint32_t magic, cpu, cpu_variant, kind, command_count, commands_size, flags, reserved;
};

struct SegmentCommand {
  std::uint32_t kind, command_size;
  Name name;
  std::uint64_t address, size, file_offset, file_size;
  std::uint32_t most_access, access, section_count, flags;
};

struct SectionHeader {
  Name name, segment;
  std::uint64_t address, size;
  std::uint32_t file_offset, alignment, relocations, relocation_count, flags;
  std::array<std::uint32_t, 3> reserved;
};

std::string text_of(const Name& name) { return {name.begin(), std::find(name.begin(), name.end(), '\0')}; }

// Collects the load commands. Until `place_at`, addresses are link-time addresses and tables are file offsets.
class Commands {
 public:
  void add(Bytes command) {
    const auto word = [&](std::size_t index) -> std::uint64_t {
      return 4 * index < command.size() ? load<std::uint32_t>(&command[4 * index]) : 0;
    };
    switch (word(0) & ~kRequiredByDyld) {
      case kSegment: return add_segment(command);
      case kSymbolTable:
        headers_.symbols = {word(2), word(3) * 2 * kWord};
        headers_.names = {word(4), word(5)};
        break;
      case kDyldInfo: headers_.exports = {word(10), word(11)}; break;
      case kExportsTrie: headers_.exports = {word(2), word(3)}; break;
      case kFunctionStarts: headers_.function_starts = {word(2), word(3)}; break;
      default: break;
    }
  }

  std::optional<Headers> place_at(Address start) && {
    if (headers_.text.size == 0) return std::nullopt;
    headers_.start = start;
    headers_.slide = start - headers_.text.start;
    headers_.text.start = start;
    headers_.data.start += headers_.slide;
    for (Section& section : headers_.sections) section.range.start += headers_.slide;
    for (Range* table : {&headers_.exports, &headers_.symbols, &headers_.names, &headers_.function_starts}) {
      const std::uint64_t offset = table->start - tables_.file_offset;
      const bool is_inside = offset <= tables_.size && table->size <= tables_.size - offset;
      *table = is_inside ? Range{tables_.address + headers_.slide + offset, table->size} : Range{};
    }
    return std::move(headers_);
  }

 private:
  void add_segment(Bytes command) {
    if (command.size() < sizeof(SegmentCommand)) return;
    const auto segment = load<SegmentCommand>(command.data());
    const std::string name = text_of(segment.name);
    if (name == "__TEXT") headers_.text = {segment.address, segment.size};
    if (name == "__DATA") headers_.data = {segment.address, segment.size};
    if (name == "__LINKEDIT") tables_ = segment;

    Bytes rest = command.subspan(sizeof segment);
    for (std::uint32_t index = 0; index < segment.section_count && rest.size() >= sizeof(SectionHeader); ++index) {
      const auto section = load<SectionHeader>(rest.data());
      headers_.sections.push_back(
          {name, text_of(section.name), {section.address, section.size}, (section.flags & 0xFF) == kStubsSection});
      rest = rest.subspan(sizeof section);
    }
  }

  Headers headers_;
  SegmentCommand tables_{};
};

}  // namespace

const Section* Headers::section_at(Address address) const {
  const auto section =
      std::find_if(sections.begin(), sections.end(), [&](const Section& next) { return next.range.holds(address); });
  return section == sections.end() ? nullptr : &*section;
}

Result<Headers> read_headers(PageCache& memory, Address start) {
  const auto no_image = fail(ErrorKind::File, "no image");
  const FileHeader header = get(memory, start, Field<FileHeader>{0}).value_or(FileHeader{});
  if (header.magic == kMagic32) return fail(ErrorKind::Unsupported, "a 32-bit program");
  if (header.magic != kMagic64 || (header.cpu != kCpuX86 && header.cpu != kCpuArm)) return no_image;
  if (header.commands_size > kMaxCommandsSize) return no_image;
  const Read<std::vector<std::byte>> bytes = memory.copy(start + sizeof header, header.commands_size);
  if (!bytes) return no_image;

  Commands commands;
  Bytes rest = *bytes;
  for (std::uint32_t index = 0; index < header.command_count; ++index) {
    const std::size_t size = rest.size() < kWord ? 0 : load<std::uint32_t>(&rest[4]);
    if (size == 0 || size % 4 != 0 || size > rest.size()) return no_image;
    commands.add(rest.first(size));
    rest = rest.subspan(size);
  }
  std::optional<Headers> headers = std::move(commands).place_at(start);
  if (!headers) return no_image;
  headers->cpu = header.cpu == kCpuArm ? Cpu::Arm : Cpu::X86;
  headers->size = sizeof header + header.commands_size;
  return std::move(*headers);
}

}  // namespace pystack::macho
