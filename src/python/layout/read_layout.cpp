#include "python/layout/read_layout.h"

#include <fmt/format.h>

#include <algorithm>

#include "python/layout/schema.h"

namespace pystack::python {
namespace {

constexpr std::uint64_t kCookie = 0x7970677562656478;  // "xdebugpy"
constexpr std::uint64_t kMaxOffset = 1 << 20;

tl::unexpected<Error> refuse(const std::string& what, std::string_view remedy) {
  return fail(ErrorKind::Unsupported,
              fmt::format("{}. pystack-sample reads the final releases of CPython 3.{} to 3.{}: {}.", what,
                          schemas().front().minor_number, schemas().back().minor_number, remedy));
}

// Frames are read out of one view of their header, without a check for each member.
bool frame_header_is_whole(const Layout& layout) {
  const auto& frame = layout.frame;
  return frame.locals <= kPage &&
         frame.locals >= std::max({frame.executable.end(), frame.previous.end(), frame.function.end(),
                                   frame.instruction.end(), frame.stack_pointer.end(), frame.stack_top.end(),
                                   frame.bytecode_index.end(), frame.owner.end()});
}

}  // namespace

std::string Version::text() const {
  std::string number = fmt::format("{}.{}.{}", major_number(), minor_number(), hex >> 8 & 0xFF);
  if (is_final()) return number;
  const unsigned level = hex >> 4 & 0xF;
  return fmt::format("{}{}{}", number, level == 0xC ? "rc" : fmt::format("{:x}", level), hex & 0xF);
}

std::uint32_t DebugOffsets::at(std::size_t position, int delta) {
  const auto entry = load<std::uint64_t>(&bytes_[position]);
  const std::uint64_t offset = entry + static_cast<std::uint64_t>(delta);
  plausible_ = plausible_ && entry <= kMaxOffset && offset <= kMaxOffset;
  return static_cast<std::uint32_t>(offset);
}

Result<Layout> read_layout(PageCache& memory, Address runtime) {
  if (get_word(memory, runtime) != kCookie) return refuse("an older CPython", "run the program on one of those");
  Layout layout;
  layout.version.hex = static_cast<std::uint32_t>(get_word(memory, runtime + kWord).value_or(0));
  layout.version.free_threaded = get_word(memory, runtime + 2 * kWord).value_or(0) != 0;
  const std::string name = "CPython " + layout.version.text();

  const auto schema = std::find_if(schemas().begin(), schemas().end(), [&](const Schema& candidate) {
    return layout.version.major_number() == 3 && candidate.minor_number == layout.version.minor_number();
  });
  if (schema == schemas().end()) return refuse(name + ", whose layout is unknown", "look for a newer pystack-sample");
  if (!layout.version.is_final()) {
    return refuse(name + ", a pre-release whose layout may be its own", "run the program on one of those");
  }

  if (const Read<std::vector<std::byte>> bytes = memory.copy(runtime, schema->table_size)) {
    DebugOffsets table(*bytes);
    schema->fill(layout, table);
    if (table.plausible() && frame_header_is_whole(layout)) return layout;
  }
  return refuse(name + " with a damaged or altered table of offsets", "run the program on an unmodified build");
}

}  // namespace pystack::python
