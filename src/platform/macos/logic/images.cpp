// The layouts are those of <mach-o/dyld_images.h> and <mach-o/loader.h>.
#include "platform/macos/logic/images.h"

#include <algorithm>
#include <array>

#include "arch/cpu.h"
#include "target/page_cache.h"

namespace pystack::platform::macos {
namespace {

constexpr std::size_t kMaxImages = 1 << 16;
constexpr std::size_t kMaxPath = 1024;
constexpr std::uint32_t kMaxCommandsBeforeText = 16;

struct ListHeader {
  std::uint32_t version, count;
  Address entries;  // `infoArray`, which is null while dyld changes it.
  Address notifier;
  std::uint64_t flags;
  Address dyld;
};

struct ListEntry {
  Address start, path;
  std::uint64_t modified;

  bool operator==(const ListEntry&) const = default;
};

struct ImageHeader {
  std::uint32_t magic, cpu, cpu_variant, kind, command_count, commands_size, flags, reserved;
};

struct Command {
  std::uint32_t kind, size;
  std::array<char, 16> segment;
  std::uint64_t address, segment_size;
};

Read<std::vector<ListEntry>> read_entries(Target& target, Address list) {
  ListHeader header{};
  TRY(target.read_into(list, std::as_writable_bytes(std::span(&header, 1))));
  if (header.entries == 0) return fail(Fault::Malformed);
  if (header.count > kMaxImages) return fail(Fault::TooLarge);
  std::vector<ListEntry> entries(header.count);
  TRY(target.read_into(header.entries, std::as_writable_bytes(std::span(entries))));
  entries.push_back({header.dyld, 0, 0});
  return entries;
}

std::string read_path(PageCache& memory, Address address) {
  std::string path;
  for (char next = 0; path.size() < kMaxPath && (next = get(memory, address++, Field<char>{0}).value_or(0)) != 0;) {
    path += next;
  }
  return path;
}

std::optional<LoadedImage> read_image(PageCache& memory, const ListEntry& entry) {
  constexpr std::uint32_t kMagic = 0xFEEDFACF;
  constexpr std::uint32_t kProgram = 2;
  constexpr std::uint32_t kSegment = 0x19;
  constexpr std::uint32_t kOurCpu = cpu::kName == aarch64::kName ? 0x0100000C : 0x01000007;
  const auto header = get(memory, entry.start, Field<ImageHeader>{0});
  if (!header || header->magic != kMagic) return std::nullopt;
  Address next = entry.start + sizeof *header;
  for (std::uint32_t index = 0; index < std::min(header->command_count, kMaxCommandsBeforeText); ++index) {
    const Command command = get(memory, next, Field<Command>{0}).value_or(Command{});
    next += command.size;
    if (command.kind != kSegment || command.segment != decltype(command.segment){"__TEXT"}) continue;
    const Address end = entry.start + command.segment_size;
    if (end <= entry.start) break;
    const std::string path = entry.path != 0 ? read_path(memory, entry.path) : "/usr/lib/dyld";
    return LoadedImage{{entry.start, end, path, header->kind == kProgram}, header->cpu == kOurCpu};
  }
  return std::nullopt;
}

}  // namespace

Read<std::vector<LoadedImage>> read_images(Target& target, Address list) {
  const Read<std::vector<ListEntry>> entries = read_entries(target, list);
  if (!entries) return fail(entries.error() == Fault::Unmapped ? Fault::Malformed : entries.error());
  PageCache memory(target);
  std::vector<LoadedImage> all;
  for (const ListEntry& entry : *entries) {
    if (std::optional<LoadedImage> image = read_image(memory, entry)) all.push_back(std::move(*image));
  }
  // dyld frees a path when it unloads the library, so check that the list has not changed meanwhile.
  if (read_entries(target, list) != entries) return fail(Fault::Malformed);

  std::stable_sort(all.begin(), all.end(), [](const auto& a, const auto& b) { return a.file.start < b.file.start; });
  std::vector<LoadedImage> images;
  for (LoadedImage& image : all) {
    if (images.empty() || images.back().file.end <= image.file.start) images.push_back(std::move(image));
  }
  return images;
}

}  // namespace pystack::platform::macos
