#include "python/code.h"

#include <algorithm>

namespace pystack::python {
namespace {

constexpr std::int32_t kMaxFrameWords = 16 << 20;

// The allocator leaves a freed object as it was, but for a null or a pointer in place of its reference count.
// Immortal objects keep flags in the top 16 bits of that word, so it is the next 16 that give a pointer away.
bool looks_freed(const Objects& objects, Address object) {
  const auto field = objects.layout().object.references;
  const std::uint64_t references = get(objects.memory(), object, field).value_or(0);
  return field && (references == 0 || (references >> 32 & 0xFFFF) != 0);
}

Read<Function> read_function(const Objects& objects, Address code) {
  const auto& layout = objects.layout().code;
  Function function;
  TRY_SET(const Address name, get(objects.memory(), code, layout.name));
  TRY_SET(const Address filename, get(objects.memory(), code, layout.filename));
  TRY_SET(function.name, objects.string(name));
  TRY_SET(function.file, objects.string(filename));
  TRY_SET(function.first_line, get(objects.memory(), code, layout.first_line));
  return function;
}

Read<std::vector<Site>> read_sites(const Objects& objects, Address code) {
  const Layout& layout = objects.layout();
  TRY_SET(const std::int64_t units, get(objects.memory(), code, layout.code.units));
  if (units <= 0) return fail(Fault::Malformed);
  if (units > Code::kMaxUnits) return fail(Fault::TooLarge);
  TRY_SET(const auto bytecode, objects.memory().copy(code + layout.code.bytecode, 2 * static_cast<std::size_t>(units)));
  std::vector<Site> sites(static_cast<std::size_t>(units));
  // An opcode that stands in for another hides its length. From there on, any unit may be an instruction.
  bool in_step = true;
  for (std::size_t unit = 0; unit < sites.size();) {
    const auto opcode = load<std::uint8_t>(&bytecode[2 * unit]);
    sites[unit].action = layout.action_of(opcode);
    in_step = in_step && sites[unit].action != Action::Unknown;
    unit += in_step ? layout.units_of(opcode) : 1;
  }
  return sites;
}

}  // namespace

Read<Code> read_code(const Objects& objects, Address address) {
  const auto& layout = objects.layout().code;
  PageCache& memory = objects.memory();
  if (!objects.has_type(address, "code")) return fail(Fault::Malformed);

  Code code;
  code.address = address;
  TRY_SET(code.version, get(memory, address, layout.version));
  TRY_SET(const std::int32_t frame_words, get(memory, address, layout.frame_words));
  TRY_SET(const std::int32_t first_traceable, get(memory, address, layout.first_traceable));
  if (frame_words <= 0 || frame_words > kMaxFrameWords || first_traceable < 0) return fail(Fault::Malformed);
  code.frame_size = static_cast<std::uint32_t>(frame_words) * std::uint32_t{kWord};
  code.first_traceable = static_cast<std::uint32_t>(first_traceable);

  // Pages that were cached before the code object was read may hold what was there before its strings.
  TRY_SET(const Address line_table, get(memory, address, layout.line_table));
  memory.forget();
  TRY_SET(code.function, read_function(objects, address));
  TRY_SET(code.sites, read_sites(objects, address));
  code.resumes_in_one_place = std::count_if(code.sites.begin(), code.sites.end(), [](const Site& site) {
                                return site.action == Action::Resumes || site.action == Action::Unknown;
                              }) == 1;
  TRY_SET(const std::vector<std::byte> line_bytes, objects.bytes(line_table));
  TRY_SET(code.lines, LineTable::decode(line_bytes, code.function.first_line));

  // If it is still there, it owned all of that while we read it.
  memory.forget();
  if (get(memory, address, layout.version) != code.version || looks_freed(objects, address)) {
    return fail(Fault::Malformed);
  }
  return code;
}

}  // namespace pystack::python
