#pragma once

#include <string>
#include <string_view>

#include "native/jit_index.h"
#include "target/target.h"

// The two files in which a JIT announces its code to Linux's perf.
namespace pystack::native {

// One such file, read as it grows.
class JitFile {
 public:
  static constexpr std::size_t kMaxRecordSize = 64 << 20;
  static constexpr std::size_t kMaxSize = std::size_t{4} << 30;

  JitFile() = default;
  JitFile(const JitFile&) = delete;
  JitFile& operator=(const JitFile&) = delete;
  virtual ~JitFile() = default;

  // Goes on in `file`, from its start if it is not the one that we have been reading. Null changes nothing.
  void reopen(File file);

  // What was read stays, and `reopen` goes on from there.
  void close() { file_.reset(); }

  // True if there was more.
  bool read_more();

  [[nodiscard]] const JitIndex& functions() const { return functions_; }

 protected:
  // Takes one record from the front of `bytes`, and gives its size: 0 if it is not whole yet.
  virtual std::size_t take(std::string_view bytes, bool is_first) = 0;

  JitIndex functions_;

 private:
  void start_over();

  File file_;
  std::size_t size_read_ = 0;
  std::string head_;  // Its first bytes.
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
