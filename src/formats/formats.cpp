#include "formats/formats.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "formats/callgrind/writer.h"
#include "formats/collapsed/writer.h"
#include "formats/html/writer.h"
#include "formats/otlp/writer.h"
#include "formats/pprof/pyroscope.h"
#include "formats/pprof/writer.h"
#include "formats/pstats/writer.h"
#include "formats/svg/writer.h"
#include "formats/text/writer.h"
#include "formats/viewers/viewers.h"

namespace pystack {
namespace {

struct Entry {
  Format format;
  std::string_view alias;  // py-spy's name for it.
  std::string_view extension;
  std::string_view other_extension;
};

constexpr std::array kFormats{
    Entry{{"html", write_html, true, true, true}, "html", ".html", ""},
    Entry{{"svg", write_svg}, "flamegraph", ".svg", ""},
    Entry{{"collapsed", write_collapsed, false, false}, "raw", ".collapsed", ".folded"},
    Entry{{"pyroscope", write_pyroscope, false, false},
          "pyroscope",
          ".pyroscope.pb.gz",
          ""},  // Before the shorter `.pb.gz`.
    Entry{{"pprof", write_pprof, true}, "pprof", ".pb.gz", ".pprof"},
    Entry{{"speedscope", write_speedscope, true}, "speedscope", ".speedscope.json", ""},
    Entry{{"firefox", write_firefox, true}, "firefox", ".firefox.json", ""},
    Entry{{"chrometrace", write_chrometrace, true}, "chrometrace", ".trace.json", ""},
    Entry{{"pstats", write_pstats}, "pstats", ".pstats", ".prof"},
    Entry{{"callgrind", write_callgrind}, "callgrind", ".callgrind", ""},
    Entry{{"otlp", write_otlp, true}, "otlp", ".otlp.pb", ""},
    Entry{{"text", write_text}, "text", ".txt", ""},
};

template <class Matches>
const Format* find_format(Matches matches) {
  const auto entry = std::find_if(kFormats.begin(), kFormats.end(), matches);
  return entry == kFormats.end() ? nullptr : &entry->format;
}

}  // namespace

const Format* format_named(std::string_view name) {
  return find_format([&](const Entry& entry) { return name == entry.format.name || name == entry.alias; });
}

const Format* format_for_path(std::string_view path) {
  return find_format([&](const Entry& entry) {
    return path.ends_with(entry.extension) || (!entry.other_extension.empty() && path.ends_with(entry.other_extension));
  });
}

std::string_view extension_of(const Format& format) {
  return std::find_if(kFormats.begin(), kFormats.end(),
                      [&](const Entry& entry) { return entry.format.name == format.name; })
      ->extension;
}

std::string list_formats() {
  std::string text;
  for (const Entry& entry : kFormats) {
    text += fmt::format("{}{} ({}{}{})", text.empty() ? "" : ", ", entry.format.name, entry.extension,
                        entry.other_extension.empty() ? "" : ", ", entry.other_extension);
  }
  return text;
}

}  // namespace pystack
