#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "formats/flame_colors.h"
#include "formats/viewers/stretches.h"
#include "formats/viewers/viewer_json.h"
#include "formats/viewers/viewers.h"

namespace pystack {
namespace {

// The viewer draws each sample as a point in time, so a long stretch is cut up, into about this many in all.
constexpr std::uint64_t kMostPieces = 500'000;

// The viewer needs a grey one.
constexpr std::array<std::pair<Origin, const char*>, 7> kCategories{{{Origin::Marker, "grey"},
                                                                     {Origin::Group, "transparent"},
                                                                     {Origin::User, "yellow"},
                                                                     {Origin::Package, "green"},
                                                                     {Origin::StandardLibrary, "lightblue"},
                                                                     {Origin::Native, "blue"},
                                                                     {Origin::Jit, "purple"}}};

std::ptrdiff_t category_of(const Function& function) {
  const Origin origin = origin_of(function);
  return std::find_if(kCategories.begin(), kCategories.end(), [&](const auto& next) { return next.first == origin; }) -
         kCategories.begin();
}

// An array of JSON values.
class Column {
 public:
  void add(std::int64_t number) {
    const fmt::format_int digits(number);
    add_text({digits.data(), digits.size()});
  }
  void add_or_null(std::int64_t number) { number < 0 ? add_text("null") : add(number); }
  void add_text(std::string_view value) { (size_++ == 0 ? text_ : text_ += ',') += value; }

  [[nodiscard]] std::int64_t size() const { return size_; }

  friend std::ostream& operator<<(std::ostream& out, const Column& column) { return out << '[' << column.text_ << ']'; }

 private:
  std::string text_;
  std::int64_t size_ = 0;
};

struct Constant {
  const char* name;
  const char* value;
};

// An object of arrays of one length. Those of `constants` repeat one value.
void write_table(std::ostream& out, const char* name,
                 std::initializer_list<std::pair<const char*, const Column*>> columns,
                 std::initializer_list<Constant> constants, std::string_view more = {}) {
  const std::int64_t length = columns.begin()->second->size();
  out << ",\"" << name << R"(":{"length":)" << length << more;
  for (const auto& [key, column] : columns) out << ",\"" << key << "\":" << *column;
  for (const Constant& constant : constants) {
    Column column;
    while (column.size() < length) column.add_text(constant.value);
    out << ",\"" << constant.name << "\":" << column;
  }
  out << '}';
}

// Each thread has tables of its own, with only what it uses. `rows` outlives it, so that a thread costs what it holds.
class ThreadTables {
 public:
  ThreadTables(const StackTable& stacks, std::vector<std::int32_t>& rows) : stacks_(stacks), stack_rows_(rows) {}
  ThreadTables(const ThreadTables&) = delete;
  ThreadTables& operator=(const ThreadTables&) = delete;
  ~ThreadTables() {
    for (const StackId stack : used_) stack_rows_[stack] = -1;
  }

  std::int32_t row_of_stack(StackId stack) {
    const std::size_t known = used_.size();
    for (; stack != kEmptyStack && stack_rows_[stack] < 0; stack = stacks_.caller(stack)) used_.push_back(stack);
    std::int32_t row = stack_rows_[stack];
    for (std::size_t index = used_.size(); index-- > known;) {
      const auto [frame, category] = row_of_frame(stacks_.innermost(used_[index]));
      prefixes_.add_or_null(row);
      row = stack_rows_[used_[index]] = static_cast<std::int32_t>(stack_frames_.size());
      stack_frames_.add(frame);
      stack_categories_.add(category);
    }
    return row;
  }

  void write(std::ostream& out) const {
    write_table(out, "stackTable",
                {{"frame", &stack_frames_}, {"prefix", &prefixes_}, {"category", &stack_categories_}},
                {{"subcategory", "0"}});
    write_table(out, "frameTable", {{"func", &functions_}, {"line", &lines_}, {"category", &categories_}},
                {{"address", "-1"},
                 {"inlineDepth", "0"},
                 {"subcategory", "0"},
                 {"nativeSymbol", "null"},
                 {"innerWindowID", "0"},
                 {"implementation", "null"},
                 {"column", "null"}});
    write_table(out, "funcTable",
                {{"name", &names_}, {"fileName", &files_}, {"lineNumber", &first_lines_}, {"isJS", &is_python_}},
                {{"relevantForJS", "false"}, {"resource", "-1"}, {"columnNumber", "null"}});
    out << R"(,"stringArray":)" << strings_;
  }

 private:
  using FrameRow = std::pair<std::int64_t, std::int64_t>;  // With its category.

  FrameRow row_of_frame(FrameId id) {
    if (const auto known = frame_rows_.find(id); known != frame_rows_.end()) return known->second;
    const Frame& frame = stacks_.frame(id);
    const FrameRow row{functions_.size(), category_of(stacks_.function(frame.function))};
    functions_.add(row_of_function(frame.function));
    lines_.add_or_null(frame.line);
    categories_.add(row.second);
    return frame_rows_[id] = row;
  }

  std::int64_t row_of_function(FunctionId id) {
    const auto [entry, is_new] = function_rows_.try_emplace(id, names_.size());
    if (!is_new) return entry->second;
    const Function& function = stacks_.function(id);
    const std::string& file = function.file.empty() ? function.module : function.file;
    names_.add(add_string(function.name));
    files_.add_or_null(file.empty() ? -1 : add_string(file));
    first_lines_.add_or_null(function.first_line);
    is_python_.add_text(function.kind == FrameKind::Python ? "true"
                                                           : "false");  // The viewer can then hide native frames.
    return entry->second;
  }

  std::int64_t add_string(const std::string& text) {
    const auto [entry, is_new] = string_rows_.try_emplace(text, strings_.size());
    if (is_new) strings_.add_text(json_name(text));
    return entry->second;
  }

  const StackTable& stacks_;
  std::vector<std::int32_t>& stack_rows_;
  std::vector<StackId> used_;
  IntegerMap<FrameRow> frame_rows_;
  IntegerMap<std::int64_t> function_rows_;
  tsl::robin_map<std::string_view, std::int64_t> string_rows_;
  Column stack_frames_, prefixes_, stack_categories_;
  Column functions_, lines_, categories_;
  Column names_, files_, first_lines_, is_python_;
  Column strings_;
};

void write_samples(const Profile& profile, const ThreadHistory& history, ThreadTables& tables, std::ostream& out) {
  struct Piece {
    double time;
    double weight;
    std::int32_t stack;
  };
  const std::uint64_t largest =
      profile.timeline.empty() ? Profile::kMostSamples : profile.total().samples / kMostPieces + 1;
  std::vector<Piece> pieces;
  for (const Stretch& stretch : history.stretches) {
    const std::int32_t stack = tables.row_of_stack(stretch.stack);
    const std::uint64_t samples = std::max<std::uint64_t>(stretch.samples, 1);
    const auto share_of = [&](std::uint64_t part) { return static_cast<double>(part) / static_cast<double>(samples); };
    for (std::uint64_t done = 0; done < samples; done += largest) {
      const double weight = stretch.weight * share_of(std::min(largest, samples - done));
      pieces.push_back({std::lerp(stretch.start, stretch.end, share_of(done)), std::round(weight * 1e6) / 1e6, stack});
    }
  }
  std::stable_sort(pieces.begin(), pieces.end(), [](const Piece& a, const Piece& b) { return a.time < b.time; });

  Column stacks;
  Column times;
  Column weights;
  for (const Piece& piece : pieces) {
    stacks.add_or_null(piece.stack);
    times.add_text(fmt::format("{}", std::round(piece.time * 1e3) / 1e3));
    weights.add_text(fmt::format("{}", piece.weight));
  }
  write_table(out, "samples", {{"stack", &stacks}, {"time", &times}, {"weight", &weights}}, {},
              profile.recording.is_timed() ? R"(,"weightType":"tracing-ms")" : R"(,"weightType":"samples")");
}

void write_meta(const Profile& profile, const std::vector<ThreadHistory>& histories, std::ostream& out) {
  double end = sample_milliseconds(profile.recording);
  for (const ThreadHistory& history : histories) {
    for (const Stretch& stretch : history.stretches) end = std::max(end, stretch.end);
  }
  const Recording& recording = profile.recording;
  out << fmt::format(
      R"({{"meta":{{"version":27,"preprocessedProfileVersion":47,"processType":0,"stackwalk":0,"symbolicated":true,)"
      R"("markerSchema":[],"usesOnlyOneStackType":false,"sourceCodeIsNotOnSearchfox":true,"importedFrom":"pystack-sample",)"
      R"("product":{},"interval":{},"startTime":{},"profilingStartTime":0,"profilingEndTime":{},"categories":[)",
      json_name(title_of(profile)), sample_milliseconds(recording),
      std::chrono::duration<double, std::milli>(recording.start.time_since_epoch()).count(), end);
  Commas comma;
  for (const auto& [origin, color] : kCategories) {
    out << comma()
        << fmt::format(R"({{"name":{},"color":"{}","subcategories":["Other"]}})", json_name(origin_name(origin)),
                       color);
  }
  out << "]}";
}

}  // namespace

void write_firefox(const Profile& profile, std::ostream& out) {
  std::vector<ThreadHistory> histories = thread_histories(profile);
  if (histories.empty()) histories.emplace_back();
  write_meta(profile, histories, out);
  out << R"(,"libs":[],"threads":[)";
  std::vector<std::int32_t> stack_rows(profile.stacks.stack_count(), -1);
  ViewerIds ids;
  Commas comma;
  for (const ThreadHistory& history : histories) {
    const ProfiledThread& thread = history.thread;
    const std::uint32_t tid = ids.unique(thread.tid);
    out << comma()
        << fmt::format(
               R"({{"name":{},"pid":"{}","tid":{},"isMainThread":{},"processName":"Python","processType":"default",)"
               R"("processStartupTime":0,"processShutdownTime":null,"registerTime":0,"unregisterTime":null,"pausedRanges":[])",
               json_name(name_of(thread)), thread.pid, tid, thread.is_main);
    ThreadTables tables(profile.stacks, stack_rows);
    write_samples(profile, history, tables, out);
    tables.write(out);
    out << R"(,"markers":{"length":0,"data":[],"name":[],"startTime":[],"endTime":[],"phase":[],"category":[]})"
        << R"(,"resourceTable":{"length":0,"lib":[],"name":[],"host":[],"type":[]})"
        << R"(,"nativeSymbols":{"length":0,"libIndex":[],"address":[],"name":[],"functionSize":[]}})";
  }
  out << "]}\n";
}

}  // namespace pystack
