#include "corefile/modules.h"

#include <fmt/format.h>
#include <spdlog/spdlog.h>
#include <tsl/robin_map.h>

#include <algorithm>

#include "base/text.h"

namespace pystack::corefile {
namespace {

constexpr std::size_t kMaxOpenFiles = 64;
constexpr std::size_t kMaxWarnings = 8;

// How many bytes from that file offset on the loader maps read-only. Writable segments may differ in memory, even those
// that RELRO later made read-only.
std::uint64_t constant_bytes(const std::vector<Elf64_Phdr>& parts, std::uint64_t offset) {
  for (const Elf64_Phdr& part : parts) {
    if (part.p_type != PT_LOAD || (part.p_flags & PF_W)) continue;
    const std::uint64_t end = (part.p_offset + part.p_filesz + kPage - 1) / kPage * kPage;
    if (offset >= part.p_offset / kPage * kPage && offset < end) return end - offset;
  }
  return 0;
}

}  // namespace

Modules::Modules(const DumpedMemory& memory, std::vector<FileMapping> mappings, Address in_executable,
                 CoreOptions options, FileAccess files)
    : memory_(memory),
      mappings_(std::move(mappings)),
      options_(std::move(options)),
      files_(std::move(files)),
      failed_(mappings_.size()) {
  std::sort(mappings_.begin(), mappings_.end(), [](const auto& a, const auto& b) { return a.start < b.start; });
  // One path may have named several files in turn, so a mapping belongs to the nearest first page below it.
  tsl::robin_map<std::string_view, std::size_t> latest;
  for (std::size_t index = 0; index < mappings_.size(); ++index) {
    const FileMapping& mapping = mappings_[index];
    if (mapping.offset == 0 || !latest.contains(mapping.path)) latest[mapping.path] = index;
    module_of_.push_back(latest[mapping.path]);
  }
  if (const std::size_t index = mapping_at(in_executable); index != kNone) executable_ = module_of_[index];
}

std::size_t Modules::mapping_at(Address address) const {
  const auto next = std::upper_bound(mappings_.begin(), mappings_.end(), address,
                                     [](Address wanted, const FileMapping& mapping) { return wanted < mapping.start; });
  if (next == mappings_.begin() || address >= next[-1].end) return kNone;
  return static_cast<std::size_t>(next - mappings_.begin()) - 1;
}

std::vector<MappedFile> Modules::programs() const {
  std::vector<MappedFile> programs;
  for (std::size_t index = 0; index < mappings_.size(); ++index) {
    const FileMapping& mapping = mappings_[index];
    if (index == executable_ || (mapping.offset == 0 && memory_.text(mapping.start, SELFMAG) == ELFMAG)) {
      programs.push_back({mapping.start, mapping.end, mapping.path, index == executable_});
    }
  }
  return programs;
}

Result<Modules::Source> Modules::try_file(const std::string& root, const std::string& path,
                                          const Identity& wanted) const {
  const std::string name = printable(root + path);
  FileAccess::Opened opened = files_.open_regular(root, path);
  if (!opened) return fail(ErrorKind::File, fmt::format("{} cannot be read: {}", name, opened.error()));
  InputFile file(std::move(*opened));
  const std::optional<Identity> found = Identity::of(file);
  if (!found) return fail(ErrorKind::File, name + " is not a 64-bit program or library");
  if (!found->matches(wanted)) {
    return fail(ErrorKind::File, fmt::format("{} has {}, but the process had a file with {}", name,
                                             found->text_beside(wanted), wanted.text_beside(*found)));
  }
  const auto is_cut = [&](const Elf64_Phdr& part) {
    return part.p_type == PT_LOAD && part.p_filesz > 0 && part.p_offset + part.p_filesz > file.size();
  };
  if (std::any_of(found->parts().begin(), found->parts().end(), is_cut)) {
    return fail(ErrorKind::File, name + " is truncated");
  }
  spdlog::debug("{} matches the core", name);
  return Source{std::move(file), found->parts()};
}

Result<Modules::Source> Modules::find(std::size_t module) const {
  const FileMapping& first = mappings_[module];
  const std::string name = first.path.empty() ? fmt::format("the file at {:#x}", first.start) : printable(first.path);
  const std::optional<Identity> wanted = first.offset == 0 ? Identity::at(memory_, first.start) : std::nullopt;
  if (!wanted) {
    return fail(ErrorKind::File,
                fmt::format("{} is not used: the core holds no ELF header to check it by. A whole core "
                            "with 0x37 in /proc/PID/coredump_filter needs no files.",
                            name));
  }

  std::vector<std::pair<std::string, std::string>> places;
  if (module == executable_ && !options_.executable.empty()) {
    places = {{"", options_.executable}};
  } else if (!first.path.empty()) {
    const std::string in_root = (first.path.starts_with('/') ? "" : "/") + first.path;
    if (!options_.sysroot.empty()) {
      places = {{options_.sysroot, in_root}, {options_.sysroot, in_root.substr(in_root.rfind('/'))}};
    }
    places.emplace_back("", first.path);
  }
  std::string reasons = places.empty() ? "the core does not name it" : "";
  for (const auto& [root, path] : places) {
    Result<Source> source = try_file(root, path, *wanted);
    if (source) return source;
    reasons += (reasons.empty() ? "" : "; ") + source.error().message;
  }
  return fail(ErrorKind::File,
              fmt::format("the core needs {}: {}. Give {}--sysroot a folder with the files that the process had.", name,
                          reasons, module == executable_ ? "--executable the very program that ran, or " : ""));
}

std::optional<Modules::Source> Modules::find_or_warn(std::size_t module) {
  if (failed_[module]) return std::nullopt;
  Result<Source> source = find(module);
  if (source) return std::move(*source);
  failed_[module] = true;
  if (warnings_.size() < kMaxWarnings) {
    warnings_.push_back(source.error().message);
  } else {
    ++unlisted_failures_;
  }
  return std::nullopt;
}

std::size_t Modules::read(Address address, std::span<std::byte> into) {
  const std::size_t index = mapping_at(address);
  if (index == kNone) return 0;
  const std::size_t module = module_of_[index];
  if (!open_.contains(module)) {
    std::optional<Source> found = find_or_warn(module);
    if (!found) return 0;
    if (open_.size() == kMaxOpenFiles) open_.clear();
    open_.emplace(module, std::move(*found));
  }
  const Source& source = open_.at(module);
  const FileMapping& mapping = mappings_[index];
  const std::uint64_t offset = mapping.offset + (address - mapping.start);
  const auto size = std::min<std::uint64_t>({into.size(), mapping.end - address, constant_bytes(source.parts, offset)});
  return source.file.read_padded(offset, into.first(size)) ? size : 0;
}

File Modules::open(Address address) {
  const std::size_t index = mapping_at(address);
  std::optional<Source> source = index == kNone ? std::nullopt : find_or_warn(module_of_[index]);
  return source ? std::move(source->file).release() : nullptr;
}

Result<void> Modules::check_executable() const {
  if (executable_ == kNone) {
    return fail(ErrorKind::File, fmt::format("{} cannot be checked: the core does not show which program ran. Try "
                                             "without --executable.",
                                             printable(options_.executable)));
  }
  return find(executable_).map([](const Source&) {});
}

std::vector<std::string> Modules::warnings() const {
  std::vector<std::string> warnings = warnings_;
  if (unlisted_failures_ > 0) warnings.push_back(fmt::format("{} more files cannot be used.", unlisted_failures_));
  return warnings;
}

}  // namespace pystack::corefile
