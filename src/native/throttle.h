#pragma once

#include <algorithm>
#include <chrono>

#include "target/host.h"

namespace pystack::native {

// Limits a chore that the target can ask for at any rate to a twentieth of our time.
class Throttle {
 public:
  [[nodiscard]] bool allows(Duration least_gap = {}) const {
    const Instant now = std::chrono::steady_clock::now();
    return now >= last_ + least_gap && now + kCredit >= paid_until_;
  }

  template <class Chore>
  void run(Chore chore) {
    const Instant start = std::chrono::steady_clock::now();
    chore();
    last_ = std::chrono::steady_clock::now();
    paid_until_ = std::max(paid_until_, start) + std::min<Duration>((last_ - start) * kParts, kLongestGap);
  }

 private:
  static constexpr int kParts = 20;
  static constexpr Duration kCredit = std::chrono::milliseconds(50);  // Lets a few runs follow each other at once.
  static constexpr Duration kLongestGap = std::chrono::milliseconds(250);

  Instant last_;
  Instant paid_until_;
};

}  // namespace pystack::native
