#pragma once

#include <memory>
#include <ostream>
#include <string_view>

struct z_stream_s;

namespace pystack {

// Compresses its input into one gzip member.
class GzipWriter {
 public:
  GzipWriter(std::ostream& out, int level);
  GzipWriter(const GzipWriter&) = delete;
  GzipWriter& operator=(const GzipWriter&) = delete;
  ~GzipWriter();

  void write(std::string_view bytes, bool is_last);

 private:
  std::ostream& out_;
  std::unique_ptr<z_stream_s> stream_;
};

}  // namespace pystack
