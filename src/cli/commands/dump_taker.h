#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "corefile/core_file.h"
#include "dump/capture/investigation.h"
#include "platform/platform.h"
#include "sources/source_finder.h"

namespace pystack::cli {

// Takes the dumps of some processes, each within a time limit: the target's memory and files may be backed by a file
// system that hangs.
class DumpTaker {
 public:
  struct Options {
    DumpRequest request;
    bool subprocesses = false;
    bool lists_subprocesses = false;  // Fills `Dump::unread_pythons`.
    bool sources = false;
    Duration look{};  // As the `length` of `investigate`.
    bool heap = false;
  };

  // `note` gets the error of each process that cannot be read.
  DumpTaker(Options options, std::function<void(const Error&)> note)
      : options_(std::move(options)), note_(std::move(note)) {}

  void add_named(Pid pid);
  void add_matching(const std::string& pattern);

  // It is no error if that process has ended or is not Python.
  bool add_if_python(Pid pid);

  // The dumps, and after them those of the processes that their waits lead to.
  std::vector<Dump> finish() &&;

  Result<Dump> dump_of_core(const CoreOptions& core);

 private:
  Result<void> add(Pid pid);
  bool add_descendants(Pid pid);
  static void add_heap_in_time(const std::shared_ptr<Attachment>& attachment, Dump& dump);
  void add_sources(const SourceFinder& finder, Dump& dump);

  Options options_;
  std::function<void(const Error&)> note_;
  std::shared_ptr<const ProcessTree> tree_ = platform::process_tree();
  std::shared_ptr<KnownRuntimes> runtimes_ = std::make_shared<KnownRuntimes>();
  LiveDumps live_;
  std::set<Pid> read_;
  std::shared_ptr<SourceTexts> texts_ = std::make_shared<SourceTexts>(options_.request.secrets, 0);
  std::optional<std::string> source_warning_;
};

// In UTC, as "2027-01-04T03:12:09Z".
std::string time_now();

}  // namespace pystack::cli
