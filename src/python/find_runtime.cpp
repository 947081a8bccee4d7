#include "python/find_runtime.h"

#include <fmt/format.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <optional>

#include "base/text.h"
#include "image/image.h"
#include "python/layout/read_layout.h"

namespace pystack::python {
namespace {

// A cookie proves nothing: a library's runtime keeps it when a copy relocation has moved the live one into the
// executable, and so does a second mapping of the file. Only a live runtime has a thread that points back.
bool is_live(PageCache& memory, const FoundRuntime& runtime) {
  constexpr int kMaxIdleInterpreters = 1 << 14;
  const Layout& layout = runtime.layout;
  Address interpreter = get(memory, runtime.address, layout.runtime.interpreters).value_or(0);
  for (int count = 0; interpreter != 0 && count < kMaxIdleInterpreters; ++count) {
    const Address thread = get(memory, interpreter, layout.interpreter.threads).value_or(0);
    if (thread != 0 && get(memory, thread, layout.thread.interpreter) == interpreter) return true;
    interpreter = get(memory, interpreter, layout.interpreter.next).value_or(0);
  }
  return false;
}

// Names only set the order of the search.
int rank(const MappedFile& file) {
  if (file.is_executable) return 0;
  return file.path.find("python", file.path.rfind('/') + 1) != std::string::npos ? 1 : 2;
}

class Search {
 public:
  explicit Search(Target& target) : target_(target), memory_(target) {}

  Result<FoundRuntime> run(std::vector<MappedFile> files) {
    std::stable_sort(files.begin(), files.end(), [](const auto& a, const auto& b) { return rank(a) < rank(b); });
    // Exported symbols are in memory, whatever has become of the files. Sections and local symbols are not.
    for (const bool from_files : {false, true}) {
      for (const MappedFile& file : files) {
        const std::unique_ptr<Image> image = open_image(memory_, file);
        if (!image) continue;
        const Address address = from_files ? image->find_in_file(kSection, kSymbol) : image->find_exported(kSymbol);
        if (address == 0) continue;
        spdlog::debug("{} has a runtime at {:#x}", printable(file.path), address);
        if (std::optional<FoundRuntime> found = check(address)) return *found;
      }
      if (refusal_) return tl::make_unexpected(*refusal_);
    }
    return fail(ErrorKind::NotPython,
                fmt::format("process {} ({}) is not Python. `pgrep -a python` lists the likely ones.", target_.pid(),
                            printable(target_.command_line())));
  }

 private:
  static constexpr std::string_view kSection = "PyRuntime";
  static constexpr std::string_view kSymbol = "_PyRuntime";

  std::optional<FoundRuntime> check(Address address) {
    Result<Layout> layout = read_layout(memory_, address);
    if (layout && is_live(memory_, {address, *layout})) return FoundRuntime{address, *layout};
    if (refusal_) return std::nullopt;
    if (layout) {
      refusal_ = {ErrorKind::NotRunning,
                  fmt::format("process {} holds CPython {}, which has not started yet or has shut down. Try again "
                              "while it runs Python code.",
                              target_.pid(), layout->version.text())};
    } else {
      refusal_ = {ErrorKind::Unsupported, fmt::format("process {} runs {}", target_.pid(), layout.error().message)};
    }
    return std::nullopt;
  }

  Target& target_;
  PageCache memory_;
  std::optional<Error> refusal_;
};

// Tells a process that we may not read, or that has ended, from one in which there is nothing to find.
Read<void> check_readable(Target& target, const std::vector<MappedFile>& files) {
  std::byte first{};
  ReadRequest request{files.empty() ? 0 : files.front().start, {&first, 1}};
  return target.read({&request, 1});
}

}  // namespace

Result<FoundRuntime> find_runtime(Target& target) {
  const Read<std::vector<MappedFile>> files = target.mapped_files();
  if (!files) return tl::make_unexpected(target.error_for(files.error()));
  Result<FoundRuntime> found = Search(target).run(*files);
  if (found) {
    spdlog::debug("process {} runs CPython {}", target.pid(), found->layout.version.text());
  } else if (const Read<void> readable = check_readable(target, *files); !readable) {
    return tl::make_unexpected(target.error_for(readable.error()));
  }
  return found;
}

}  // namespace pystack::python
