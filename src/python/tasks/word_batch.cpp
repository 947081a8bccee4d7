#include "python/tasks/word_batch.h"

#include <algorithm>

namespace pystack::python {

void WordBatch::clear() {
  ranges_.clear();
  barrier_ = 0;
  range_of_page_.clear();
  range_of_word_.clear();
}

std::size_t WordBatch::range_for(Address address) {
  if (ranges_.size() > barrier_ && ranges_.back().first / kPage == address / kPage) return ranges_.size() - 1;
  const auto [entry, is_new] = range_of_page_.try_emplace(address / kPage);
  if (is_new || entry->second < barrier_) {
    entry.value() = ranges_.size();
    ranges_.push_back({address, address});
  }
  return entry->second;
}

std::size_t WordBatch::add(std::span<const SeenWord> words) {
  const std::size_t position = range_of_word_.size();
  for (const SeenWord& word : words) {
    Range& range = ranges_[range_of_word_.emplace_back(range_for(word.address))];
    range.first = std::min(range.first, word.address);
    range.last = std::max(range.last, word.address);
  }
  return position;
}

void WordBatch::read(Target& target) {
  const auto size_of = [](const Range& range) { return range.last - range.first + kWord; };
  std::size_t size = 0;
  for (const Range& range : ranges_) size += size_of(range);
  bytes_.resize(std::max(bytes_.size(), size));
  requests_.clear();
  std::span<std::byte> rest(bytes_);
  for (const Range& range : ranges_) {
    requests_.push_back({range.first, rest.first(size_of(range))});
    rest = rest.subspan(size_of(range));
  }
  if (requests_.empty() || target.read(requests_)) return;
  for (ReadRequest& request : requests_) request.filled = false;
}

bool WordBatch::is_unchanged(std::size_t position, std::span<const SeenWord> words) const {
  for (const SeenWord& word : words) {
    const ReadRequest& request = requests_[range_of_word_[position++]];
    const Address value = request.filled ? load<Address>(&request.into[word.address - request.address]) : 0;
    if (value != word.value) return false;
  }
  return true;
}

}  // namespace pystack::python
