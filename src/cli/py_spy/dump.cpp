#include "cli/py_spy/dump.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/json_writer.h"
#include "base/text.h"
#include "base/warning.h"
#include "cli/commands/dump_taker.h"
#include "cli/exit_status.h"
#include "cli/py_spy/frames.h"

namespace pystack::cli::py_spy {
namespace {

constexpr std::size_t kRuleWidth = 80;

struct ShownFrame {
  const DumpedFrame& frame;
  const std::vector<python::Local>* locals;

  [[nodiscard]] std::string_view name() const { return name_of(frame.kind, frame.function); }
  [[nodiscard]] const std::string& path() const { return frame.file.empty() ? frame.module : frame.file; }
};

// Innermost first.
std::vector<ShownFrame> frames_of(const DumpedThread& thread) {
  std::vector<ShownFrame> frames;
  std::size_t python_frames = 0;
  for (const DumpedFrame& frame : *thread.frames) {
    const auto* locals = frame.kind == FrameKind::Python ? thread.locals.of(python_frames++) : nullptr;
    if (is_shown(frame.kind, frame.function)) frames.push_back({frame, locals});
  }
  return {frames.rbegin(), frames.rend()};
}

std::string executable_of(Pid pid) {
  const Result<std::unique_ptr<Target>> target = platform::process_tree()->open(pid);
  const auto files = target ? (*target)->mapped_files() : std::vector<MappedFile>();
  for (const MappedFile& file : files.value_or(std::vector<MappedFile>())) {
    if (file.is_executable) return file.path;
  }
  return {};
}

class ProcessWriter {
 public:
  ProcessWriter(const DumpRequest& request, const Dump& dump) : request_(request), dump_(dump) {
    if (request.full_filenames) return;
    std::set<std::string> files;
    for (const DumpedThread& thread : dump.threads) {
      for (const DumpedFrame& frame : *thread.frames) {
        if (frame.kind == FrameKind::Python) files.insert(frame.file);
      }
    }
    SourceFinder finder;
    request.core.empty() ? finder.watch(dump.pid) : finder.watch({request.core, {}, {}}, std::nullopt);
    short_paths_ = finder.short_paths(std::move(files));
  }

  void write_text(const Dump* parent, std::ostream& out) const {
    if (dump_.signal) out << fmt::format("Signal {}: {}\n", dump_.signal->number, dump_.signal->name);
    const std::string executable = request_.core.empty() ? executable_of(dump_.pid) : "";
    out << fmt::format("Process {}: {}\n{}\n", dump_.pid, printable(dump_.command_line),
                       printable(text_of("Python v" + dump_.python, executable, 0)));
    if (parent != nullptr) out << fmt::format("Parent Process {}: {}\n", parent->pid, printable(parent->command_line));
    out << '\n';
    for (const DumpedThread& thread : dump_.threads) {
      const char* status = !thread.running ? "idle" : thread.holds_gil ? "active+gil" : "active";
      out << fmt::format("Thread {} ({}){}\n", thread.tid, status,
                         thread.name ? fmt::format(": \"{}\"", printable(*thread.name)) : "");
      for (const ShownFrame& shown : frames_of(thread)) {
        out << "    " << printable(text_of(shown.name(), shown_path(shown), shown.frame.position.line)) << '\n';
        if (shown.locals != nullptr) write_locals(*shown.locals, out);
      }
    }
  }

  // The newest thread comes first.
  void write_json(JsonWriter& json) const {
    for (auto thread = dump_.threads.rbegin(); thread != dump_.threads.rend(); ++thread) {
      json.begin_object_on_new_line();
      json.member("pid", dump_.pid);
      json.member("thread_id", thread->ident);
      json.member("thread_name", thread->name);
      json.member("os_thread_id", thread->tid != 0 ? std::optional(thread->tid) : std::nullopt);
      json.member("active", thread->running);
      json.member("owns_gil", thread->holds_gil);
      json.key("frames").array(frames_of(*thread), [&](const ShownFrame& shown) { write_frame(shown, json); });
      json.member("process_info", nullptr);
      json.end_object();
    }
  }

 private:
  [[nodiscard]] std::string shown_path(const ShownFrame& shown) const {
    return request_.full_filenames ? shown.path() : short_path(shown.frame.kind, shown.path(), short_paths_);
  }

  static void write_locals(const std::vector<python::Local>& locals, std::ostream& out) {
    std::optional<bool> of_arguments;
    for (const python::Local& local : locals) {
      if (std::exchange(of_arguments, local.is_argument) != local.is_argument)
        out << (local.is_argument ? "        Arguments:\n" : "        Locals:\n");
      out << fmt::format("            {}: {}\n", printable(local.name), printable(local.value));
    }
  }

  static void write_local(const python::Local& local, JsonWriter& json) {
    json.begin_object();
    json.member("name", local.name);
    json.member("addr", local.object);
    json.member("arg", local.is_argument);
    json.member("repr", local.value);
    json.end_object();
  }

  void write_frame(const ShownFrame& shown, JsonWriter& json) const {
    const DumpedFrame& frame = shown.frame;
    json.begin_object();
    json.member("name", shown.name());
    json.member("filename", shown.path());
    json.member("module", frame.module.empty() ? std::nullopt : std::optional(frame.module));
    json.member("short_filename", shown_path(shown));
    json.member("line", std::max(frame.position.line, 0));
    json.key("locals");
    if (shown.locals == nullptr) json.value(nullptr);
    if (shown.locals != nullptr) json.array(*shown.locals, [&](const auto& local) { write_local(local, json); });
    // py-spy needs these two to merge native frames. They are here for readers that require every field.
    json.member("is_entry", false);
    json.member("is_shim_entry", false);
    json.end_object();
  }

  const DumpRequest& request_;
  const Dump& dump_;
  ShortPaths short_paths_;
};

void write_text(const DumpRequest& request, const std::vector<Dump>& dumps, std::ostream& out) {
  std::map<Pid, const Dump*> earlier;
  for (const Dump& dump : dumps) {
    if (!earlier.empty()) out << '\n' << std::string(kRuleWidth, '-') << '\n';
    const auto parent = earlier.find(dump.parent);
    ProcessWriter(request, dump).write_text(parent != earlier.end() ? parent->second : nullptr, out);
    earlier[dump.pid] = &dump;
  }
}

void warn_of_gaps(const Dump& dump) {
  for (const std::string& warning : dump.warnings) warn(fmt::format("process {}: {}", dump.pid, printable(warning)));
  for (const DumpedThread& thread : dump.threads) {
    if (!thread.error.empty()) warn(fmt::format("thread {}: {}", thread.tid, thread.error));
  }
}

}  // namespace

int dump(const DumpRequest& request) {
  int status = 0;
  const auto note = [&](const Error& error) { status = report(error); };
  const pystack::DumpRequest threads_only{
      .tasks = false, .greenlets = false, .waits = false, .locals = request.locals, .native = request.native};
  DumpTaker taker({threads_only, request.subprocesses}, note);
  std::vector<Dump> dumps;
  if (request.core.empty()) {
    taker.add_named(request.pid);
    dumps = std::move(taker).finish();
  } else {
    Result<Dump> of_core = taker.dump_of_core({request.core, {}, {}});
    of_core ? dumps.push_back(std::move(*of_core)) : note(of_core.error());
  }
  std::erase_if(dumps, [](const Dump& next) { return next.is_related; });
  if (dumps.empty()) return status;
  std::for_each(dumps.begin(), dumps.end(), warn_of_gaps);
  const Result<void> printed = platform::prepare_output("-").and_then([&](const auto& output) {
    return output->write([&](std::ostream& out) {
      if (!request.json) return write_text(request, dumps, out);
      JsonWriter json(out);
      json.array(dumps, [&](const Dump& next) { ProcessWriter(request, next).write_json(json); });
    });
  });
  if (!printed) note(printed.error());
  return status;
}

}  // namespace pystack::cli::py_spy
