#include "base/json_writer.h"
#include "formats/diff/writers.h"

namespace pystack {
namespace {

void write_figures(const Difference& difference, JsonWriter& json) {
  json.member("before", difference.before);
  json.member("after", difference.after);
  json.member("margin", difference.margin);
}

void write_change(const Change& change, JsonWriter& json) {
  json.begin_object_on_new_line();
  json.member("function", change.function.name);
  json.member("file", place_of(change.function));
  write_figures(change, json);
  json.member("own_change", change.own_growth);
  json.member("regressed", change.is_regression());
  if (change.are_lines_guessed) json.member("lines_guessed", true);
  json.key("lines").array(change.lines, [&](const LineChange& line) {
    json.begin_object();
    json.member("line", line.line);
    json.member("change", line.growth);
    json.end_object();
  });
  json.end_object();
}

void write_cause(const Judgement& judgement, JsonWriter& json) {
  json.key("cause");
  judgement.cause ? write_change(*judgement.cause, json) : json.value(nullptr);
}

void write_group(const GroupComparison& group, JsonWriter& json) {
  json.begin_object_on_new_line();
  json.member("group", group.total.function.name);
  json.member("verdict", verdict_name(group.verdict));
  write_figures(group.total, json);
  write_cause(group, json);
  json.end_object();
}

void write_side(const Comparison::Side& side, JsonWriter& json) {
  json.begin_object();
  json.member("runs", side.runs);
  json.member("samples", side.samples);
  json.end_object();
}

}  // namespace

void write_diff_json(const Comparison& comparison, std::ostream& out) {
  JsonWriter json(out);
  json.begin_object();
  json.member("schema", 1);
  json.member("verdict", verdict_name(comparison.verdict));
  json.member("by", measure_name(comparison.measure));
  json.member("limit", comparison.limit.value);
  json.member("relative", comparison.limit.is_relative);
  write_side(comparison.before, json.key("before"));
  write_side(comparison.after, json.key("after"));
  write_cause(comparison, json);
  if (comparison.is_of_first_group) json.member("cause_group", comparison.groups[0].total.function.name);
  json.key("groups").array(comparison.groups, [&](const GroupComparison& group) { write_group(group, json); });
  json.key("functions").array(comparison.changes, [&](const Change& change) { write_change(change, json); });
  json.end_object();
}

}  // namespace pystack
