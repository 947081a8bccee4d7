#include "python/layout/read_layout.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "python/layout/newer_version.h"
#include "python/layout/schema.h"
#include "python/objects/objects.h"

namespace pystack::python {
namespace {

constexpr std::uint64_t kCookie = 0x7970677562656478;  // `_Py_Debug_Cookie`: "xdebugpy"
constexpr std::uint64_t kMaxOffset = 1 << 20;

tl::unexpected<Error> refuse_pre_release(const Version& version) {
  return tl::make_unexpected(unsupported("CPython " + version.text() + ", a pre-release whose layout may be its own"));
}

tl::unexpected<Error> refuse_unknown(const std::string& name) {
  return tl::make_unexpected(unsupported(name + ", whose layout is unknown", "look for a newer pystack-sample"));
}

// `sys.hexversion` of the newest interpreter. It fails, or gives nonsense, if `layout` is another version's.
Read<std::uint64_t> read_hexversion(PageCache& memory, Address runtime, const Layout& layout) {
  const Objects objects(layout, memory);
  TRY_SET(const Address interpreter, get(memory, runtime, layout.runtime.interpreters));
  TRY_SET(const Address sys, get(memory, interpreter, layout.interpreter.sys));
  TRY_SET(const Address number, objects.item(sys, "hexversion"));
  return objects.natural(number);
}

// To 3.11, `gilstate.tstate_current` follows `ceval.gil` in `_PyRuntimeState`, so its offset depends on the size of the
// C library's mutexes: on aarch64, glibc's are larger than musl's. We find it by the member `autoInterpreterState`,
// which comes shortly after it and has the same value as `interpreters.main`.
void find_current_thread(PageCache& memory, Address runtime, Layout& layout) {
  constexpr std::uint32_t kMaxGrowth = 128;
  if (!layout.runtime.current_thread) return;
  const Address main = get_word(memory, runtime + layout.runtime.interpreters.end()).value_or(0);
  const Address pointer =
      runtime + layout.runtime.current_thread.end() + (layout.version.minor_number() == 8 ? kWord : 0);
  for (std::uint32_t growth = 0; main != 0 && growth <= kMaxGrowth; growth += kWord) {
    if (get_word(memory, pointer + growth) != main) continue;
    layout.runtime.current_thread.offset += growth;
    layout.gil.size += growth;
    return;
  }
}

// Before 3.13 there is no `_Py_DebugOffsets`, so each known layout is tried. The right one leads to a `sys.hexversion`
// of its own minor version.
Result<Layout> find_layout_by_trial(PageCache& memory, Address runtime) {
  for (const Schema& schema : schemas()) {
    if (schema.table_size != 0) continue;
    Layout layout;
    DebugOffsets no_table({});
    schema.fill(layout, no_table);
    if (!fit_to_system(schema.minor_number, layout, no_table)) continue;
    layout.version.hex = static_cast<std::uint32_t>(read_hexversion(memory, runtime, layout).value_or(0));
    if (layout.version.major_number() != 3 || layout.version.minor_number() != schema.minor_number) continue;
    if (!layout.version.is_final()) return refuse_pre_release(layout.version);
    find_current_thread(memory, runtime, layout);
    return layout;
  }
  return fail(ErrorKind::NotRunning,
              "a CPython that has not started yet, has shut down, or was built with a layout of its own. Try again "
              "while it runs Python code.");
}

// `FrameReader` takes all these members out of one view of `header_size` bytes, without a bounds check for each.
bool frame_header_is_whole(const Layout& layout) {
  const auto& frame = layout.frame;
  return frame.header_size <= kPage &&
         frame.header_size >= std::max({frame.executable.end(), frame.previous.end(), frame.function.end(),
                                        frame.instruction.end(), frame.stack_pointer.end(), frame.stack_top.end(),
                                        frame.bytecode_index.end(), frame.owner.end()});
}

Result<Layout> read_newer_layout(PageCache& memory, Address runtime, const Version& version) {
  const Read<Layout> layout = assume_layout(memory, runtime, version, schemas().back());
  if (layout && frame_header_is_whole(*layout)) return *layout;
  if (layout || layout.error() == Fault::Malformed) return refuse_unknown("CPython " + version.text());
  return fail(ErrorKind::NotRunning,
              fmt::format("CPython {}, whose layout is unknown, and cannot be checked unless it runs Python code. Try "
                          "again while it does, or look for a newer pystack-sample.",
                          version.text()));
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
  if (get_word(memory, runtime) != kCookie) return find_layout_by_trial(memory, runtime);
  Layout layout;
  layout.version.hex = static_cast<std::uint32_t>(get_word(memory, runtime + kWord).value_or(0));
  layout.version.free_threaded = get_word(memory, runtime + 2 * kWord).value_or(0) != 0;
  const std::string name = "CPython " + layout.version.text();

  if (layout.version.major_number() == 3 && layout.version.minor_number() > schemas().back().minor_number)
    return read_newer_layout(memory, runtime, layout.version);
  const auto schema = std::find_if(schemas().begin(), schemas().end(), [&](const Schema& candidate) {
    return layout.version.major_number() == 3 && candidate.minor_number == layout.version.minor_number();
  });
  if (schema == schemas().end() || schema->table_size == 0) return refuse_unknown(name);
  if (!layout.version.is_final()) return refuse_pre_release(layout.version);

  if (const Read<std::vector<std::byte>> bytes = memory.copy(runtime, schema->table_size)) {
    DebugOffsets table(*bytes);
    schema->fill(layout, table);
    if (!fit_to_system(schema->minor_number, layout, table)) return refuse_unknown(name);
    if (table.plausible() && frame_header_is_whole(layout)) return layout;
  }
  return tl::make_unexpected(
      unsupported(name + " with a damaged or altered table of offsets", "run the program on an unmodified build"));
}

bool could_open_runtime(const std::byte* bytes) {
  // Before 3.13, `_PyRuntimeState` begins with `preinitializing`, `preinitialized`, `core_initialized` and
  // `initialized`. From 3.11, `_initialized` comes before those.
  using Flags = std::array<std::int32_t, 4>;
  return load<std::uint64_t>(bytes) == kCookie || load<Flags>(bytes) == Flags{0, 1, 1, 1} ||
         load<Flags>(bytes) == Flags{1, 0, 1, 1};
}

std::optional<std::string> name_other_python(const std::function<bool(std::string_view)>& exports) {
  if (exports("PyPy_GetVersion")) return "PyPy";
  if (!exports("Py_GetVersion")) return std::nullopt;
  if (exports("PyString_Type")) return "Python 2";
  if (exports("PyByteArray_Fini")) return "CPython 3.7 or older";
  return std::nullopt;
}

Error unsupported(const std::string& what, std::string_view remedy) {
  return {ErrorKind::Unsupported,
          fmt::format("{}. pystack-sample reads the final 64-bit releases of CPython 3.{} to 3.{}: {}.", what,
                      schemas().front().minor_number, schemas().back().minor_number, remedy)};
}

}  // namespace pystack::python
