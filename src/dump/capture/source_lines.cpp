#include "dump/capture/source_lines.h"

#include <algorithm>

#include "base/source_path.h"

namespace pystack {

std::vector<SampledFile> sampled_files(const Dump& dump) {
  std::map<std::string_view, SampledFile> by_path;
  IntegerMap<bool> seen;
  const auto add = [&](const Activity& activity) {
    if (!seen.try_emplace(reinterpret_cast<std::uintptr_t>(activity.frames.get())).second) return;
    for (const DumpedFrame& frame : *activity.frames) {
      if (frame.kind != FrameKind::Python || frame.position.line <= 0 || !may_be_source(frame.file)) continue;
      SampledFile& file = by_path[frame.file];
      file.lines.insert(frame.position.line);
      file.functions.try_emplace(frame.first_line, frame.function);
    }
  };
  std::for_each(dump.threads.begin(), dump.threads.end(), add);
  std::for_each(dump.tasks.begin(), dump.tasks.end(), add);

  std::vector<SampledFile> files;
  for (auto& [path, file] : by_path) files.emplace_back(std::move(file)).path = path;
  std::stable_partition(files.begin(), files.end(), [](const SampledFile& file) { return !is_in_library(file.path); });
  return files;
}

}  // namespace pystack
