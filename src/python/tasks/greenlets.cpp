#include "python/tasks/greenlets.h"

#include <algorithm>

#include "base/cycle_guard.h"

namespace pystack::python {
namespace {

constexpr int kMaxAttempts = 3;
constexpr std::string_view kType = "greenlet.greenlet";

// Before each object of the collector stand the links to the next and to the previous one, with flags in the low bits.
constexpr Address kLinksSize = 2 * kWord;
constexpr Address kLinkFlags = 3;

// greenlet's header gives an object three members: its weak references, its dict, and a pointer to its state. The
// state's layout is private, and differs with the versions of greenlet and of CPython. So it is searched by type.
constexpr Address kStateMember = 2 * kWord;
constexpr std::size_t kWordsBeforeFrame = 18;  // At most. No state is shorter than this.
constexpr std::size_t kWordsBeforeParent = 30;

}  // namespace

bool Greenlets::search_list(Address head, IntegerMap<bool>& is_greenlet) {
  CycleGuard guard;
  std::size_t count = 0;
  for (Address links = head; (links = objects_.word(links) & ~kLinkFlags) != head;) {
    if (links == 0 || ++count > kMaxObjects || guard.has_looped(links)) return false;
    const Address object = links + kLinksSize;
    const auto [entry, is_new] = is_greenlet.try_emplace(objects_.type_of(object));
    if (is_new) entry.value() = objects_.is_instance(object, kType);
    if (entry->second) found_.push_back(object);
  }
  return true;
}

void Greenlets::search() {
  objects_.memory().forget();
  found_.clear();
  warning_ = nullptr;
  if (objects_.module(interpreter_.address(), "greenlet._greenlet") == 0) return;
  const std::uint32_t size = objects_.layout().collector.size;
  if (size == 0) warning_ = "suspended greenlets are not listed: a free-threaded build has no list that leads to them";

  // Patch releases have changed the generations. The head of each is a pair of links to which its neighbours link back.
  IntegerMap<bool> is_greenlet;
  for (Address head = interpreter_.collector(); head < interpreter_.collector() + size; head += kWord) {
    const auto link = [&](Address at) { return objects_.word(at) & ~kLinkFlags; };
    if (link(link(head) + kWord) != head && link(link(head + kWord)) != head) continue;
    int attempts = 0;
    while (attempts < kMaxAttempts && !search_list(head, is_greenlet)) {
      ++attempts;
      objects_.memory().forget();
    }
    if (attempts == kMaxAttempts)
      warning_ = "greenlets may be missing: the collector's list kept changing, or is too long";
  }
  std::sort(found_.begin(), found_.end());
  found_.erase(std::unique(found_.begin(), found_.end()), found_.end());
}

// Only a suspended greenlet has a frame object in its state.
Address Greenlets::top_frame_of(Address greenlet, ReadSet& read_set) const {
  const Layout& layout = objects_.layout();
  const Address state = objects_.word(greenlet + layout.object_header_size() + kStateMember);
  for (Address slot = state; state != 0 && slot < state + kWordsBeforeFrame * kWord; slot += kWord) {
    if (!objects_.has_type(objects_.word(slot), "frame")) continue;
    const Address object = read_set.word(objects_, slot);
    return layout.frame_object.frame ? objects_.member(object, layout.frame_object.frame) : object;
  }
  return 0;
}

// greenlet links the frames of a suspended greenlet past the entries from C, whose part of the stack it has put away.
bool Greenlets::read_frames(Address top, Task& task, ReadSet& read_set) const {
  const auto& layout = objects_.layout().frame;
  CycleGuard guard;
  Address address = top;
  for (; address != 0 && task.frames.size() < FrameChain::kMaxDepth && !guard.has_looped(address);
       address = read_set.word(objects_, address + layout.previous.offset)) {
    read_set.word(objects_,
                  address + (layout.instruction ? layout.instruction.offset : layout.last_instruction.offset));
    Read<LiveFrame> frame = read_suspended_frame(variables_, address);
    if (!frame) break;
    if (frame->unit >= frame->code->first_traceable) task.frames.push_back(std::move(*frame));
  }
  std::reverse(task.frames.begin(), task.frames.end());
  return address == 0;
}

// gevent's hub knows its thread, and is the parent of the other greenlets.
const Thread* Greenlets::thread_of(Address greenlet) const {
  Read<std::uint64_t> ident = objects_.natural(objects_.follow(greenlet, "thread_ident"));
  const Address state = objects_.word(greenlet + objects_.layout().object_header_size() + kStateMember);
  for (Address slot = state; !ident && slot < state + kWordsBeforeParent * kWord; slot += kWord) {
    const Address other = objects_.word(slot);
    if (objects_.is_instance(other, "Hub")) ident = objects_.natural(objects_.follow(other, "thread_ident"));
  }
  for (const Interpreter::Member& member : interpreter_.members()) {
    if (ident == member.thread->state().ident) return member.thread.get();
  }
  return nullptr;
}

void Greenlets::add_to(TaskList& list) const {
  if (warning_ != nullptr) list.warnings.push_back(warning_);
  ReadSet read_set;
  AwaitChains chains(variables_, read_set);
  Waits waits(variables_, chains);
  for (const Address greenlet : found_) {
    if (!objects_.is_instance(greenlet, kType) || looks_freed(objects_.memory(), objects_.layout(), greenlet)) continue;
    for (int attempt = 1; attempt <= kMaxAttempts; ++attempt) {
      read_set.clear();
      const Address top = top_frame_of(greenlet, read_set);
      if (top == 0) break;
      Task task;
      task.address = greenlet;
      task.is_greenlet = true;
      const std::string type = objects_.name_of_type(objects_.type_of(greenlet));
      task.name = objects_.string(objects_.follow(greenlet, "name")).value_or(type.substr(type.rfind('.') + 1));
      task.thread = thread_of(greenlet);
      if (!read_frames(top, task, read_set)) task.error = "the outer frames could not be read";
      task.wait = waits.wait_of(task.frames, {}).value_or(Wait{WaitKind::Other, "a switch to it"});
      task.holdings = waits.holdings_of(task.frames);

      objects_.memory().forget();
      const bool is_unchanged = read_set.agree(objects_, 0, read_set.size());
      if (!is_unchanged && attempt < kMaxAttempts) continue;
      if (!is_unchanged)
        task = {greenlet, task.name, true, false, task.thread, {}, {}, {}, {}, "it kept changing while it was read"};
      list.tasks.push_back(std::move(task));
      break;
    }
  }
}

}  // namespace pystack::python
