#include "platform/linux/resident_pages.h"

#include <unistd.h>

#include <algorithm>
#include <array>

#include "platform/linux/procfs.h"

namespace pystack::platform {
namespace {

// Each page has one word in the file. See proc_pid_pagemap(5).
class PagemapFile final : public PageMap {
 public:
  PagemapFile(Pid tid, Descriptor file) : tid_(tid), file_(std::move(file)) {}

  [[nodiscard]] std::size_t page_size() const override { return static_cast<std::size_t>(getpagesize()); }

  Read<std::vector<Range>> ranges() override {
    TRY_SET(const std::string maps, read_proc_file(proc_path(tid_, "maps")));
    std::vector<Range> found;
    for (std::string_view rest = maps; !rest.empty();) {
      std::string_view line = take_line(rest);
      const std::string_view bounds = take_word(line);
      const std::string_view rights = take_word(line);
      const std::size_t dash = bounds.find('-');
      if (!rights.starts_with("rw") || !rights.ends_with('p') || dash == std::string_view::npos) continue;
      found.push_back({to_number(bounds, 16), to_number(bounds.substr(dash + 1), 16)});
    }
    if (found.empty()) return fail(Fault::ProcessGone);
    return found;
  }

  Read<void> read(Address start, std::span<State> states) override {
    constexpr std::uint64_t kPresent = std::uint64_t{1} << 63;
    constexpr std::uint64_t kOfFile = std::uint64_t{1} << 61;
    constexpr std::uint64_t kExclusive = std::uint64_t{1} << 56;
    words_.resize(states.size());
    const auto size = static_cast<ssize_t>(words_.size() * kWord);
    if (pread(file_.get(), words_.data(), words_.size() * kWord, static_cast<off_t>(start / page_size() * kWord)) !=
        size)
      return fail(Fault::ProcessGone);
    std::ranges::transform(words_, states.begin(), [](std::uint64_t word) {
      if ((word & (kPresent | kOfFile)) != kPresent) return State::Absent;
      return (word & kExclusive) != 0 ? State::Exclusive : State::Shared;
    });
    return {};
  }

 private:
  Pid tid_;
  Descriptor file_;
  std::vector<std::uint64_t> words_;
};

}  // namespace

// The first three fields of `statm` count pages: all that are mapped, those that are resident, and those of files or
// of shared memory among them.
std::optional<ResidentSize> read_resident_size(Pid pid, Pid tid, Descriptor& kept) {
  std::array<char, 128> buffer{};
  std::string_view fields = poll_task_file(pid, tid, "statm", kept, buffer);
  take_word(fields);
  const auto page_size = static_cast<std::uint64_t>(getpagesize());
  const std::uint64_t total = to_number(take_word(fields)) * page_size;
  const std::uint64_t of_files = to_number(take_word(fields)) * page_size;
  if (total > 0) return ResidentSize{total, total - std::min(total, of_files)};
  kept = Descriptor();  // The next call may be for another thread.
  return std::nullopt;
}

std::unique_ptr<PageMap> open_pagemap_file(Pid tid) {
  Descriptor file = open_for_reading(proc_path(tid, "pagemap"));
  return file ? std::make_unique<PagemapFile>(tid, std::move(file)) : nullptr;
}

}  // namespace pystack::platform
