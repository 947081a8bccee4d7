#include "platform/macos/logic/task_target.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <functional>
#include <thread>

#include "platform/macos/logic/denial.h"
#include "platform/macos/logic/files.h"
#include "platform/macos/logic/images.h"
#include "platform/macos/logic/processes.h"
#include "platform/macos/logic/threads.h"
#include "platform/posix/signals.h"

namespace pystack::platform::macos {
namespace {

constexpr int kMaxTriesOfList = 8;
constexpr auto kTimeForDyld = std::chrono::microseconds(250);
constexpr std::size_t kMaxRegions = 1 << 20;

// Suspends the whole task. `thread_suspend` could stop one thread, but that would stay stopped if we were killed.
class Suspension {
 public:
  Suspension(Kernel& kernel, PortName task) : kernel_(kernel), token_(task != 0 ? kernel.suspend(task) : 0) {}
  Suspension(const Suspension&) = delete;
  Suspension& operator=(const Suspension&) = delete;
  ~Suspension() {
    if (token_ != 0) kernel_.resume(token_);
  }

  explicit operator bool() const { return token_ != 0; }

 private:
  SignalsHeld held_;
  Kernel& kernel_;
  PortName token_;
};

class TaskNativeView final : public NativeView {
 public:
  using ReadImages = std::function<Read<std::vector<LoadedImage>>()>;

  TaskNativeView(Kernel& kernel, Pid pid, PortName task, Threads& threads, ReadImages read_images)
      : kernel_(kernel), pid_(pid), task_(task), threads_(threads), read_images_(std::move(read_images)) {}

  // dyld's shared cache maps hundreds of libraries in a few regions. So libraries come from the image list, and VM
  // regions only add the code outside all images, such as a JIT's.
  [[nodiscard]] Read<std::vector<Mapping>> mappings() const override {
    TRY_SET(const std::vector<LoadedImage> loaded, read_images_());
    std::vector<Mapping> mappings;
    mappings.reserve(loaded.size());
    for (const auto& [file, is_for_our_cpu] : loaded) {
      mappings.push_back(
          {file.start, file.end, 0, std::hash<std::string>()(file.path) | 1, file.path, true, file.is_executable});
    }
    auto image = loaded.begin();
    Address next = 0;
    for (std::size_t count = 0; count < kMaxRegions; ++count) {
      const std::optional<Region> region = kernel_.region_from(task_, next);
      if (!region || region->end <= next) break;
      next = region->end;
      while (image != loaded.end() && image->file.end <= region->start) ++image;
      const bool is_apart = image == loaded.end() || image->file.start >= region->end;
      if (region->holds_code && is_apart) mappings.push_back({region->start, region->end, 0, 0, {}, true, false});
    }
    std::sort(mappings.begin(), mappings.end(), [](const Mapping& a, const Mapping& b) { return a.start < b.start; });
    return mappings;
  }

  std::span<const ThreadStatus> poll_threads(bool /*with_runnable*/) override { return threads_.poll_threads(); }
  std::optional<ThreadStatus> status_of(Pid tid) override { return threads_.status_of(tid); }
  [[nodiscard]] std::optional<cpu::Registers> registers_of(Pid tid) const override {
    return threads_.registers_of(tid);
  }
  [[nodiscard]] Pid own_pid() const override { return pid_; }

  [[nodiscard]] std::string name_of(Pid tid) const override {
    return threads_.activity_of(tid).value_or(ThreadActivity{}).name;
  }

 private:
  Kernel& kernel_;
  Pid pid_;
  PortName task_;
  Threads& threads_;
  ReadImages read_images_;
};

class TaskTarget final : public Target {
 public:
  TaskTarget(Kernel& kernel, Pid pid, std::optional<Port> task)
      : kernel_(kernel),
        pid_(pid),
        was_answered_(task.has_value()),
        task_(task ? std::move(*task) : Port(kernel, 0)),
        is_not_python_(!task_ && is_closed_and_not_python(kernel, pid)),
        threads_(kernel, task_.name()),
        native_view_(kernel, pid, task_.name(), threads_, [this] { return images(); }) {}

  [[nodiscard]] Pid pid() const override { return pid_; }

  [[nodiscard]] std::vector<std::string> arguments() const override { return arguments_of(kernel_, pid_); }

  Read<void> read(std::span<ReadRequest> requests) override {
    if (!task_) TRY(check_closed());
    for (ReadRequest& request : requests) {
      const Read<void> copied =
          task_ ? kernel_.read(task_.name(), request.address, request.into) : fail(Fault::Unmapped);
      if (!copied && copied.error() != Fault::Unmapped) return copied;
      request.filled = copied.has_value();
    }
    return {};
  }

  // The list is empty for a process that dyld has not started yet.
  [[nodiscard]] Read<std::vector<MappedFile>> mapped_files() const override {
    const Read<std::vector<LoadedImage>> loaded = images();
    std::vector<MappedFile> files;
    if (!loaded && (loaded.error() == Fault::ProcessGone || loaded.error() == Fault::Denied))
      return fail(loaded.error());
    if (!loaded) return files;
    for (const LoadedImage& image : *loaded) files.push_back(image.file);
    return files;
  }

  // Mach-O is read from memory.
  [[nodiscard]] File open(const MappedFile& /*file*/) const override { return nullptr; }

  [[nodiscard]] File open_path(const std::string& path) const override {
    const std::optional<Folders> folders = kernel_.folders_of(pid_);
    if (!folders) return nullptr;
    Opened opened = open_as_process(*folders, path);
    return opened ? std::move(opened->file) : nullptr;
  }

  [[nodiscard]] bool was_replaced() const override {
    return task_ ? !kernel_.image_list(task_.name()) : !kernel_.facts_of(pid_);
  }

  std::optional<Pid> thread_id(Pid own_id, Address handle) override { return threads_.identify(own_id, handle); }
  Pid main_thread() override { return threads_.first(); }
  bool is_running(Pid tid) override { return threads_.activity_of(tid).value_or(ThreadActivity{}).is_running; }
  bool read_cpu_times(CpuTimes& times) override { return threads_.read_cpu_times(times); }

  std::optional<ResidentSize> resident_size() override {
    const std::uint64_t size = kernel_.resident_size_of(pid_).value_or(0);
    return size > 0 ? std::optional(ResidentSize{size, size}) : std::nullopt;
  }

  std::optional<std::uint64_t> run_counter(Pid tid) override {
    const ThreadActivity activity = threads_.activity_of(tid).value_or(ThreadActivity{});
    return activity.is_running ? std::nullopt : std::optional(activity.time);
  }

  std::string describe_child(Pid own_id, Secrets secrets) override {
    const std::optional<ProcessFacts> facts = own_id > 0 ? kernel_.facts_of(own_id) : std::nullopt;
    if (!facts || facts->parent != pid_) return Target::describe_child(own_id, secrets);
    return fmt::format("process {} ({})", own_id, command_text(arguments_of(kernel_, own_id), secrets));
  }

  void while_paused(const ChooseThreads& choose, const PausedAction& action) override {
    std::vector<Pid> chosen = choose();
    std::erase_if(chosen, [&](Pid tid) { return !threads_.has(tid); });
    // Never suspend our own task: no thread would be left to resume it.
    const Suspension suspension(kernel_, chosen.empty() || pid_ == getpid() ? 0 : task_.name());
    action(suspension ? chosen : std::span<const Pid>());
  }

  // A process under Rosetta cannot be unwound, since its registers are those of the translated code.
  NativeView* native_view() override {
    if (!is_translated_) {
      const Read<std::vector<LoadedImage>> loaded = images();
      const auto is_foreign = [](const LoadedImage& image) {
        return image.file.is_executable && !image.is_for_our_cpu;
      };
      if (loaded) is_translated_ = std::any_of(loaded->begin(), loaded->end(), is_foreign);
    }
    return is_translated_.value_or(false) ? nullptr : &native_view_;
  }

  [[nodiscard]] std::string explain_denial() const override {
    return was_answered_ ? macos::explain_denial(kernel_, pid_, geteuid()) : explain_silence(pid_);
  }

 private:
  // For a process whose task port we lack. Succeeds if it is known not to be Python, so that it reads as empty instead
  // of being reported as denied.
  [[nodiscard]] Read<void> check_closed() const {
    if (!kernel_.facts_of(pid_)) return fail(Fault::ProcessGone);
    if (!is_not_python_) return fail(Fault::Denied);
    return {};
  }

  [[nodiscard]] Read<std::vector<LoadedImage>> images() const {
    if (!task_) return check_closed().map([] { return std::vector<LoadedImage>(); });
    for (int tries = 1;; ++tries) {
      // The list's address changes when dyld hands over to its copy in the shared cache.
      const std::optional<Address> list = kernel_.image_list(task_.name());
      if (!list) return fail(Fault::ProcessGone);
      Read<std::vector<LoadedImage>> loaded = read_images(const_cast<TaskTarget&>(*this), *list);
      if (loaded || loaded.error() != Fault::Malformed || tries == kMaxTriesOfList) return loaded;
      std::this_thread::sleep_for(kTimeForDyld);
    }
  }

  Kernel& kernel_;
  Pid pid_;
  bool was_answered_;
  Port task_;
  bool is_not_python_;
  Threads threads_;
  TaskNativeView native_view_;
  std::optional<bool> is_translated_;
};

}  // namespace

Result<std::unique_ptr<Target>> open_task(Kernel& kernel, TaskPorts& ports, Pid pid) {
  if (pid <= 0 || !kernel.facts_of(pid)) return tl::make_unexpected(no_such_process(pid));
  return std::make_unique<TaskTarget>(kernel, pid, ports.request(pid));
}

}  // namespace pystack::platform::macos
