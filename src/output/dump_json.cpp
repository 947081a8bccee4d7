#include "output/dump_json.h"

#include <fmt/format.h>
#include <tsl/robin_map.h>

#include "output/json_string.h"

namespace pystack {
namespace {

constexpr int kSchema = 1;

std::string number_or_null(std::int32_t number) { return number < 0 ? "null" : std::to_string(number); }

class Writer {
 public:
  explicit Writer(std::ostream& out) : out_(out) {}

  template <class Items>
  void list(const Items& items) {
    out_ << '[';
    const char* separator = "";
    for (const auto& item : items) {
      out_ << std::exchange(separator, ", ");
      write(item);
    }
    out_ << ']';
  }

 private:
  void write(const std::string& text) {
    auto entry = quoted_.find(text);
    if (entry == quoted_.end()) entry = quoted_.emplace(text, json_string(text)).first;
    out_ << entry->second;
  }

  void write(const DumpedFrame& frame) {
    const bool is_python = frame.kind == FrameKind::Python;
    out_ << R"({"kind": ")" << (is_python ? "python" : "marker") << R"(", "function": )";
    write(frame.function);
    if (is_python) {
      const python::Position& at = frame.position;
      out_ << R"(, "file": )";
      write(frame.file);
      out_ << fmt::format(R"(, "line": {}, "end_line": {}, "column": {}, "end_column": {})", number_or_null(at.line),
                          number_or_null(at.end_line), number_or_null(at.column), number_or_null(at.end_column));
    }
    out_ << '}';
  }

  void write(const DumpedThread& thread) {
    out_ << "\n  "
         << fmt::format(R"({{"tid": {}, "name": {}, "interpreter": {}, "state": "{}", "holds_gil": {}, )", thread.tid,
                        thread.name ? json_string(*thread.name) : "null", thread.interpreter,
                        thread.running ? "running" : "blocked", thread.holds_gil);
    if (!thread.error.empty()) out_ << R"("error": )" << json_string(thread.error) << ", ";
    out_ << R"("frames": )";
    list(thread.frames);
    out_ << '}';
  }

  void write(const Dump& dump) {
    out_ << "\n "
         << fmt::format(R"({{"pid": {}, "command": {}, "python": {}, "free_threaded": {}, "warnings": )", dump.pid,
                        json_string(dump.command_line), json_string(dump.python), dump.free_threaded);
    list(dump.warnings);
    out_ << R"(, "threads": )";
    list(dump.threads);
    out_ << '}';
  }

  std::ostream& out_;
  tsl::robin_map<std::string, std::string> quoted_;  // The same few names fill most frames.
};

}  // namespace

void write_dump_json(std::span<const Dump> dumps, std::ostream& out) {
  out << R"({"schema": )" << kSchema << R"(, "processes": )";
  Writer(out).list(dumps);
  out << "}\n";
}

}  // namespace pystack
