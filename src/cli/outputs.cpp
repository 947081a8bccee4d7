#include "cli/outputs.h"

#include <fmt/chrono.h>
#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <iostream>
#include <random>

#include "base/text.h"
#include "cli/output_choice.h"
#include "platform/privileges.h"

namespace pystack::cli {
namespace {

// The random part avoids collisions between recordings that start in the same second, whose files do not exist yet.
std::string unused_path(const std::filesystem::path& folder, const Format& format) {
  for (std::random_device random;;) {
    const std::filesystem::path path =
        folder / fmt::format("pystack-sample-{:%Y%m%d-%H%M%S}-{:04x}{}", fmt::localtime(std::time(nullptr)),
                             random() & 0xFFFF, extension_of(format));
    std::error_code ignored;
    if (!exists(std::filesystem::symlink_status(path, ignored))) return path.string();
  }
}

}  // namespace

Result<Outputs> Outputs::prepare(const std::vector<std::string>& paths, const std::string& format_name) {
  const Format* named = format_named(format_name);
  if (named == nullptr && !format_name.empty()) {
    return fail(ErrorKind::Usage,
                fmt::format("there is no format named {}. Choose from {}.", printable(format_name), list_formats()));
  }
  TRY(has_stdout(paths));
  const platform::WithoutFileCapabilities as_caller;
  Outputs outputs;
  for (const std::string& path :
       paths.empty() ? std::vector{unused_path({}, named ? *named : *format_named("html"))} : paths) {
    const Format* told = format_for_path(path);
    const FormatHints hints{format_name, told != nullptr ? told->name : "", "collapsed"};
    TRY_SET(const std::string_view name, choose_format(path, paths.size() <= 1, hints, list_formats()));
    TRY_SET(auto file, platform::prepare_output(path));
    outputs.outputs_.push_back({path, format_named(name), std::move(file)});
  }
  return outputs;
}

Result<Outputs> Outputs::prepare_unannounced(const std::string& path, const Format& format) {
  const platform::WithoutFileCapabilities as_caller;
  TRY_SET(auto file, platform::prepare_output(path));
  Outputs outputs;
  outputs.outputs_.push_back({path, &format, std::move(file), false});
  return outputs;
}

Outputs Outputs::renamed(const std::vector<std::string>& paths) const {
  Outputs outputs;
  for (std::size_t index = 0; index < outputs_.size(); ++index) {
    outputs.outputs_.push_back({paths.at(index), outputs_[index].format, nullptr});
  }
  return outputs;
}

Outputs Outputs::rewritable() const {
  Outputs outputs;
  for (const Output& output : outputs_) {
    if (platform::can_be_rewritten(output.path)) outputs.outputs_.push_back({output.path, output.format, nullptr});
  }
  const Format* first = outputs_.front().format;
  if (outputs.outputs_.empty()) outputs.outputs_.push_back({unused_path({}, *first), first, nullptr});
  return outputs;
}

bool Outputs::want_threads_and_times() const {
  return std::any_of(outputs_.begin(), outputs_.end(),
                     [](const Output& output) { return output.format->has_threads_and_times; });
}

bool Outputs::want_states() const {
  return std::any_of(outputs_.begin(), outputs_.end(),
                     [](const Output& output) { return output.format->wants_states; });
}

bool Outputs::want_sources() const {
  return std::any_of(outputs_.begin(), outputs_.end(),
                     [](const Output& output) { return output.format->wants_sources; });
}

std::vector<std::string> Outputs::paths() const {
  std::vector<std::string> paths(outputs_.size());
  std::transform(outputs_.begin(), outputs_.end(), paths.begin(), [](const Output& output) { return output.path; });
  return paths;
}

Result<void> Outputs::write_one(Output& output, const Profile& profile) {
  if (!output.file) {
    TRY_SET(output.file, platform::prepare_output(output.path));
  }
  TRY(output.file->write([&](std::ostream& out) { output.format->write(profile, out); }));
  if (platform::names_stdout(output.path)) return {};
  if (output.is_announced) std::cerr << fmt::format("Wrote {}\n", printable(output.path));
  written_.push_back(output.path);
  return {};
}

Result<void> Outputs::write(const Profile& profile) {
  const platform::WithoutFileCapabilities as_caller;
  // Files go first, since the reader of a stream may keep us waiting.
  std::vector<Output*> in_order;
  std::vector<Output*> streams;
  for (Output& output : outputs_) (platform::can_be_rewritten(output.path) ? in_order : streams).push_back(&output);
  in_order.insert(in_order.end(), streams.begin(), streams.end());
  Result<void> outcome;
  for (Output* next : in_order) {
    Output& output = *next;
    Result<void> written = write_one(output, profile);
    if (written) continue;
    std::error_code ignored;
    Output rescue{unused_path(std::filesystem::temp_directory_path(ignored), *output.format), output.format, nullptr};
    if (!platform::names_stdout(output.path) && write_one(rescue, profile)) {
      written.error().message += " The profile went to the file named above instead.";
    }
    if (outcome) outcome = std::move(written);
  }
  return outcome;
}

}  // namespace pystack::cli
