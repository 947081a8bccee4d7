#include "platform/macos/logic/processes.h"

#include <algorithm>

#include "platform/macos/logic/task_target.h"
#include "platform/posix/command_lines.h"

namespace pystack::platform::macos {
namespace {

// KERN_PROCARGS2 holds argc, the program's path, NUL padding to a multiple of 8 bytes, the arguments, and then the
// environment, which must not be shown. The padding looks like empty arguments, so its length has to be computed.
std::vector<std::string> parse_arguments(std::string_view bytes) {
  constexpr std::size_t kHiddenPrefix = std::string_view("executable_path=").size();
  if (bytes.size() < sizeof(std::int32_t)) return {};
  auto count = load<std::int32_t>(reinterpret_cast<const std::byte*>(bytes.data()));
  bytes.remove_prefix(sizeof count);
  const std::size_t path_size = std::min(bytes.find('\0'), bytes.size());
  const std::size_t padded_size = (kHiddenPrefix + path_size + kWord) / kWord * kWord - kHiddenPrefix;
  bytes.remove_prefix(std::min({padded_size, bytes.find_first_not_of('\0', path_size), bytes.size()}));
  return split_arguments(bytes, static_cast<std::size_t>(std::max(count, 0)));
}

class MacProcessTree final : public ProcessTree {
 public:
  MacProcessTree(Kernel& kernel, Duration timeout) : kernel_(kernel), ports_(kernel, timeout) {}

  [[nodiscard]] Result<std::unique_ptr<Target>> open(Pid pid) const override { return open_task(kernel_, ports_, pid); }

  [[nodiscard]] std::vector<Pid> children(Pid pid) const override {
    std::vector<Pid> children = kernel_.processes(pid);
    std::sort(children.begin(), children.end());
    return children;
  }

  [[nodiscard]] Result<std::vector<Pid>> matching(const std::string& pattern) const override {
    std::vector<Pid> all = kernel_.processes(std::nullopt);
    std::erase_if(all, [&](Pid pid) { return pid == 0 || !kernel_.facts_of(pid); });
    return matching_processes(
        std::move(all), pattern, [&](Pid pid) { return arguments_of(kernel_, pid); },
        [&](Pid pid) { return kernel_.facts_of(pid).value_or(ProcessFacts{}).parent; });
  }

  [[nodiscard]] std::uint64_t image_signature(Pid pid) const override {
    const std::optional<ProcessFacts> facts = kernel_.facts_of(pid);
    return facts ? (std::hash<std::string>()(facts->name) ^ kernel_.address_space_of(pid).value_or(0)) | 1 : 0;
  }

  // macOS has no cheap way to learn the newest pid.
  std::optional<std::vector<Birth>> births() override { return std::nullopt; }

 private:
  Kernel& kernel_;
  mutable TaskPorts ports_;
};

}  // namespace

std::unique_ptr<ProcessTree> process_tree_of(Kernel& kernel, Duration timeout) {
  return std::make_unique<MacProcessTree>(kernel, timeout);
}

std::vector<std::string> arguments_of(Kernel& kernel, Pid pid) {
  std::vector<std::string> arguments = parse_arguments(kernel.arguments_of(pid).value_or(""));
  if (arguments.empty()) arguments.push_back(kernel.facts_of(pid).value_or(ProcessFacts{}).name);
  return arguments;
}

}  // namespace pystack::platform::macos
