#include "python/runtime/find_runtime.h"

#include <fmt/format.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <optional>

#include "base/source_path.h"
#include "base/text.h"
#include "image/image.h"
#include "python/layout/read_layout.h"

namespace pystack::python {
namespace {

// Whether the file is named as CPython names its own executable: "python3.13t", "python3.11-dbg", "pythonw.exe".
bool is_python_executable(const MappedFile& file) {
  std::string_view name = base_name(file.path);
  const auto strip = [&](std::string_view suffix) {
    if (name.ends_with(suffix)) name.remove_suffix(suffix.size());
  };
  for (const std::string_view suffix : {" (deleted)", ".exe", "-dbg"}) strip(suffix);
  name = name.substr(0, name.find_last_not_of("0123456789._dtw") + 1);
  return file.is_executable && (name == "python" || name == "Python" || name == "platform-python");
}

// The order of the search: the executable, then libraries that are named after Python, then all others.
int rank(const MappedFile& file) {
  if (file.is_executable) return 0;
  const std::string_view name = base_name(file.path);
  return name.find("python") != std::string::npos || name.starts_with("Python") ? 1 : 2;
}

class Search {
 public:
  explicit Search(Target& target) : target_(target), memory_(target) {}

  Result<FoundRuntime> run(std::vector<MappedFile> files) {
    std::stable_sort(files.begin(), files.end(), [](const auto& a, const auto& b) { return rank(a) < rank(b); });
    is_standalone_ = !files.empty() && is_python_executable(files.front());
    // Exported symbols are in memory, whatever has become of the files. Sections and local symbols are not.
    for (const auto look : {&Search::by_export, &Search::by_file, &Search::by_scan}) {
      for (const MappedFile& file : files) {
        const Result<std::unique_ptr<Image>> image = open_image(memory_, file);
        if (image) (this->*look)(**image, file);
        if (found_) return *found_;
        if (!image && file.is_executable && image.error().kind == ErrorKind::Unsupported) {
          refuse(unsupported(image.error().message));
        }
      }
      if (refusal_) return tl::make_unexpected(*refusal_);
    }
    return fail(ErrorKind::NotPython, fmt::format("process {} ({}) is not Python.", target_.pid(),
                                                  printable(target_.command_line(Secrets::Masked))));
  }

 private:
  static constexpr std::string_view kSection = "PyRuntime";
  static constexpr std::string_view kSymbol = "_PyRuntime";
  static constexpr std::size_t kMaxScanned = 16 << 20;
  static constexpr int kMaxScanHits = 256;

  void by_export(const Image& image, const MappedFile& file) {
    if (const auto other = name_other_python([&](std::string_view name) { return image.find_exported(name) != 0; })) {
      return refuse(unsupported(*other));
    }
    check(image.find_exported(kSymbol), file);
  }

  void by_file(const Image& image, const MappedFile& file) { check(image.find_in_file(kSection, kSymbol), file); }

  // For a program that has Python linked in, exports none of it, and was stripped of its symbols and sections.
  void by_scan(const Image& image, const MappedFile& file) {
    if (!file.is_executable) return;
    const auto [start, size] = image.writable_data();
    const std::vector<std::byte> data =
        memory_.copy(start, std::min(size, kMaxScanned)).value_or(std::vector<std::byte>());
    int hits = 0;
    for (std::size_t offset = -start % kWord; offset + kRuntimeSignatureSize <= data.size(); offset += kWord) {
      if (!could_open_runtime(&data[offset])) continue;
      check(start + offset, file);
      if (found_ || ++hits == kMaxScanHits) break;
    }
    if (refusal_ && refusal_->kind == ErrorKind::NotRunning) refusal_.reset();  // The match may have been chance.
  }

  void check(Address address, const MappedFile& file) {
    if (address == 0) return;
    spdlog::debug("{} may have a runtime at {:#x}", printable(file.path), address);
    const Result<Layout> layout = read_layout(memory_, address);
    if (!layout) return refuse(layout.error());
    if (is_live(memory_, {address, *layout})) {
      found_ = {address, *layout, is_standalone_};
      return;
    }
    refuse({ErrorKind::NotRunning,
            fmt::format("CPython {}, which has not started yet or has shut down. Try again while it runs Python code.",
                        layout->version.text())});
  }

  // An unsupported Python, which the message names, tells the user more than a runtime that is not running.
  void refuse(const Error& error) {
    if (refusal_ && refusal_->kind == ErrorKind::Unsupported) return;
    refusal_ = {error.kind, fmt::format("process {} runs {}", target_.pid(), error.message)};
  }

  Target& target_;
  PageCache memory_;
  bool is_standalone_ = false;
  std::optional<FoundRuntime> found_;
  std::optional<Error> refusal_;
};

// Tells a process that we may not read, or that has ended, from one in which there is nothing to find.
Read<void> check_readable(Target& target, const std::vector<MappedFile>& files) {
  std::byte first{};
  ReadRequest request{files.empty() ? 0 : files.front().start, {&first, 1}};
  return target.read({&request, 1});
}

}  // namespace

bool is_live(PageCache& memory, const FoundRuntime& runtime) {
  constexpr int kMaxIdleInterpreters = 1 << 14;
  const Layout& layout = runtime.layout;
  int retries = 16;
  Address interpreter = get(memory, runtime.address, layout.runtime.interpreters).value_or(0);
  for (int count = 0; interpreter != 0 && count < kMaxIdleInterpreters; ++count) {
    const Address thread = get(memory, interpreter, layout.interpreter.threads).value_or(0);
    if (thread != 0 && get(memory, thread, layout.thread.interpreter) == interpreter) return true;
    if (thread != 0 && retries-- > 0) {
      memory.forget();  // The list starts at the newest thread, which may have ended between those two reads.
    } else {
      interpreter = get(memory, interpreter, layout.interpreter.next).value_or(0);
    }
  }
  return false;
}

Result<FoundRuntime> find_runtime(Target& target) {
  const Read<std::vector<MappedFile>> files = target.mapped_files();
  if (!files) return tl::make_unexpected(target.error_for(files.error()));
  Result<FoundRuntime> found = Search(target).run(*files);
  if (found) {
    spdlog::debug("process {} runs CPython {}", target.pid(), found->layout.version.text());
  } else if (const Read<void> readable = check_readable(target, *files); !readable) {
    return tl::make_unexpected(target.error_for(readable.error()));
  } else if (target.was_replaced()) {
    // The process called exec during the search, which may have read parts of both programs.
    return fail(ErrorKind::NotPython,
                fmt::format("process {} became another program while it was read. Try again.", target.pid()));
  } else if (const auto lacks = target.warnings(); !lacks.empty() && found.error().kind != ErrorKind::Unsupported) {
    // Python may well be in the part that is missing.
    return fail(ErrorKind::File,
                fmt::format("no Python was found in what can be read:\n  {}", fmt::join(lacks, "\n  ")));
  }
  return found;
}

}  // namespace pystack::python
