#pragma once

#include <atomic>
#include <cstdint>

// Windows does not resume a thread when the process that suspended it dies. The keeper is a second process of this
// program, which waits for our end and then resumes the threads that we had noted in memory that we share with it.
namespace pystack::platform {

// For the start of a program that can be its own keeper. In a process that was started as one, it does not return.
void offer_keeper();

// Starts the keeper if there has been none. False if this program offers none, or it has been killed: whoever did
// that may kill us next.
bool has_keeper();

// A note that a thread may be suspended. It must outlive the suspension. Only after `has_keeper`.
class KeeperNote {
 public:
  KeeperNote(std::uint32_t pid, std::uint32_t tid);
  KeeperNote(const KeeperNote&) = delete;
  KeeperNote& operator=(const KeeperNote&) = delete;
  ~KeeperNote();

  // False if there was no room for it.
  [[nodiscard]] bool is_kept() const { return slot_ != nullptr; }

 private:
  std::atomic<std::uint64_t>* slot_ = nullptr;
};

}  // namespace pystack::platform
