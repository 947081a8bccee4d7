#pragma once

#include <string>
#include <string_view>

#include "native/jit_index.h"
#include "target/target.h"

// The two kinds of file in which a JIT describes its code for Linux's perf.
namespace pystack::native {

// Reads one such file incrementally, as it grows.
class JitFile {
 public:
  static constexpr std::size_t kMaxRecordSize = 64 << 20;
  static constexpr std::size_t kMaxSize = std::size_t{4} << 30;

  JitFile() = default;
  JitFile(const JitFile&) = delete;
  JitFile& operator=(const JitFile&) = delete;
  virtual ~JitFile() = default;

  // Continues reading in `file`, or starts over if its content is not what we have been reading. Null is ignored.
  void reopen(File file);

  // What was read stays, and `reopen` goes on from there.
  void close() { file_.reset(); }

  // Reads what has been appended. Returns whether there was anything.
  bool read_more();

  [[nodiscard]] const JitIndex& functions() const { return functions_; }

 protected:
  // Parses one record at the front of `bytes`. Returns its size, or 0 if it is still incomplete.
  virtual std::size_t take(std::string_view bytes, bool is_first) = 0;

  JitIndex functions_;

 private:
  void start_over();

  File file_;
  std::size_t size_read_ = 0;
  std::string head_;  // The file's first bytes, by which we notice that it was rewritten.
  std::string unfinished_;
  bool has_begun_ = false;
};

// `perf-PID.map`: lines of a start, a size and a name.
class PerfMap final : public JitFile {
  std::size_t take(std::string_view bytes, bool is_first) override;
};

// `jit-PID.dump`, as tools/perf/Documentation/jitdump-specification.txt in Linux has it.
class JitDump final : public JitFile {
  std::size_t take(std::string_view bytes, bool is_first) override;
  void load_code(std::string_view body);
  void move_code(std::string_view body);

  bool is_foreign_ = false;
  std::string next_table_;  // The `.eh_frame` of the code that comes next.
};

}  // namespace pystack::native
