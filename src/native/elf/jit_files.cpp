#include "native/elf/jit_files.h"

#include <charconv>

#include "image/elf/frame_table.h"
#include "image/symbol_table.h"

namespace pystack::native {
namespace {

constexpr std::size_t kHeadSize = 256;
constexpr std::size_t kBlockSize = 1 << 20;

std::size_t size_of(std::FILE* file) {
  // fflush discards buffered data, which is stale if the file has been rewritten.
  const bool found = std::fflush(file) == 0 && std::fseek(file, 0, SEEK_END) == 0;
  return found ? static_cast<std::size_t>(std::max(std::ftell(file), 0L)) : 0;
}

std::string read_at(std::FILE* file, std::size_t offset, std::size_t size) {
  std::string bytes(size, '\0');
  bytes.resize(std::fseek(file, static_cast<long>(offset), SEEK_SET) == 0 ? std::fread(bytes.data(), 1, size, file)
                                                                          : 0);
  return bytes;
}

std::optional<std::uint64_t> take_hex(std::string_view& line) {
  if (line.starts_with("0x")) line.remove_prefix(2);
  std::uint64_t number = 0;
  const auto [end, error] = std::from_chars(line.data(), line.data() + line.size(), number, 16);
  line.remove_prefix(static_cast<std::size_t>(end - line.data()));
  const std::size_t blanks = line.find_first_not_of(" \t");
  if (error != std::errc() || blanks == 0 || blanks == std::string_view::npos) return std::nullopt;
  line.remove_prefix(blanks);
  return number;
}

// Some JITs write mangled symbols, and others free text.
std::string jit_name(std::string_view text) {
  return text.starts_with("_Z") || text.starts_with("_R") ? readable_name(text) : cut_name(text);
}

// Returns zero if the number lies past the end.
template <class T>
T number_at(std::string_view bytes, std::size_t offset) {
  return offset + sizeof(T) <= bytes.size() ? load<T>(std::as_bytes(std::span(bytes)).data() + offset) : 0;
}

}  // namespace

void JitFile::start_over() {
  functions_.clear();
  size_read_ = 0;
  head_.clear();
  unfinished_.clear();
  has_begun_ = false;
}

void JitFile::reopen(File file) {
  if (!file) return;
  file_ = std::move(file);
  if (read_at(file_.get(), 0, head_.size()) != head_) start_over();
}

bool JitFile::read_more() {
  if (!file_) return false;
  const std::size_t size = std::min(size_of(file_.get()), kMaxSize);
  if (size == size_read_) return false;
  if (size < size_read_ || read_at(file_.get(), 0, head_.size()) != head_) start_over();
  while (size_read_ < size && unfinished_.size() <= kMaxRecordSize) {
    const std::string block = read_at(file_.get(), size_read_, std::min(size - size_read_, kBlockSize));
    if (block.empty()) break;
    size_read_ += block.size();
    head_ += block.substr(0, kHeadSize - head_.size());
    std::string_view rest = unfinished_ += block;
    for (std::size_t taken = 0; (taken = take(rest, !has_begun_)) > 0; has_begun_ = true) rest.remove_prefix(taken);
    unfinished_.erase(0, unfinished_.size() - rest.size());
  }
  if (unfinished_.size() > kMaxRecordSize) size_read_ = size;
  return true;
}

std::size_t PerfMap::take(std::string_view bytes, bool /*is_first*/) {
  const std::size_t end = bytes.find('\n');
  if (end == std::string_view::npos) return 0;
  std::string_view line = bytes.substr(0, end);
  const std::optional<Address> start = take_hex(line);
  const std::optional<std::size_t> size = take_hex(line);
  if (start && size)
    functions_.add(std::make_shared<JitFunction>(JitFunction{*start, *start + *size, jit_name(line), {}, {}}));
  return end + 1;
}

std::size_t JitDump::take(std::string_view bytes, bool is_first) {
  constexpr std::uint32_t kMagic = 0x4A695444;
  constexpr std::size_t kRecordHeader = 16;  // id, total_size and timestamp.
  enum Kind : std::uint32_t { kLoad = 0, kMove = 1, kUnwinding = 4 };

  if (bytes.size() < kRecordHeader) return 0;
  const std::size_t size = number_at<std::uint32_t>(bytes, is_first ? 8 : 4);
  if (is_first) is_foreign_ = number_at<std::uint32_t>(bytes, 0) != kMagic;
  if (size < kRecordHeader) is_foreign_ = true;
  if (is_foreign_) return bytes.size();
  if (size > bytes.size()) return 0;
  if (is_first) return size;

  const std::string_view body = bytes.substr(kRecordHeader, size - kRecordHeader);
  switch (number_at<std::uint32_t>(bytes, 0)) {
    case kLoad: load_code(body); break;
    case kMove: move_code(body); break;
    case kUnwinding:
      // JIT_CODE_UNWINDING_INFO has three sizes and then the data. The second size is that of the `.eh_frame_hdr` at
      // the end of the data, which we drop.
      next_table_ = body.substr(std::min<std::size_t>(body.size(), 24),
                                number_at<std::uint64_t>(body, 0) - number_at<std::uint64_t>(body, 8));
      break;
    default: break;
  }
  return size;
}

// JIT_CODE_LOAD holds pid, tid, vma, code_addr, code_size, code_index, the name, and the code.
void JitDump::load_code(std::string_view body) {
  const auto start = number_at<Address>(body, 16);
  const auto size = number_at<std::uint64_t>(body, 24);
  const std::string_view name = body.substr(std::min<std::size_t>(body.size(), 40));
  JitFunction function{start, start + size, jit_name(name.substr(0, name.find('\0'))), {}, {}};
  if (!next_table_.empty()) {
    // The table is written as if it followed the code, at a multiple of 8 bytes from its start.
    function.table = std::make_shared<elf::FrameTable>(
        elf::FrameTable::of_eh_frame(std::as_bytes(std::span(next_table_)), start + (size + 7) / 8 * 8));
    next_table_.clear();
  }
  functions_.add(std::make_shared<JitFunction>(std::move(function)));
}

// JIT_CODE_MOVE holds pid, tid, vma, old_code_addr, new_code_addr and code_size.
void JitDump::move_code(std::string_view body) {
  const JitPointer old = functions_.find(number_at<Address>(body, 16));
  if (!old) return;
  const auto start = number_at<Address>(body, 24);
  JitFunction function{start, start + number_at<std::uint64_t>(body, 32), old->name, {}, {}};
  if (old->table) {
    function.table = std::make_shared<elf::FrameTable>(elf::FrameTable::of_eh_frame(
        static_cast<const elf::FrameTable&>(*old->table).bytes(), start + (old->end - old->start + 7) / 8 * 8));
  }
  functions_.remove(old->start, old->end);
  functions_.add(std::make_shared<JitFunction>(std::move(function)));
}

}  // namespace pystack::native
