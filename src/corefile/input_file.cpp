#include "corefile/input_file.h"

#include <algorithm>

namespace pystack::corefile {

InputFile::InputFile(File file) : file_(std::move(file)) {
  if (std::fseek(file_.get(), 0, SEEK_END) != 0) return;
  size_ = static_cast<std::uint64_t>(std::max(std::ftell(file_.get()), 0L));
}

bool InputFile::read(std::uint64_t offset, std::span<std::byte> into) const {
  return offset <= size_ && into.size() <= size_ - offset &&
         std::fseek(file_.get(), static_cast<long>(offset), SEEK_SET) == 0 &&
         std::fread(into.data(), 1, into.size(), file_.get()) == into.size();
}

bool InputFile::read_padded(std::uint64_t offset, std::span<std::byte> into) const {
  std::fill(into.begin(), into.end(), std::byte{});
  return offset <= size_ && read(offset, into.first(std::min<std::uint64_t>(into.size(), size_ - offset)));
}

File InputFile::release() && {
  std::fseek(file_.get(), 0, SEEK_SET);
  return std::move(file_);
}

}  // namespace pystack::corefile
