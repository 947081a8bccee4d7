#pragma once

#include <algorithm>
#include <cstddef>
#include <deque>
#include <string>
#include <string_view>

namespace pystack {

// Owns many small texts, without an allocation for each.
class TextStore {
 public:
  // The copy is valid until `clear`.
  std::string_view add(std::string_view text) {
    if (blocks_.empty() || blocks_.back().capacity() - blocks_.back().size() < text.size())
      blocks_.emplace_back().reserve(std::max(text.size(), std::clamp(size_, kFirstBlock, kLargestBlock)));
    size_ += text.size();
    std::string& block = blocks_.back();
    block += text;
    return std::string_view(block).substr(block.size() - text.size());
  }

  void clear() {
    blocks_.clear();
    size_ = 0;
  }

  // In bytes.
  [[nodiscard]] std::size_t size() const { return size_; }

 private:
  static constexpr std::size_t kFirstBlock = 4 << 10;
  static constexpr std::size_t kLargestBlock = 1 << 20;

  std::deque<std::string> blocks_;
  std::size_t size_ = 0;
};

}  // namespace pystack
