#include "formats/callgrind/writer.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "base/text.h"
#include "formats/text/summary.h"
#include "profile/call_graph.h"
#include "profile/states.h"

namespace pystack {
namespace {

// The format's name compression: a name has its text only the first time, and after that only its number.
class Names {
 public:
  std::string operator()(const std::string& name) {
    const auto [entry, is_new] = numbers_.try_emplace(name, numbers_.size() + 1);
    return fmt::format("({}){}{}", entry->second, is_new ? " " : "", is_new ? name : "");
  }

 private:
  std::map<std::string, std::size_t> numbers_;
};

// Costs are whole numbers. They are rounded here, before any sum, so that the sums agree with each other.
Profile with_whole_costs(Profile profile) {
  const Weight unit = profile.recording.is_timed() ? 1e3 : profile.recording.count_weight();
  double carried = 0;
  profile.reweigh([&](Tally tally) {
    carried += tally.weight / unit;
    tally.weight = static_cast<Weight>(rounded(carried));
    carried -= tally.weight;
    return tally;
  });
  return profile;
}

class Writer {
 public:
  Writer(const Profile& profile, std::ostream& out)
      : profile_(profile), stacks_(profile.stacks), out_(out), lines_(stacks_.function_count()) {
    const std::vector<Tally> own = profile.own_tallies();
    for (StackId stack = 1; stack < own.size(); ++stack) {
      if (!own[stack].empty()) line_of(stacks_.innermost(stack)).own += own[stack];
    }
    for (const CallEdge& edge : call_edges(profile)) line_of(edge.caller).calls.push_back(edge);
    for (FunctionId id = 0; id < lines_.size(); ++id) {
      if (!lines_[id].empty()) ++namesakes_[{place_of(stacks_.function(id)), stacks_.function(id).name}];
    }
  }

  void write() {
    for (FunctionId id = 0; id < lines_.size(); ++id) {
      if (lines_[id].empty()) continue;
      out_ << '\n';
      write_function("", id);
      for (const auto& [number, line] : lines_[id]) {
        if (!line.own.empty()) write_cost(number, line.own);
        for (const CallEdge& call : line.calls) write_call(number, call);
      }
    }
    out_ << fmt::format("\ntotals: {}\n", rounded(profile_.total().weight));
  }

 private:
  struct Line {
    Tally own;
    std::vector<CallEdge> calls;
  };

  Line& line_of(FrameId id) { return lines_[stacks_.frame(id).function][std::max(stacks_.frame(id).line, 0)]; }

  void write_function(std::string_view prefix, FunctionId id) {
    const Function& function = stacks_.function(id);
    const std::string& file = place_of(function);
    // The viewers tell functions apart only by file and name, which the lambdas of a file share.
    const bool has_namesake = namesakes_.at({file, function.name}) > 1 && function.first_line > 0;
    const std::string name = printable(function.name) + (has_namesake ? fmt::format(":{}", function.first_line) : "");
    out_ << fmt::format("{0}fl={1}\n{0}fn={2}\n", prefix, files_(file.empty() ? "???" : printable(file)),
                        functions_(name.empty() ? "???" : name));
  }

  void write_cost(int line, const Tally& tally) { out_ << fmt::format("{} {}\n", line, rounded(tally.weight)); }

  // The viewers add up the calls of a function to its total, so a recursive call must add nothing.
  void write_call(int line, const CallEdge& call) {
    write_function("c", call.callee);
    out_ << fmt::format("calls={} {}\n", std::max<std::uint64_t>(call.total.samples, 1),
                        std::max(stacks_.function(call.callee).first_line, 0));
    write_cost(line, call.outermost);
  }

  const Profile& profile_;
  const StackTable& stacks_;
  std::ostream& out_;
  std::vector<std::map<int, Line>> lines_;  // Indexed by FunctionId.
  std::map<std::pair<std::string_view, std::string_view>, int> namesakes_;
  Names files_;
  Names functions_;
};

}  // namespace

void write_callgrind(const Profile& profile, std::ostream& out) {
  const Recording& recording = profile.recording;
  out << "# callgrind format\nversion: 1\ncreator: pystack-sample\n";
  if (!recording.subject.empty()) out << fmt::format("cmd: {}\n", printable(recording.subject));
  out << fmt::format("desc: Recording: {}\n", describe_recording(profile));
  for (const std::string& loss : describe_losses(recording)) out << fmt::format("desc: Note: {}\n", loss);
  out << fmt::format("positions: line\nevents: {}\n", recording.is_timed()       ? "Microseconds"
                                                      : recording.is_of_memory() ? "Bytes"
                                                      : recording.amounts        ? "Weight"
                                                                                 : "Samples");
  Writer(with_whole_costs(without_idle(profile)), out).write();
}

}  // namespace pystack
