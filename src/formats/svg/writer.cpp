#include "formats/svg/writer.h"

#include <fmt/format.h>

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "base/text.h"
#include "formats/flame_colors.h"
#include "formats/svg/flame_layout.h"
#include "formats/text/summary.h"
#include "web/assets.h"

namespace pystack {
namespace {

// A browser takes about a second to render every 10,000 frames.
constexpr std::size_t kMaxFrames = 25'000;

// In pixels. The width is that of an <img>; in a window of its own, the stylesheet stretches the graph.
constexpr std::size_t kImageWidth = 1200;
constexpr std::size_t kSubjectBaseline = 28;
constexpr std::size_t kLineHeight = 18;
constexpr std::size_t kLegendHeight = 20;
constexpr std::size_t kToolbarHeight = 34;
constexpr std::size_t kRowHeight = 19;
constexpr std::size_t kBottomMargin = 16;

// Narrower frames have no room for a label until the script zooms in on them.
constexpr double kMinLabelPercent = 2.0;

// For the content of an element. Text from the target never goes into an attribute.
std::string escape_xml(std::string_view text) {
  std::string result;
  result.reserve(text.size());
  for (const char c : text) {
    switch (c) {
      case '&': result += "&amp;"; break;
      case '<': result += "&lt;"; break;
      case '>': result += "&gt;"; break;
      default: result += c;
    }
  }
  return result;
}

std::string xml_text(std::string_view untrusted) { return escape_xml(printable(untrusted)); }

class SvgWriter {
 public:
  SvgWriter(const Profile& profile, std::ostream& out)
      : profile_(profile), layout_(lay_out_flames(profile, kMaxFrames)), out_(out) {}

  void write() {
    const std::vector<std::string> notes = warnings();
    const std::size_t legend_top = kSubjectBaseline + (notes.size() + 2) * kLineHeight - 6;
    const std::size_t toolbar_top = legend_top + kLegendHeight;
    const std::size_t frames_top = toolbar_top + kToolbarHeight;
    const std::size_t height = frames_top + (layout_.depth + 1) * kRowHeight + kBottomMargin;

    out_ << R"(<?xml version="1.0" encoding="UTF-8"?>)" << '\n';
    line(R"(<svg xmlns="http://www.w3.org/2000/svg" width="{}" height="{}">)", kImageWidth, height);
    line("<title>{}</title>", subject());
    line("<style>\n{}</style>", escape_xml(kFlameGraphStyle));
    line(R"(<rect width="100%" height="100%" fill="#fff"/>)");
    line(R"(<svg x="1%" width="98%">)");
    write_header(notes);
    if (layout_.total.weight == 0) {
      line(R"(<text id="empty" x="50%" y="{}">There are no samples in this profile.</text>)", frames_top - 10);
      line("</svg>");
    } else {
      write_legend(legend_top);
      write_frames(frames_top);
      write_toolbar(toolbar_top);
      line("</svg>\n<script>\n{}</script>", escape_xml(kFlameGraphScript));
    }
    line("</svg>");
  }

 private:
  template <class... Args>
  void line(fmt::format_string<Args...> format, Args&&... args) {
    out_ << fmt::format(format, std::forward<Args>(args)...) << '\n';
  }

  [[nodiscard]] double percent(Weight weight) const { return 100 * weight / layout_.total.weight; }

  [[nodiscard]] std::string amount(const Tally& tally) const {
    const double share = percent(tally.weight);
    const std::uint64_t samples = tally.samples;
    return fmt::format("{} ({}%)",
                       profile_.recording.is_of_memory()
                           ? size_text(tally.weight)
                           : fmt::format("{} sample{}", with_commas(samples), samples == 1 ? "" : "s"),
                       share < 0.005 ? "<0.01" : fmt::format("{:.2f}", share));
  }

  [[nodiscard]] std::string subject() const {
    return profile_.recording.subject.empty() ? "Flame graph" : xml_text(profile_.recording.subject);
  }

  [[nodiscard]] std::vector<std::string> warnings() const {
    std::vector<std::string> lines = describe_losses(profile_.recording);
    if (layout_.left_out > 0) {
      lines.push_back(fmt::format("Frames left out, none wider than {}, because the graph holds at most {}: {}",
                                  amount(layout_.widest_left_out), with_commas(kMaxFrames),
                                  with_commas(layout_.left_out)));
    }
    return lines;
  }

  void write_header(const std::vector<std::string>& notes) {
    line(R"(<text id="subject" y="{0}"><title>{1}</title>{1}</text>)", kSubjectBaseline, subject());
    std::size_t y = kSubjectBaseline + kLineHeight + 2;
    line(R"(<text class="note" y="{}">{}</text>)", y, xml_text(describe_recording(profile_)));
    for (const std::string& note : notes) {
      y += kLineHeight;
      line(R"(<text class="warning" y="{}">{}</text>)", y, xml_text(note));
    }
  }

  // One run of text, so that the viewer spaces the entries to suit its font.
  void write_legend(std::size_t top) {
    std::vector<Origin> origins;
    for (const FlameBox& box : layout_.boxes) {
      const Origin origin = origin_of(function_of(box));
      if (std::find(origins.begin(), origins.end(), origin) == origins.end()) origins.push_back(origin);
    }
    std::sort(origins.begin(), origins.end());
    std::string entries;
    for (const Origin origin : origins) {
      entries += fmt::format(R"(<tspan class="swatch" dx="{}" fill="{}">&#x25A0;</tspan> {})", entries.empty() ? 0 : 16,
                             origin_color(origin), origin_name(origin));
    }
    line(R"(<text id="legend" class="note" y="{}">{}</text>)", top + 12, entries);
  }

  // The script replaces the hint with its controls. The toolbar is written after the frames so that it is drawn over
  // them when scrolling.
  void write_toolbar(std::size_t top) {
    line(R"(<svg id="toolbar" y="{}" height="{}">)", top, kToolbarHeight);
    line(R"(<text class="note" y="21">Open this file in a browser to zoom and search.</text></svg>)");
  }

  // A flat list, since XML parsers limit nesting.
  void write_frames(std::size_t top) {
    line(R"svg(<g id="frames" transform="translate(0 {})" data-left-out="{}">)svg", top, layout_.left_out);
    write_frame(FlameBox{.tally = layout_.total}, "all", origin_color(Origin::Group));
    for (const FlameBox& box : layout_.boxes) {
      write_frame(box, xml_text(frame_text(profile_.stacks, box.frame)), function_color(function_of(box)));
    }
    line("</g>");
  }

  // An <svg> element clips its label at any width. The script takes the name from the first line of the title.
  void write_frame(const FlameBox& box, std::string_view name, std::string_view color) {
    const double width = percent(box.tally.weight);
    line(R"(<svg x="{:.4f}%" y="{}" width="{:.4f}%" height="{}" data-start="{}" data-weight="{}" data-samples="{}">)"
         R"(<title>{}&#10;{}</title><rect width="100%" height="100%" fill="{}"/>{}</svg>)",
         percent(box.start), box.depth * kRowHeight, width, kRowHeight - 1, box.start, box.tally.weight,
         box.tally.samples, name, escape_xml(amount(box.tally)), color,
         width < kMinLabelPercent ? "" : fmt::format(R"(<text x="4" y="13">{}</text>)", name));
  }

  [[nodiscard]] const Function& function_of(const FlameBox& box) const {
    return profile_.stacks.function(profile_.stacks.frame(box.frame).function);
  }

  const Profile& profile_;
  FlameLayout layout_;
  std::ostream& out_;
};

}  // namespace

void write_svg(const Profile& profile, std::ostream& out) { SvgWriter(profile, out).write(); }

}  // namespace pystack
