#pragma once

#include <cstdint>
#include <istream>
#include <memory>
#include <string>

struct z_stream_s;

namespace pystack::input {

// The bytes of a stream, unpacked if they are gzipped.
class ByteSource {
 public:
  // The most that is unpacked, or held in memory at once.
  static constexpr std::uint64_t kMostBytes = std::uint64_t{1} << 30;

  explicit ByteSource(std::istream& in);
  ByteSource(const ByteSource&) = delete;
  ByteSource& operator=(const ByteSource&) = delete;
  ~ByteSource();

  // Appends the next chunk to `bytes`. Returns false at the end of the stream.
  bool read_more(std::string& bytes);

  void read_rest(std::string& bytes);

 private:
  bool fill();
  bool unpack(std::string& bytes);

  std::istream& in_;
  std::string raw_;
  std::uint64_t raw_count_ = 0;
  std::uint64_t unpacked_count_ = 0;
  std::unique_ptr<z_stream_s> gzip_;
  bool member_is_whole_ = false;
};

}  // namespace pystack::input
