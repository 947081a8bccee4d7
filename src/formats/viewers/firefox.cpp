#include <algorithm>
#include <array>
#include <cmath>

#include "formats/flame_colors.h"
#include "formats/viewers/thread_history.h"
#include "formats/viewers/viewer_json.h"
#include "formats/viewers/viewers.h"

namespace pystack {
namespace {

// The viewer draws each sample as a point in time, so long intervals are split, into about this many pieces in total.
constexpr std::uint64_t kMostPieces = 500'000;

// The viewer requires a grey category.
constexpr std::array<std::pair<Origin, const char*>, 7> kCategories{{{Origin::Marker, "grey"},
                                                                     {Origin::Group, "transparent"},
                                                                     {Origin::User, "yellow"},
                                                                     {Origin::Package, "green"},
                                                                     {Origin::StandardLibrary, "lightblue"},
                                                                     {Origin::Native, "blue"},
                                                                     {Origin::Jit, "purple"}}};

// Indexed by State. These categories follow the others, and a sample's innermost frame gets that of its state.
constexpr std::array<const char*, kStateNames.size() - 1> kStateColors{"yellow", "orange",    "red",   "magenta",
                                                                       "blue",   "lightblue", "brown", "transparent"};

std::int32_t category_of(State state) {
  return static_cast<std::int32_t>(kCategories.size()) + static_cast<int>(state);
}

std::int32_t category_of(const Function& function) {
  const Origin origin = origin_of(function);
  return static_cast<std::int32_t>(
      std::find_if(kCategories.begin(), kCategories.end(), [&](const auto& next) { return next.first == origin; }) -
      kCategories.begin());
}

// A table of this format is an object that holds its `length`, and an array of that length for each column.
class TableWriter {
 public:
  TableWriter(JsonWriter& json, std::string_view name, std::size_t length) : json_(json), length_(length) {
    json.key(name).begin_object();
    json.member("length", length);
  }

  // A negative number is written as null.
  void column(std::string_view name, const std::vector<std::int32_t>& numbers) {
    json_.key(name).array(numbers,
                          [&](std::int32_t number) { number < 0 ? json_.value(nullptr) : json_.value(number); });
  }

  template <class Value>
  void constant_column(std::string_view name, Value value) {
    json_.key(name).begin_array();
    for (std::size_t row = 0; row < length_; ++row) json_.value(value);
    json_.end_array();
  }

  void end() { json_.end_object(); }

 private:
  JsonWriter& json_;
  std::size_t length_;
};

void write_empty_table(JsonWriter& json, std::string_view name, std::initializer_list<const char*> columns) {
  TableWriter table(json, name, 0);
  for (const char* column : columns) table.column(column, {});
  table.end();
}

// Each thread has its own tables, with only the entries that it uses. `rows` is scratch space reused across threads, so
// that the cost per thread depends only on that thread's stacks.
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
      prefixes_.push_back(row);
      row = stack_rows_[used_[index]] = static_cast<std::int32_t>(stack_frames_.size());
      stack_frames_.push_back(frame);
      stack_categories_.push_back(category);
    }
    return row;
  }

  std::int32_t row_of_sample(StackId stack, State state) {
    if (state == State::Unknown || stack == kEmptyStack) return row_of_stack(stack);
    const std::int32_t caller = row_of_stack(stacks_.caller(stack));
    const auto [entry, is_new] = state_rows_.try_emplace(pair_key(stack, static_cast<std::uint32_t>(state)),
                                                         static_cast<std::int32_t>(stack_frames_.size()));
    if (!is_new) return entry->second;
    prefixes_.push_back(caller);
    stack_frames_.push_back(row_of_frame(stacks_.innermost(stack), state).first);
    stack_categories_.push_back(category_of(state));
    return entry->second;
  }

  // Must come before `write`.
  void write_markers(const std::vector<Marker>& markers, JsonWriter& json) {
    constexpr int kInterval = 1;
    TableWriter table(json, "markers", markers.size());
    json.key("name").array(markers, [&](const Marker& marker) { json.value(add_string(marker.name)); });
    json.key("startTime").array(markers, [&](const Marker& marker) { json.value(marker.start); });
    json.key("endTime").array(markers, [&](const Marker& marker) { json.value(marker.end); });
    table.constant_column("data", nullptr);
    table.constant_column("phase", kInterval);
    table.constant_column("category", 0);
    table.end();
  }

  void write(JsonWriter& json) const {
    TableWriter stacks(json, "stackTable", stack_frames_.size());
    stacks.column("frame", stack_frames_);
    stacks.column("prefix", prefixes_);
    stacks.column("category", stack_categories_);
    stacks.constant_column("subcategory", 0);
    stacks.end();

    TableWriter frames(json, "frameTable", functions_.size());
    frames.column("func", functions_);
    frames.column("line", lines_);
    frames.column("category", categories_);
    frames.constant_column("address", -1);
    frames.constant_column("inlineDepth", 0);
    frames.constant_column("subcategory", 0);
    frames.constant_column("nativeSymbol", nullptr);
    frames.constant_column("innerWindowID", 0);
    frames.constant_column("implementation", nullptr);
    frames.constant_column("column", nullptr);
    frames.end();

    TableWriter functions(json, "funcTable", names_.size());
    functions.column("name", names_);
    functions.column("fileName", files_);
    functions.column("lineNumber", first_lines_);
    // With Python marked as JavaScript, the viewer's "JavaScript" filter hides the native frames.
    json.key("isJS").array(kinds_, [&](FrameKind kind) { json.value(kind == FrameKind::Python); });
    functions.constant_column("relevantForJS", false);
    functions.constant_column("resource", -1);
    functions.constant_column("columnNumber", nullptr);
    functions.end();

    json.key("stringArray").array(strings_, [&](std::string_view text) { json.value(printable(text)); });
  }

 private:
  using Column = std::vector<std::int32_t>;
  using FrameRow = std::pair<std::int32_t, std::int32_t>;  // The row in `frameTable`, and the frame's category.

  FrameRow row_of_frame(FrameId id, State state = State::Unknown) {
    const std::uint64_t key = pair_key(id, static_cast<std::uint32_t>(state));
    if (const auto known = frame_rows_.find(key); known != frame_rows_.end()) return known->second;
    const Frame& frame = stacks_.frame(id);
    const FrameRow row{static_cast<std::int32_t>(functions_.size()),
                       state == State::Unknown ? category_of(stacks_.function(frame.function)) : category_of(state)};
    functions_.push_back(row_of_function(frame.function));
    lines_.push_back(frame.line);
    categories_.push_back(row.second);
    return frame_rows_[key] = row;
  }

  std::int32_t row_of_function(FunctionId id) {
    const auto [entry, is_new] = function_rows_.try_emplace(id, static_cast<std::int32_t>(names_.size()));
    if (!is_new) return entry->second;
    const Function& function = stacks_.function(id);
    const std::string& file = function.file.empty() ? function.module : function.file;
    names_.push_back(add_string(function.name));
    files_.push_back(file.empty() ? -1 : add_string(file));
    first_lines_.push_back(function.first_line);
    kinds_.push_back(function.kind);
    return entry->second;
  }

  std::int32_t add_string(std::string_view text) {
    const auto [entry, is_new] = string_rows_.try_emplace(text, static_cast<std::int32_t>(strings_.size()));
    if (is_new) strings_.emplace_back(text);
    return entry->second;
  }

  const StackTable& stacks_;
  std::vector<std::int32_t>& stack_rows_;
  std::vector<StackId> used_;
  IntegerMap<FrameRow> frame_rows_;
  IntegerMap<std::int32_t> state_rows_;
  IntegerMap<std::int32_t> function_rows_;
  tsl::robin_map<std::string_view, std::int32_t> string_rows_;
  Column stack_frames_, prefixes_, stack_categories_;
  Column functions_, lines_, categories_;
  Column names_, files_, first_lines_;
  std::vector<FrameKind> kinds_;
  std::vector<std::string_view> strings_;
};

void write_samples(const Profile& profile, const ThreadHistory& history, ThreadTables& tables, JsonWriter& json) {
  struct Piece {
    double time;
    double weight;
    std::int32_t stack;
  };
  const std::uint64_t largest =
      profile.timeline.empty() ? Profile::kMostSamples : profile.total().samples / kMostPieces + 1;
  std::vector<Piece> pieces;
  for (const StackInterval& interval : history.intervals) {
    const std::int32_t stack = tables.row_of_sample(interval.stack, interval.state);
    const std::uint64_t samples = std::max<std::uint64_t>(interval.samples, 1);
    const auto share_of = [&](std::uint64_t part) { return static_cast<double>(part) / static_cast<double>(samples); };
    for (std::uint64_t done = 0; done < samples; done += largest) {
      const double weight = interval.weight * share_of(std::min(largest, samples - done));
      pieces.push_back(
          {std::lerp(interval.start, interval.end, share_of(done)), std::round(weight * 1e6) / 1e6, stack});
    }
  }
  std::stable_sort(pieces.begin(), pieces.end(), [](const Piece& a, const Piece& b) { return a.time < b.time; });

  TableWriter samples(json, "samples", pieces.size());
  json.member("weightType", profile.recording.is_timed()       ? "tracing-ms"
                            : profile.recording.is_of_memory() ? "bytes"
                                                               : "samples");
  json.key("stack").array(pieces,
                          [&](const Piece& piece) { piece.stack < 0 ? json.value(nullptr) : json.value(piece.stack); });
  json.key("time").array(pieces, [&](const Piece& piece) { json.value(std::round(piece.time * 1e3) / 1e3); });
  json.key("weight").array(pieces, [&](const Piece& piece) { json.value(piece.weight); });
  samples.end();
}

void write_meta(const Profile& profile, const std::vector<ThreadHistory>& histories, JsonWriter& json) {
  double end = sample_milliseconds(profile.recording);
  for (const ThreadHistory& history : histories) {
    for (const StackInterval& interval : history.intervals) end = std::max(end, interval.end);
  }
  const Recording& recording = profile.recording;
  json.key("meta").begin_object();
  json.member("version", 27);
  json.member("preprocessedProfileVersion", 47);
  json.member("processType", 0);
  json.member("stackwalk", 0);
  json.member("symbolicated", true);
  json.key("markerSchema").empty_array();
  json.member("usesOnlyOneStackType", false);
  json.member("sourceCodeIsNotOnSearchfox", true);
  json.member("importedFrom", "pystack-sample");
  json.member("product", printable(title_of(profile)));
  json.member("interval", sample_milliseconds(recording));
  json.member("startTime", std::chrono::duration<double, std::milli>(recording.start.time_since_epoch()).count());
  json.member("profilingStartTime", 0);
  json.member("profilingEndTime", end);
  const auto write_category = [&](std::string_view name, const char* color) {
    json.begin_object();
    json.member("name", name);
    json.member("color", color);
    json.key("subcategories").array(std::array{"Other"});
    json.end_object();
  };
  json.key("categories").begin_array();
  for (const auto& [origin, color] : kCategories) write_category(origin_name(origin), color);
  for (std::size_t state = 0; state < kStateColors.size(); ++state)
    write_category(kStateNames.at(state), kStateColors.at(state));
  json.end_array();
  json.end_object();
}

// The viewer draws a counter of the category Memory as a track of its process. Each count is a change.
void write_counters(const Recording& recording, const std::vector<ThreadHistory>& histories, JsonWriter& json) {
  IntegerMap<std::size_t> first_thread;
  for (std::size_t index = 0; index < histories.size(); ++index)
    first_thread.try_emplace(static_cast<std::uint64_t>(histories[index].thread.pid), index);
  json.key("counters").begin_array();
  for (const ResidentSeries& series : recording.resident) {
    const auto thread = first_thread.find(static_cast<std::uint64_t>(series.pid));
    if (thread == first_thread.end()) continue;
    json.begin_object();
    json.member("name", "Resident memory");
    json.member("category", "Memory");
    json.member("description", "Resident memory");
    json.member("pid", std::to_string(series.pid));
    json.member("mainThreadIndex", thread->second);
    json.key("sampleGroups").begin_array();
    json.begin_object();
    json.member("id", 0);
    TableWriter samples(json, "samples", series.points.size());
    std::int64_t last = 0;
    json.key("time").array(series.points, [&](const auto& point) { json.value(point.time.count()); });
    json.key("count").array(series.points, [&](const auto& point) {
      const auto bytes = static_cast<std::int64_t>(point.bytes);
      json.value(bytes - std::exchange(last, bytes));
    });
    samples.end();
    json.end_object();
    json.end_array();
    json.end_object();
  }
  json.end_array();
}

}  // namespace

void write_firefox(const Profile& profile, std::ostream& out) {
  std::vector<ThreadHistory> histories = thread_histories(profile);
  if (histories.empty()) histories.emplace_back();
  JsonWriter json(out);
  json.begin_object();
  write_meta(profile, histories, json);
  json.key("libs").empty_array();
  if (!profile.timeline.empty()) write_counters(profile.recording, histories, json);
  json.key("threads").begin_array();
  std::vector<std::int32_t> stack_rows(profile.stacks.stack_count(), -1);
  ViewerIds ids;
  for (const ThreadHistory& history : histories) {
    const ProfiledThread& thread = history.thread;
    const std::uint32_t tid = ids.unique(thread.tid);
    json.begin_object();
    json.member("name", printable(name_of(thread)));
    json.member("pid", std::to_string(thread.pid));
    json.member("tid", tid);
    json.member("isMainThread", thread.is_main);
    json.member("processName", "Python");
    json.member("processType", "default");
    json.member("processStartupTime", 0);
    json.member("processShutdownTime", nullptr);
    json.member("registerTime", 0);
    json.member("unregisterTime", nullptr);
    json.key("pausedRanges").empty_array();
    ThreadTables tables(profile.stacks, stack_rows);
    write_samples(profile, history, tables, json);
    tables.write_markers(history.markers, json);
    tables.write(json);
    write_empty_table(json, "resourceTable", {"lib", "name", "host", "type"});
    write_empty_table(json, "nativeSymbols", {"libIndex", "address", "name", "functionSize"});
    json.end_object();
  }
  json.end_array();
  json.end_object();
}

}  // namespace pystack
