#include "dump/render/heap.h"

#include <fmt/format.h>

#include "base/text.h"

namespace pystack {
namespace {

using python::Census;

constexpr std::size_t kRows = 10;

std::string size_of(std::uint64_t bytes) { return size_text(static_cast<double>(bytes)); }

template <class Row, class Name>
void write_table(const char* heading, const std::vector<Row>& rows, const Census& heap, TextStyle style, Name name,
                 std::ostream& out) {
  out << fmt::format("{:>13} {:>6} {:>12}  {}\n", "size", "share", "objects", heading);
  for (const Row& row : std::span(rows).first(style.full ? rows.size() : std::min(rows.size(), kRows))) {
    const double share =
        100 * static_cast<double>(row.bytes) / static_cast<double>(std::max<std::uint64_t>(heap.bytes, 1));
    out << fmt::format("{:>13} {:5.1f}% {:>12}  {}\n", size_of(row.bytes), share, with_commas(row.count),
                       printable(name(row)));
  }
}

}  // namespace

std::string describe_heap(const Census& heap, const std::string& process) {
  std::string text =
      fmt::format("Process {} has {} in {} objects", process, size_of(heap.bytes), with_commas(heap.count));
  if (heap.unexplained_bytes() > heap.bytes)
    text += fmt::format(", and {} that they do not explain", size_of(*heap.unexplained_bytes()));
  if (heap.holders.empty()) return text + '.';
  return fmt::format("{}. The largest holder has {}: {}", text, size_of(heap.holders[0].bytes),
                     printable(heap.holders[0].path));
}

void write_heap_text(const Census& heap, const std::string& process, TextStyle style, std::ostream& out) {
  out << '\n' << style.strong(fmt::format("The heap of process {}:", process)) << '\n';
  const auto path_of = [](const Census::Holder& holder) {
    return holder.type.empty() ? holder.path : fmt::format("{}: {}", holder.path, holder.type);
  };
  write_table("holder", heap.holders, heap, style, path_of, out);
  out << '\n';
  write_table(
      "type", heap.types, heap, style, [](const Census::Type& type) { return type.name; }, out);
  if (const auto unexplained = heap.unexplained_bytes()) {
    out << fmt::format(
        "\nThese objects do not explain {} of the {} that is resident, not counting files. That may be native code's, "
        "free in an allocator, or in objects that were not reached. `record --mode memory` shows where it grows.\n",
        size_of(*unexplained), size_of(*heap.resident_bytes));
  } else if (heap.resident_bytes) {
    out << fmt::format("\nOnly {} is resident, not counting files. The rest was never written to, or is swapped out.\n",
                       size_of(*heap.resident_bytes));
  }
  if (heap.missed > 0)
    out << fmt::format(
        "Objects missed, with all that only they hold, because they changed or could not be read: {} or more\n",
        with_commas(heap.missed));
}

void write_heap_json(const Census& heap, JsonWriter& json) {
  const auto write_sums = [&](const auto& row) {
    json.member("count", row.count);
    json.member("bytes", row.bytes);
  };
  json.key("heap").begin_object();
  write_sums(heap);
  json.member("resident_bytes", heap.resident_bytes);
  json.member("unexplained_bytes", heap.unexplained_bytes());
  json.member("missed", heap.missed);
  json.key("types").array(heap.types, [&](const Census::Type& type) {
    json.begin_object_on_new_line();
    json.member("name", type.name);
    write_sums(type);
    json.end_object();
  });
  json.key("holders").array(heap.holders, [&](const Census::Holder& holder) {
    json.begin_object_on_new_line();
    json.member("path", holder.path);
    holder.type.empty() ? json.member("type", nullptr) : json.member("type", holder.type);
    write_sums(holder);
    json.end_object();
  });
  json.end_object();
}

}  // namespace pystack
