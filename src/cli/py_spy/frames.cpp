#include "cli/py_spy/frames.h"

#include <fmt/format.h>

#include "base/source_path.h"
#include "profile/threads.h"
#include "profile/transform/stack_copier.h"
#include "python/runtime/thread.h"

namespace pystack::cli::py_spy {
namespace {

FrameId restyled_frame(const Function& function, int line, const Style& style, StackTable& stacks) {
  if (style.lines == Lines::First && function.kind == FrameKind::Python) line = function.first_line;
  if (style.lines == Lines::None) line = kNoLine;
  std::string file = place_of(function);
  if (style.short_paths != nullptr) file = short_path(function.kind, file, *style.short_paths);
  std::string name(name_of(function.kind, function.name));
  if (function.kind != FrameKind::Python && line <= 0)
    return stacks.intern(Frame{stacks.intern(Function{function.kind, name, {}, kNoLine, file})});
  // Our writers give a Python frame that has a file a line too, so the file goes into the name.
  if (style.is_text && line <= 0) return stacks.intern_label(function.kind, text_of(name, file, line));
  return stacks.intern(Frame{stacks.intern(Function{function.kind, name, file, kNoLine, function.module}), line});
}

StackId root_for(const ProfiledThread& thread, const Style& style, StackTable& stacks) {
  std::vector<std::string> labels;  // Innermost first.
  if (style.threads)
    labels.push_back(fmt::format("thread ({}){}{}", thread.tid, thread.name.empty() ? "" : ": ", thread.name));
  // A reused pid could close a cycle.
  auto process = style.processes.find(thread.pid);
  for (std::size_t count = 0; process != style.processes.end() && count < style.processes.size(); ++count) {
    labels.push_back(fmt::format("process {}:\"{}\"", process->first, process->second.command_line));
    process = style.processes.find(process->second.parent);
  }
  StackId root = kEmptyStack;
  for (auto label = labels.rbegin(); label != labels.rend(); ++label)
    root = stacks.push(root, stacks.intern_label(FrameKind::Group, *label));
  return root;
}

}  // namespace

bool is_shown(FrameKind kind, std::string_view name) {
  return kind != FrameKind::Marker || (name != python::kCollectorMarker && name != python::kShutdownMarker);
}

std::string_view name_of(FrameKind kind, std::string_view name) {
  return kind == FrameKind::Python ? name.substr(name.rfind('.') + 1) : name;
}

std::string short_path(FrameKind kind, const std::string& path, const ShortPaths& short_paths) {
  const auto known = short_paths.find(path);
  return kind == FrameKind::Python && known != short_paths.end() ? known->second : std::string(base_name(path));
}

std::string text_of(std::string_view name, std::string_view file, int line) {
  if (file.empty()) return std::string(name);
  return line > 0 ? fmt::format("{} ({}:{})", name, file, line) : fmt::format("{} ({})", name, file);
}

Profile restyled(const Profile& profile, const Style& style) {
  Profile to;
  to.recording = profile.recording;
  to.tags = profile.tags;
  const StackTable& from = profile.stacks;
  StackCopier copier(from, to.stacks, [&](FrameId id, std::vector<FrameId>& frames) {
    const Function& function = from.function(from.frame(id).function);
    if (is_shown(function.kind, function.name))
      frames.push_back(restyled_frame(function, from.frame(id).line, style, to.stacks));
  });
  IntegerMap<StackId> roots;  // By TagSetId.
  to.copy_samples(profile, [&](SampleKey key) {
    const auto [root, is_new] = roots.try_emplace(key.tags);
    if (is_new) root.value() = root_for(thread_of(profile.tags, key.tags), style, to.stacks);
    const StackId stack = copier.copy(key.stack, root->second);
    return stack == root->second ? std::nullopt : std::optional(SampleKey{key.tags, stack});
  });
  return to;
}

}  // namespace pystack::cli::py_spy
