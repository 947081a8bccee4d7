#include <algorithm>
#include <atomic>
#include <mutex>
#include <utility>

#include "platform/linux/denial.h"
#include "platform/linux/descriptors.h"
#include "platform/linux/fork_records.h"
#include "platform/linux/linux_target.h"
#include "platform/linux/page_faults.h"
#include "platform/linux/procfs.h"
#include "platform/linux/scheduler_counts.h"
#include "platform/platform.h"
#include "platform/posix/command_lines.h"

namespace pystack::platform {
namespace {

using std::chrono::steady_clock;

// One listing of /proc serves a whole search for descendants.
constexpr auto kListingLifetime = std::chrono::milliseconds(100);

// The signature of a process that exists but whose `statm` we cannot read.
constexpr std::uint64_t kUnknownSignature = 1;

class LinuxProcessTree final : public ProcessTree {
 public:
  [[nodiscard]] Result<std::unique_ptr<Target>> open(Pid pid) const override { return open_process(pid); }

  [[nodiscard]] std::vector<Pid> children(Pid pid) const override {
    if (std::optional<std::vector<Pid>> listed = listed_children(pid)) return std::move(*listed);
    const std::scoped_lock lock(mutex_);
    if (steady_clock::now() >= listing_expires_) {
      listing_ = all_processes();
      listing_expires_ = steady_clock::now() + kListingLifetime;
      has_listed_all_ = true;
    }
    return children_among(listing_, pid);
  }

  [[nodiscard]] Result<std::vector<Pid>> matching(const std::string& pattern) const override {
    const DescriptorShortage shortage;
    has_listed_all_ = true;
    Result<std::vector<Pid>> found =
        matching_processes(ids_in("/proc"), pattern, arguments_of, [](Pid pid) { return parent_of(pid).value_or(0); });
    if (!shortage.has_occurred()) return found;
    return fail(ErrorKind::File, "cannot list the processes: " + DescriptorShortage::explanation());
  }

  [[nodiscard]] std::uint64_t image_signature(Pid pid) const override {
    const DescriptorShortage shortage;
    std::optional<std::uint64_t> signature = signature_of(pid);
    if (signature == 0U) signature = signature_of(live_thread(pid));
    if (signature && (signature != 0U || !shortage.has_occurred())) return *signature;
    return process_exists(pid) ? kUnknownSignature : 0;
  }

  [[nodiscard]] std::vector<std::string> warnings() const override {
    std::vector<std::string> warnings;
    if (shortage_.has_occurred()) warnings.push_back(DescriptorShortage::warning());
    if (has_listed_all_ && proc_hides_processes()) {
      warnings.emplace_back(
          "processes may be missing: /proc is mounted with hidepid, which hides those that we may not read. Use sudo, "
          "or get CAP_SYS_PTRACE.");
    }
    if (forks_.warning()) warnings.push_back(*forks_.warning());
    return warnings;
  }

  // Linux allocates pids in ascending order, and /proc/loadavg shows the newest. Each new pid is checked in two
  // consecutive calls, since a process appears in /proc a moment after it gets its pid.
  std::optional<std::vector<Birth>> births() override {
    constexpr Pid kMaxNewIds = 4096;
    {
      // Expire the cached listing, so that the next `children` sees every process started so far.
      const std::scoped_lock lock(mutex_);
      listing_expires_ = {};
    }
    forks_.take(recorded_);
    const Pid newest = newest_id();
    const Pid done = std::exchange(seen_twice_, std::exchange(seen_once_, newest));
    if (done == 0) seen_twice_ = newest;
    if (done == 0 || newest < done || newest - done > kMaxNewIds) return std::nullopt;

    std::vector<Birth> born = births_among(done + 1, newest);
    // These come last, since they do not say which children are still forks.
    born.insert(born.end(), recorded_.begin(), recorded_.end());
    recorded_.clear();
    return born;
  }

  void watch_births(Pid parent) override { forks_.watch(parent); }

  // The system's first perf event waits for an RCU grace period, which takes some 10 ms.
  void prepare_to_watch() override { perf_event_refusal(); }

  [[nodiscard]] Result<std::unique_ptr<FaultSampler>> open_fault_sampler() const override { return open_page_faults(); }

 private:
  Pid newest_id() {
    const bool is_new = !load_file_;
    if (is_new) load_file_ = open_for_reading("/proc/loadavg");
    std::array<char, 128> buffer;
    const ssize_t size = pread(load_file_.get(), buffer.data(), buffer.size(), 0);
    if (is_new && load_file_ && !may_keep(load_file_.get(), Reopening::Cheap)) load_file_ = Descriptor();
    const std::string_view text(buffer.data(), static_cast<std::size_t>(std::max<ssize_t>(size, 0)));
    return static_cast<Pid>(to_number(text.substr(text.rfind(' ') + 1)));
  }

  std::vector<Birth> births_among(Pid first, Pid last) {
    std::vector<Birth> born;
    const std::vector<Pid> known = std::exchange(identified_, {});
    bool has_unknown = false;
    for (Pid pid = first; pid <= last; ++pid) {
      if (std::binary_search(known.begin(), known.end(), pid)) continue;
      const bool is_process = static_cast<bool>(ProcessClock(pid));
      const std::optional<Birth> birth = is_process ? birth_of(pid) : std::nullopt;
      if (birth) born.push_back(*birth);
      if (birth) identified_.push_back(pid);
      has_unknown = has_unknown || (!birth && pid <= seen_twice_ && !process_exists(pid));
    }
    if (has_unknown) forks_.note_unknown_id();
    return born;
  }

  // Combines two fields of `statm`: the size of the address space, and the size of the program's code.
  static std::optional<std::uint64_t> signature_of(Pid tid) {
    const Read<std::string> sizes = read_proc_file(proc_path(tid, "statm"));
    if (!sizes) return std::nullopt;
    const std::vector<Pid> pages = to_ids(*sizes);
    return pages.size() > 3 ? static_cast<std::uint64_t>(pages[0]) ^ static_cast<std::uint64_t>(pages[3]) << 40 : 0;
  }

  Descriptor load_file_;
  Pid seen_once_ = 0;
  Pid seen_twice_ = 0;
  std::vector<Pid> identified_;  // The processes that the last `births` found, which need no second look.
  ForkRecords forks_;
  std::vector<Birth> recorded_;  // From `forks_`, and not yet reported.
  DescriptorShortage shortage_;
  mutable std::atomic<bool> has_listed_all_ = false;

  mutable std::mutex mutex_;  // Guards `listing_` and `listing_expires_`.
  mutable std::vector<Birth> listing_;
  mutable steady_clock::time_point listing_expires_;
};

}  // namespace

std::unique_ptr<ProcessTree> process_tree() { return std::make_unique<LinuxProcessTree>(); }

}  // namespace pystack::platform
