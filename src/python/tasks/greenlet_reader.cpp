#include "python/tasks/greenlet_reader.h"

#include <algorithm>

#include "base/cycle_guard.h"
#include "python/inspect/await_chain.h"
#include "python/stack/frame_chain.h"

namespace pystack::python {
namespace {

// After the object's header, `PyGreenlet` has `weakreflist`, `dict` and `pimpl`.
constexpr Address kPimplOffset = 2 * kWord;
constexpr std::size_t kPimplWord = 1;  // In `Greenlet::words`, after `ob_type`.

// The layout of `greenlet::Greenlet` is private, and differs with the versions of greenlet and of CPython. So its
// members are recognized by what they point to, within these numbers of words from its start.
constexpr std::size_t kWordsWithTopFrame = 18;
constexpr std::size_t kWordsWithParent = 30;

}  // namespace

GreenletReader::Kind GreenletReader::kind_of(Address type) {
  const auto [entry, is_new] = kinds_.try_emplace(type, Kind::Other);
  if (is_new && objects_.base_of_type(type, "greenlet.greenlet") != 0)
    entry.value() = objects_.base_of_type(type, "Hub") != 0 ? Kind::Hub : Kind::Greenlet;
  return entry->second;
}

bool GreenletReader::is_greenlet(Address object) {
  const Kind kind = kind_of(objects_.type_of(object));
  if (kind == Kind::Hub) hubs_.try_emplace(object, 0);
  return kind != Kind::Other;
}

Address GreenletReader::read_word(Greenlet& greenlet, Address address) const {
  greenlet.words.push_back({address, objects_.word(address)});
  return greenlet.words.back().value;
}

// Until the offset is known, `_top_frame` is the last member that points to a frame object. An earlier one can be the
// argument of a `switch`.
Address GreenletReader::read_top_frame(Greenlet& greenlet, Address pimpl) const {
  greenlet.top_frame_word = greenlet.words.size();
  if (top_frame_offset_) return read_word(greenlet, pimpl + *top_frame_offset_);
  for (std::size_t index = kWordsWithTopFrame; index-- > 0; ++greenlet.top_frame_word) {
    const Address member = read_word(greenlet, pimpl + index * kWord);
    if (objects_.has_type(member, "frame")) return member;
  }
  return 0;
}

// From 3.12 on, entry frames lie on the C stack, which a switch moves to the heap. But `Greenlet::expose_frames` links
// each `_PyInterpreterFrame.previous` past them for as long as the greenlet is suspended.
bool GreenletReader::read_frames(Greenlet& greenlet, Address top) const {
  const Layout& layout = objects_.layout();
  const auto& fields = layout.frame;
  Address address = layout.frame_object.frame ? read_word(greenlet, top + layout.frame_object.frame.offset) : top;
  if (address == 0) return false;
  CycleGuard guard;
  for (std::size_t depth = 0; address != 0 && depth < FrameChain::kMaxDepth && !guard.has_looped(address); ++depth) {
    read_word(greenlet, address + fields.executable.offset);
    read_word(greenlet, address + (fields.instruction ? fields.instruction.offset : fields.last_instruction.offset));
    Read<LiveFrame> frame = read_suspended_frame(variables_, address);
    if (!frame) break;
    if (frame->unit >= frame->code->first_traceable) greenlet.frames.push_back(std::move(*frame));
    address = read_word(greenlet, address + fields.previous.offset);
  }
  std::reverse(greenlet.frames.begin(), greenlet.frames.end());
  return address == 0;
}

// gevent makes the hub the `_parent` of each greenlet that it spawns.
Address GreenletReader::parent_hub(Address pimpl) const {
  for (std::size_t index = 0; !hubs_.empty() && index < kWordsWithParent; ++index) {
    if (const Address member = objects_.word(pimpl + index * kWord); hubs_.contains(member)) return member;
  }
  return 0;
}

void GreenletReader::read(Greenlet& greenlet) {
  const Layout& layout = objects_.layout();
  const Address address = greenlet.address;
  greenlet.words.clear();
  greenlet.frames.clear();
  const Kind kind = kind_of(read_word(greenlet, address + layout.object.type.offset));
  // `green_dealloc` clears `pimpl`, but leaves `ob_type` as it was.
  const Address pimpl =
      kind == Kind::Other ? 0 : read_word(greenlet, address + layout.object_header_size() + kPimplOffset);
  if (pimpl != 0 && kind == Kind::Hub) {
    hubs_[address] = objects_.natural(objects_.follow(address, "thread_ident")).value_or(0);
  } else {
    hubs_.erase(address);
  }
  const Address top = pimpl == 0 ? 0 : read_top_frame(greenlet, pimpl);
  if (top == 0) {
    greenlet.state = pimpl == 0 ? Greenlet::State::Freed : Greenlet::State::NoFrames;
    return;
  }
  greenlet.hub = kind == Kind::Hub ? address : parent_hub(pimpl);
  greenlet.state = read_frames(greenlet, top) ? Greenlet::State::Suspended : Greenlet::State::Broken;
}

void GreenletReader::learn_from(const Greenlet& greenlet) {
  if (top_frame_offset_ || greenlet.state != Greenlet::State::Suspended) return;
  top_frame_offset_ = greenlet.words[greenlet.top_frame_word].address - greenlet.words[kPimplWord].value;
}

std::uint64_t GreenletReader::thread_ident(const Greenlet& greenlet) const {
  const auto hub = hubs_.find(greenlet.hub);
  return hub == hubs_.end() ? 0 : hub->second;
}

}  // namespace pystack::python
