#pragma once

#include <chrono>
#include <ctime>
#include <map>
#include <memory>
#include <vector>

#include "dump/capture/dump.h"
#include "python/inspect/variables.h"

namespace pystack {

// Reads the variables of frames. Many frames are read together, so that they share the reads of what they have in
// common.
class LocalsReader {
 public:
  using Seconds = std::chrono::duration<double>;

  // Past either of these, frames get no locals.
  static constexpr Seconds kMaxTime{10};
  static constexpr std::size_t kMaxSize = 512 << 20;

  // When to check that a frame has not moved on since the sample. With `Now`, a frame that has moved gets no locals.
  // With `Later`, the caller leaves that to a `Recheck`.
  enum class Check : std::uint8_t { Now, Later };

  explicit LocalsReader(Secrets secrets) : secrets_(secrets) {}

  // Has `locals` filled, at the latest by `finish`. Until then, the frames and `locals` must stay where they are. Skips
  // the frames that are `hidden`, which may be empty.
  void add(std::span<const python::LiveFrame> frames, const python::Variables& variables, Locals& locals,
           const std::vector<bool>& hidden = {}, Check check = Check::Now);
  void finish();

  // The CPU time that reading has taken.
  [[nodiscard]] Seconds time_taken() const { return time_taken_; }
  [[nodiscard]] bool has_left_out_some() const { return has_left_out_some_; }

 private:
  struct Job {
    const python::LiveFrame* frame;
    Locals::OfFrame* locals;
    std::vector<python::Objects::Attribute> variables;
  };

  void confirm(const Job& job) const;

  Secrets secrets_;
  std::shared_ptr<TextStore> store_ = std::make_shared<TextStore>();
  std::map<const python::Objects*, python::Reprs> reprs_;
  Seconds time_taken_{};
  std::size_t variables_read_ = 0;
  bool has_left_out_some_ = false;

  // The frames that are yet to be read.
  std::vector<Job> jobs_;
  std::optional<python::Variables> variables_;
  Check check_ = Check::Now;
  std::size_t variables_waiting_ = 0;
  std::clock_t start_ = 0;
};

}  // namespace pystack
