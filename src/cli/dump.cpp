#include "cli/dump.h"

#include "cli/exit_status.h"
#include "output/dump_json.h"
#include "output/dump_text.h"
#include "platform/platform.h"
#include "snapshot/family.h"

namespace pystack::cli {
namespace {

Result<Dump> dump_process(const ProcessTree& tree, Pid pid, const DumpOptions& options) {
  StackTable stacks;
  TRY_SET(const auto process, PythonProcess::attach(tree, pid, stacks));
  return take_dump(*process, !options.nonblocking);
}

Result<void> print(const std::vector<Dump>& dumps, const DumpOptions& options) {
  TRY_SET(const auto output, platform::prepare_output("-"));
  return output->write([&](std::ostream& out) { (options.json ? write_dump_json : write_dump_text)(dumps, out); });
}

}  // namespace

int dump(const DumpOptions& options) {
  int status = 0;
  const auto note = [&](const Error& error) {
    const int its_status = report(error);
    if (status == 0) status = its_status;
  };
  const std::unique_ptr<ProcessTree> tree = platform::process_tree();
  std::vector<Dump> dumps;
  for (const Pid pid : options.pids) {
    Result<Dump> next = dump_process(*tree, pid, options);
    next ? dumps.push_back(std::move(*next)) : note(with_python_descendants(next.error(), *tree, pid, false));
  }
  if (const Result<void> printed = print(dumps, options); !printed) note(printed.error());
  return status;
}

}  // namespace pystack::cli
