#include "native/elf/elf_binary.h"

#include <elfutils/libdwelf.h>
#include <fmt/format.h>
#include <zlib.h>

#include <algorithm>

#include "image/elf/frame_table.h"
#include "image/elf/source_map.h"

namespace pystack::native {
namespace {

using elf::ElfFile;

constexpr const char* kDebugFolder = "/usr/lib/debug";
constexpr std::size_t kMaxSummedSize = std::size_t{2} << 30;

std::string path_by_build_id(const std::string& id) {
  return id.size() < 4 ? "" : fmt::format("{}/.build-id/{}/{}.debug", kDebugFolder, id.substr(0, 2), id.substr(2));
}

File with_build_id(File file, const std::string& id) {
  return !id.empty() && ElfFile(file.get(), ElfFile::Use::Links).build_id() == id ? std::move(file) : nullptr;
}

// Looks under our own /usr/lib/debug, which may have what the target's container lacks, and then asks `fetch`.
File find_elsewhere(const std::string& id, const FetchDebugFile& fetch) {
  File file = with_build_id(File(std::fopen(path_by_build_id(id).c_str(), "rbe")), id);
  return file || !fetch || id.empty() ? std::move(file) : with_build_id(fetch(id), id);
}

bool has_checksum(std::FILE* file, std::uint32_t checksum) {
  std::vector<Bytef> block(1 << 16);
  uLong sum = 0;
  for (std::size_t total = 0, size = 1; size > 0 && total < kMaxSummedSize; total += size) {
    size = std::fread(block.data(), 1, block.size(), file);
    sum = crc32_z(sum, block.data(), size);
  }
  return sum == checksum;
}

// The path and the build id of the file into which dwz has moved a part of the DWARF.
std::pair<std::string, std::string> supplement_of(const ElfFile& file) {
  const std::span<const std::byte> link = file.section(".gnu_debugaltlink").bytes;
  const auto end = std::find(link.begin(), link.end(), std::byte{0});
  if (end == link.end() || link.size() > kPage) return {};
  return {reinterpret_cast<const char*>(link.data()), elf::to_hex({end + 1, link.end()})};
}

}  // namespace

struct ElfBinary::Tables {
  elf::FrameTable eh_frame;
  elf::FrameTable debug_frame;
};

struct ElfBinary::Sources {
  ElfFile file;
  ElfFile supplement;
  elf::SourceMap map{file, supplement};
};

ElfBinary::ElfBinary(const Target& target, const std::string& path, File file, std::vector<std::byte> start,
                     bool needs_eh_frame)
    : name_(path.substr(path.rfind('/') + 1)),
      start_(std::move(start)),
      needs_eh_frame_(needs_eh_frame),
      file_(std::move(file)) {
  const ElfFile elf(file_.get(), ElfFile::Use::Links);
  build_id_ = elf.build_id();
  has_sources_ = elf.has(".debug_info");
  const std::string folder = path.substr(0, path.rfind('/') + 1);
  if (file_ && !has_sources_) find_debug_file(target, folder);
  find_supplement(target, folder);
}

std::string ElfBinary::identity(const NativeView* view) const {
  std::string identity;
  if (view == nullptr || !file_) return identity;
  for (const File* file : {&file_, &debug_file_, &supplement_})
    identity += (*file ? view->identity_of(file->get()) : "") + ';';
  return identity;
}

bool ElfBinary::has_symbols() const {
  const ElfFile elf(file_.get());
  return elf.has(".dynsym") || elf.has(".symtab");
}

void ElfBinary::spare_descriptors(const Target& target) {
  const auto has_room = [&](const File& kept) { return !kept || target.may_keep_open(kept.get()); };
  if (has_room(file_) && has_room(debug_file_) && has_room(supplement_)) return;
  has_sources_ || debug_file_ ? load_sources({}) : close_files();
}

ElfBinary::~ElfBinary() = default;

bool ElfBinary::begins_with(std::FILE* file, std::span<const std::byte> start) {
  std::vector<std::byte> bytes(start.size());
  // fflush discards data that an earlier read has buffered.
  return file != nullptr && std::fflush(file) == 0 && std::fseek(file, 0, SEEK_SET) == 0 &&
         std::fread(bytes.data(), 1, bytes.size(), file) == bytes.size() &&
         std::equal(bytes.begin(), bytes.end(), start.begin());
}

// Searches where GDB does: by build id, and then by `.gnu_debuglink`.
void ElfBinary::find_debug_file(const Target& target, const std::string& folder) {
  if (!build_id_.empty()) debug_file_ = with_build_id(target.open_path(path_by_build_id(build_id_)), build_id_);
  const ElfFile elf(file_.get(), ElfFile::Use::Links);
  GElf_Word checksum = 0;
  const std::string link(bounded_name(elf.get() ? dwelf_elf_gnu_debuglink(elf.get(), &checksum) : nullptr));
  for (const std::string& place : {folder, folder + ".debug/", kDebugFolder + folder}) {
    if (debug_file_ || link.empty()) return;
    File file = place == folder && link == name_ ? nullptr : target.open_path(place + link);
    if (!build_id_.empty()) {
      debug_file_ = with_build_id(std::move(file), build_id_);
    } else if (file && has_checksum(file.get(), checksum)) {
      debug_file_ = std::move(file);
    }
  }
}

void ElfBinary::find_supplement(const Target& target, const std::string& folder) {
  const auto [path, id] = supplement_of(ElfFile(debug_file_ ? debug_file_.get() : file_.get(), ElfFile::Use::Links));
  for (const std::string& place : {path_by_build_id(id), path.starts_with('/') ? path : folder + path}) {
    if (!supplement_ && !id.empty()) supplement_ = with_build_id(target.open_path(place), id);
  }
}

std::FILE* ElfBinary::checked_file() { return begins_with(file_.get(), start_) ? file_.get() : nullptr; }

SymbolTable& ElfBinary::symbols() {
  if (!std::exchange(symbols_are_loaded_, true)) {
    ElfFile(checked_file()).add_functions(symbols_);
    ElfFile(debug_file_.get()).add_functions(symbols_);
  }
  return symbols_;
}

ElfBinary::Tables& ElfBinary::tables() {
  if (!tables_) {
    const ElfFile elf(checked_file());
    const ElfFile debug(elf.has(".debug_frame") ? nullptr : debug_file_.get());
    const ElfFile::Section eh_frame = needs_eh_frame_ ? elf.section(".eh_frame") : ElfFile::Section{};
    tables_ = std::make_unique<Tables>(
        Tables{elf::FrameTable::of_eh_frame(eh_frame.bytes, eh_frame.address),
               elf::FrameTable::of_debug_frame((debug.get() ? debug : elf).section(".debug_frame").bytes)});
  }
  return *tables_;
}

std::optional<UnwindRow> ElfBinary::row_at(Address address) {
  std::optional<UnwindRow> row = tables().eh_frame.row_at(address);
  return row ? row : tables().debug_frame.row_at(address);
}

void ElfBinary::close_files() {
  symbols();
  tables();
  for (File* file : {&file_, &debug_file_, &supplement_}) file->reset();
}

void ElfBinary::load_sources(const FetchDebugFile& fetch) {
  symbols();
  if (!has_sources_ && !debug_file_) {
    debug_file_ = find_elsewhere(build_id_, fetch);
    ElfFile(debug_file_.get()).add_functions(symbols_);
  }
  ElfFile file(debug_file_ ? debug_file_.get() : checked_file());
  if (!supplement_) supplement_ = find_elsewhere(supplement_of(file).second, fetch);
  // NOLINTNEXTLINE(modernize-make-unique): before Clang 16 that cannot build an aggregate.
  sources_.reset(new Sources{std::move(file), ElfFile(supplement_.get())});
  // libdw has loaded all its sections by now. Tell libelf not to use the descriptors, which we are about to close.
  for (const ElfFile* read : {&sources_->file, &sources_->supplement}) elf_cntl(read->get(), ELF_C_FDDONE);
  close_files();
}

std::vector<NamedFrame> ElfBinary::frames_at(Address address, Address function_start, const FetchDebugFile& fetch) {
  if (!sources_) load_sources(fetch);
  std::vector<elf::SourceFrame> calls = sources_->map.frames_at(address);
  if (calls.empty()) calls.emplace_back();
  std::string& outermost = calls[0].function;
  if (const std::optional<SymbolTable::Symbol> symbol = symbols_.find(address, function_start)) {
    // A compiler may split off a part of a function, and describe the whole as inlined there.
    const bool is_part = symbol->name.find(".part.") != std::string_view::npos;
    if (is_part && calls.size() > 1 && calls[1].function == outermost) calls.erase(calls.begin());
    calls[0].function = readable_name(symbol->name);
  } else if (outermost.empty()) {
    outermost = fmt::format("{}+{:#x}", name_, function_start != 0 ? function_start : address);
  }

  std::vector<NamedFrame> frames;
  for (elf::SourceFrame& call : calls) {
    if (call.function.empty()) continue;
    const bool has_line = !call.file.empty() && call.line > 0;
    frames.push_back({{FrameKind::Native, std::move(call.function), has_line ? cut_name(call.file) : "",
                       has_line && call.first_line > 0 ? call.first_line : kNoLine, name_},
                      has_line ? call.line : kNoLine});
  }
  return frames;
}

}  // namespace pystack::native
