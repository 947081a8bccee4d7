// The files that users hand us, and line tables.
#include <cmath>
#include <sstream>

#include "corefile/core_file.h"
#include "dump/render/dump_json.h"
#include "dump/render/dump_text.h"
#include "dump/saved/saved_dumps.h"
#include "formats/diff/writers.h"
#include "formats/formats.h"
#include "formats/read_profile.h"
#include "fuzz/loaded.h"
#include "native/threads.h"
#include "profile/compare/comparison.h"
#include "profile/transform/merge.h"
#include "profile/transform/regroup.h"
#include "python/code/line_table.h"
#include "python/inspect/variables.h"
#include "python/runtime/find_runtime.h"

namespace pystack::fuzz {
namespace {

// A file rounds each weight to a whole number, and cannot hold more than an int64.
bool has_total(const Profile& profile, const Tally& total, std::uint64_t times = 1) {
  const Weight weight = total.weight * static_cast<Weight>(times);
  const Weight rounding = weight * 1e-6 + static_cast<Weight>(profile.total().samples);
  return profile.total().samples == total.samples * times &&
         (weight >= 0x1p62 || std::abs(profile.total().weight - weight) <= rounding);
}

Result<Profile> profile_in(const std::string& bytes) {
  std::istringstream in(bytes);
  return read_profile(in, "file");
}

std::string written(const Profile& profile, std::string_view format) {
  std::ostringstream out;
  format_named(format)->write(profile, out);
  return std::move(out).str();
}

// What can be read can be written, and is saved whole.
void use_profile(const std::string& bytes) {
  Result<Profile> profile = profile_in(bytes);
  if (!profile) return;
  for (const char* format :
       {"svg", "collapsed", "speedscope", "firefox", "chrometrace", "text", "pstats", "callgrind", "otlp"})
    written(*profile, format);
  const Result<Profile> saved = profile_in(written(*profile, "pprof"));
  expect(saved && has_total(*saved, profile->total()), "a saved profile does not open whole");
  expect(has_total(regroup(*profile, {true, true}), saved->total()), "a grouping loses samples");
  Comparer comparer(Measure::Share);
  comparer.add_after(*saved);
  comparer.add_before(*profile);
  std::ostringstream report;
  write_diff_text(comparer.compare({}), report);
  if (merge(*profile, *saved)) expect(has_total(*profile, saved->total(), 2), "a merge loses samples");
}

void unwind_threads(Target& target) {
  native::Catalog catalog;
  native::Threads threads(target, *target.native_view(), catalog, true);
  threads.begin(true);
  do {
    threads.copy(threads.plan(1));
  } while (!threads.unwind());
  for (const native::Threads::Thread& thread : threads.all()) {
    target.kernel_wait(thread.status.tid);
    target.thread_id(thread.status.tid, thread.status.sp);
  }
}

}  // namespace

// Formats are told apart by their first bytes.
void collapsed(Input input) { use_profile("\n\n#\n" + text_of(input)); }

void pprof(Input input) { use_profile(text_of(input)); }

void pstats(Input input) { use_profile(text_of(input)); }

void speedscope(Input input) {
  const std::string text = text_of(input);
  use_profile("{" + text.substr(text.empty() ? 0 : 1));
}

// Each file that the core names is what follows its last ELF header.
void saved_dump(Input input) {
  SavedDumps saved;
  if (!saved.add({reinterpret_cast<const char*>(input.data()), input.size()}, "file")) return;
  const std::vector<Dump> dumps = std::move(saved).take();
  const WaitNetwork network(dumps);
  const Verdict verdict = verdict_on(network);
  std::ostringstream text;
  write_dump_text(network, verdict, {}, text);
  expect(text.str().find('\x1b') == std::string::npos, "a name has become an escape sequence");
  std::ostringstream json;
  write_dump_json(network, verdict, json);
  expect(SavedDumps().add(json.str(), "file").has_value(), "a merged dump does not open");
}

void core(Input input) {
  const Input library = input.subspan(std::min(text_of(input).rfind("\177ELF"), input.size()));
  const FileAccess files{[&](const std::string& /*root*/, const std::string& path) -> FileAccess::Opened {
                           return file_of(path == "core" ? input : library);
                         },
                         [] { return file_of({}); }};
  const Result<std::unique_ptr<Target>> opened = open_core({"core", "", ""}, files);
  if (!opened) return;
  Target& target = **opened;
  std::ignore = python::find_runtime(target);
  unwind_threads(target);
  std::ignore = target.fatal_signal();
  std::ignore = target.command_line(Secrets::Masked);
  std::ignore = target.warnings();
}

// The first line, and then a table in each format. It also serves as a table of exception handlers.
void line_table(Input input) {
  using python::LineFormat;
  constexpr std::uint32_t kUnits = 500;
  if (input.size() < 4) return;
  for (const LineFormat format : {LineFormat::Steps, LineFormat::Ranges, LineFormat::Positions}) {
    const auto table = python::LineTable::decode(format, input.subspan(4), load<std::int32_t>(input.data()), kUnits);
    if (!table) continue;
    for (std::uint32_t unit = 0; unit < kUnits; unit += 7) expect(table->at(unit).line >= -1, "a line is negative");
    expect(table->at(kUnits) == python::Position(), "a unit past the code has a position");
  }
  std::uint32_t end = 0;
  for (const python::Scope::Handler& handler : python::decode_handlers(input.subspan(4))) {
    expect(std::exchange(end, handler.end) <= handler.begin, "two handlers overlap");
  }
}

}  // namespace pystack::fuzz
