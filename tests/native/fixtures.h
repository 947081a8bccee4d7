#pragma once

#include <random>
#include <string>
#include <string_view>
#include <vector>

#include "base/address.h"

namespace pystack::test {

using Bytes = std::vector<std::byte>;

inline Bytes from_hex(std::string_view text) {
  Bytes bytes;
  for (std::size_t at = 0; (at = text.find_first_not_of(' ', at)) != std::string_view::npos; at += 2) {
    bytes.push_back(static_cast<std::byte>(std::stoi(std::string(text.substr(at, 2)), nullptr, 16)));
  }
  return bytes;
}

inline void append(Bytes& bytes, const Bytes& more) { bytes.insert(bytes.end(), more.begin(), more.end()); }

template <class... Numbers>
Bytes pack(Numbers... numbers) {
  Bytes bytes;
  const auto add = [&](auto number) {
    bytes.resize(bytes.size() + sizeof number);
    std::memcpy(&bytes[bytes.size() - sizeof number], &number, sizeof number);
  };
  (add(numbers), ...);
  return bytes;
}

// An `.eh_frame` for one function. `encoding` is 00 for an absolute `start`, and 1c for one relative to its own place.
inline Bytes eh_frame(Address start, std::size_t size, std::string_view instructions, const char* encoding = "00") {
  Bytes table;
  const auto add_entry = [&](Bytes body) {
    body.resize((body.size() + 11) / 8 * 8 - 4);
    append(table, pack(static_cast<std::uint32_t>(body.size())));
    append(table, body);
  };
  add_entry(from_hex(std::string("00000000 01 7a5200 01 78 10 01 ") + encoding + " 0c0708 9001"));
  Bytes entry = pack(static_cast<std::uint32_t>(table.size() + 4), start, size, std::uint8_t{0});
  append(entry, from_hex(instructions));
  add_entry(entry);
  append(table, pack(std::uint32_t{0}));
  return table;
}

// Changes a few bytes, and sometimes the length.
inline Bytes damaged(Bytes bytes, std::mt19937& random) {
  for (auto left = 1 + random() % 4; left > 0; --left)
    bytes[random() % bytes.size()] = static_cast<std::byte>(random());
  if (random() % 8 == 0) bytes.resize(1 + random() % bytes.size());
  return bytes;
}

}  // namespace pystack::test
