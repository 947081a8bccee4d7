#include "python/inspect/read_set.h"

#include <algorithm>

namespace pystack::python {

Address ReadSet::follow(const Objects& objects, Address instance, std::string_view path) {
  if (instance == 0) return 0;
  attributes_.push_back({words_.size(), instance, path, objects.follow(instance, path)});
  member(objects, instance, objects.layout().object.type);
  return attributes_.back().value;
}

std::span<const ReadSet::Attribute> ReadSet::attributes_between(std::size_t begin, std::size_t end) const {
  const auto from = [&](std::size_t place) {
    return std::partition_point(attributes_.begin(), attributes_.end(),
                                [&](const Attribute& attribute) { return attribute.place < place; });
  };
  return {from(begin), from(end)};
}

void ReadSet::repeat(std::size_t begin, std::size_t end) {
  const std::span<const Attribute> among = attributes_between(begin, end);
  for (Attribute attribute : std::vector<Attribute>(among.begin(), among.end())) {
    attribute.place += words_.size() - begin;
    attributes_.push_back(attribute);
  }
  for (std::size_t index = begin; index < end; ++index) words_.push_back(words_[index]);
}

void ReadSet::clear() {
  words_.clear();
  attributes_.clear();
}

bool ReadSet::agree(const Objects& objects, std::size_t begin, std::size_t end) const {
  const std::span<const Attribute> among = attributes_between(begin, end);
  return std::all_of(words_.begin() + static_cast<std::ptrdiff_t>(begin),
                     words_.begin() + static_cast<std::ptrdiff_t>(end),
                     [&](const auto& next) { return objects.word(next.first) == next.second; }) &&
         std::all_of(among.begin(), among.end(),
                     [&](const Attribute& next) { return objects.follow(next.instance, next.path) == next.value; });
}

}  // namespace pystack::python
