#include "python/stack/frame_reader.h"

#include <algorithm>

namespace pystack::python {
namespace {

using FrameLayout = decltype(Layout::frame);

// `enum _frameowner`. The values above `FRAME_OWNED_BY_FRAME_OBJECT` mark entry frames.
constexpr std::uint8_t kOwnedByThread = 0;
constexpr std::uint8_t kOwnedByGenerator = 1;
constexpr std::uint8_t kOwnedByFrameObject = 2;
constexpr std::uint8_t kLastOwner = 4;

// Calls `use` with a function that decodes a frame's header into `FrameWords`. The choice among the layouts is thus
// made once, outside the caller's loop.
template <class Use>
auto with_words_of(const FrameLayout& layout, Use use) {
  const auto reader = [&]<class Instruction, class Stack>(Field<Instruction> instruction, Field<Stack> stack) {
    return [executable = layout.executable, previous = layout.previous, instruction, stack](const std::byte* header) {
      return FrameWords{load<Address>(header + executable.offset), load<Address>(header + previous.offset),
                        static_cast<Address>(load<Instruction>(header + instruction.offset)),
                        static_cast<std::int64_t>(load<Stack>(header + stack.offset))};
    };
  };
  if (layout.state) return use(reader(layout.last_instruction, layout.state));
  if (layout.stack_top) return use(reader(layout.instruction, layout.stack_top));
  return use(reader(layout.instruction, layout.stack_pointer));
}

inline FrameWords words_of(const FrameLayout& layout, const std::byte* header) {
  return with_words_of(layout, [&](auto read) { return read(header); });
}

// The first of these frames that lies outside `window`, differs from what `window` holds, or has a code object that is
// unchecked in this epoch. `window` is the copy from the address `start` on. On a deep stack, a tick spends most of its
// own time here.
template <class WordsOf>
const ChainedFrame* skip_unchanged(std::span<const ChainedFrame> frames, Address start,
                                   std::span<const std::byte> window, std::size_t header_size, std::uint64_t epoch,
                                   WordsOf read) {
  const std::size_t last_offset = window.size() - header_size;
  const ChainedFrame* frame = frames.data();
  for (const ChainedFrame* end = frame + frames.size(); frame != end; ++frame) {
    const Address offset = frame->address - start;
    if (offset > last_offset) break;
    const FrameWords now = read(&window[offset]);
    const FrameWords& known = frame->words;
    // One branch instead of five.
    if (((now.executable ^ known.executable) | (now.previous ^ known.previous) | (now.instruction ^ known.instruction) |
         static_cast<Address>(now.stack ^ known.stack) | (frame->checked_epoch ^ epoch)) != 0)
      break;
  }
  return frame;
}

}  // namespace

FrameWords FrameReader::words_in(const std::byte* header) const { return words_of(layout_.frame, header); }

Read<ChainedFrame> FrameReader::read(Address address) const {
  const std::byte* header = memory_.view(address, layout_.frame.header_size);
  if (header == nullptr) return fail(Fault::Unmapped);
  ChainedFrame frame;
  frame.address = address;
  frame.words = words_of(layout_.frame, header);
  if (!layout_.has_data_stack()) return read_heap_frame(std::move(frame));
  frame.called_from_c = load(header, layout_.frame.is_entry) != 0;
  const std::uint8_t owner = load(header, layout_.frame.owner);
  const std::int32_t bytecode_index = load(header, layout_.frame.bytecode_index);
  if (owner == kOwnedByFrameObject || owner > kLastOwner) return fail(Fault::Malformed);
  if (owner != kOwnedByThread && owner != kOwnedByGenerator) return frame;

  frame.owner = owner == kOwnedByThread ? Owner::Thread : Owner::Generator;
  TRY_SET(frame.code, codes_.find(layout_.untagged(frame.words.executable)));
  TRY_SET(frame.unit, codes_.unit_at(*frame.code, frame.words.instruction, bytecode_index));
  frame.shown = frame.unit < frame.code->unit_count() &&
                (frame.owner == Owner::Generator || frame.unit >= frame.code->first_traceable);
  return frame;
}

Read<ChainedFrame> FrameReader::read_heap_frame(ChainedFrame frame) const {
  TRY_SET(frame.code, codes_.find(frame.words.executable));
  TRY_SET(frame.unit, codes_.unit_of_step(*frame.code, static_cast<std::int32_t>(frame.words.instruction)));
  frame.owner = Owner::Heap;
  frame.shown = true;
  return frame;
}

bool FrameReader::is_entry(Address address) const {
  const std::uint8_t owner = get(memory_, address, layout_.frame.owner).value_or(0);
  return owner > kOwnedByFrameObject && owner <= kLastOwner;
}

std::optional<FrameWords> FrameReader::peek(Address address) const {
  const std::byte* header = memory_.peek(address, layout_.frame.header_size);
  return header == nullptr ? std::nullopt : std::optional(words_of(layout_.frame, header));
}

// Frames that lie in one range of the mirror are compared in one loop, without a lookup for each.
std::size_t FrameReader::count_unchanged(std::span<const ChainedFrame> frames) const {
  const std::size_t header_size = layout_.frame.header_size;
  const std::uint64_t epoch = codes_.epoch();
  std::size_t unchanged = 0;
  for (std::size_t index = 0; index < frames.size(); ++index) {
    const ChainedFrame& frame = frames[index];
    if (!frame.code) continue;
    const std::byte* header = frame.address == 0 ? nullptr : memory_.view(frame.address, header_size);
    if (header == nullptr || words_of(layout_.frame, header) != frame.words) break;
    if (frame.checked_epoch != epoch && !codes_.is_current(*frame.code)) break;
    frame.checked_epoch = epoch;
    if (index + 1 < frames.size() && frames[index + 1].checked_epoch == epoch) {
      if (const auto window = memory_.rest_from(frame.address); window.size() >= header_size) {
        const ChainedFrame* changed = with_words_of(layout_.frame, [&](auto read) {
          return skip_unchanged(frames.subspan(index + 1), frame.address, window, header_size, epoch, read);
        });
        index = static_cast<std::size_t>(changed - frames.data()) - 1;
        memory_.view(frames[index].address, header_size);
      }
    }
    unchanged = index + 1;
  }
  return unchanged;
}

bool FrameReader::is_same_call(const ChainedFrame& frame) const {
  const std::optional<FrameWords> words = peek(frame.address);
  return words && words->executable == frame.words.executable && words->previous == frame.words.previous &&
         codes_.is_current(*frame.code);
}

bool FrameReader::is_vacant(Address address, const ChainedFrame* below) const {
  const std::byte* header = memory_.view(address, layout_.frame.header_size);
  if (header == nullptr) return false;
  const FrameWords words = words_of(layout_.frame, header);
  // Above the live frames lie the leftovers of popped frames of other sizes, so the fields may hold anything. From 3.14
  // on, popping a frame clears its `f_executable`.
  if (layout_.untagged(words.executable) == 0 || load(header, layout_.frame.owner) != kOwnedByThread) return true;
  if (below == nullptr || !layout_.frame.stack_top || load(header, layout_.frame.is_entry) != 0) return false;
  // Before 3.14 a popped frame still looks alive. But a caller has a saved `stacktop` for as long as an inlined call
  // lasts, so a frame whose direct caller has none is gone.
  return words.previous == below->address && !has_saved_stack_top(*below);
}

Address FrameReader::operand(const ChainedFrame& frame, int slot) const {
  const Address locals = frame.address + layout_.frame.header_size;
  const auto stack = static_cast<Address>(frame.words.stack);
  const Address free_slot = layout_.frame.stack_top ? locals + kWord * stack : stack;
  const Address address = free_slot + kWord * static_cast<Address>(slot);
  if (free_slot < locals || free_slot > frame.end() || address < locals || address >= frame.end()) return 0;
  return layout_.untagged(get_word(memory_, address).value_or(0));
}

bool FrameReader::has_operand(const ChainedFrame& frame, Address object, int first_slot, int last_slot) const {
  for (int slot = first_slot; slot <= last_slot && object != 0; ++slot) {
    if (operand(frame, slot) == object) return true;
  }
  return false;
}

Address FrameReader::in_slot(const ChainedFrame& frame, std::int8_t slot) const {
  const Address address = frame.end() - frame.code->stack_size + kWord * static_cast<Address>(slot);
  return layout_.untagged(get_word(memory_, address).value_or(0));
}

std::optional<std::int8_t> FrameReader::slot_of(const ChainedFrame& frame, Address object) const {
  constexpr std::size_t kMaxSlots = 64;
  const auto slots = static_cast<std::int8_t>(std::min(frame.code->stack_size / kWord, kMaxSlots));
  for (std::int8_t slot = 0; slot < slots && object != 0; ++slot) {
    if (in_slot(frame, slot) == object) return slot;
  }
  return std::nullopt;
}

Address FrameReader::generator_of(const ChainedFrame& frame) const {
  return frame.owner == Owner::Generator ? frame.address - layout_.generator.frame : 0;
}

Address FrameReader::function_of(const ChainedFrame& frame) const {
  return layout_.untagged(get(memory_, frame.address, layout_.frame.function).value_or(0));
}

}  // namespace pystack::python
