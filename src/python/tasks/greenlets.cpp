#include "python/tasks/greenlets.h"

#include <algorithm>
#include <utility>

#include "python/tasks/greenlet_joins.h"

namespace pystack::python {
namespace {

using State = Greenlet::State;

constexpr int kMaxAttempts = 4;

// Copies that confirm a read: of any greenlet, and besides those, of one that has just failed such a check.
constexpr int kChecks = 2;
constexpr int kMostExtraChecks = 6;

// So many greenlets share a system call. A larger group would save little, and would give a greenlet more time to move
// between the read of its stack and the check of that read.
constexpr std::size_t kGroupSize = 64;

// A greenlet whose thread has ended is freed without a switch. So every so many updates do not rely on the stamp.
constexpr std::uint64_t kAuditPeriod = 64;

std::span<Greenlet> group_at(std::span<Greenlet> all, std::size_t first) {
  return all.subspan(first, std::min(kGroupSize, all.size() - first));
}

bool has_frames(const Greenlet& greenlet) {
  return greenlet.state == State::Suspended || greenlet.state == State::Broken;
}

int checks_for(const Greenlet& greenlet) { return has_frames(greenlet) ? kChecks + greenlet.extra_checks : 1; }

// Whether all the greenlet's copies in `batch` agree with its read. `position` moves past them.
bool confirm(Greenlet& greenlet, const WordBatch& batch, std::size_t& position) {
  bool is_confirmed = true;
  for (int check = 0; check < checks_for(greenlet); ++check, position += greenlet.words.size()) {
    is_confirmed = is_confirmed && batch.is_unchanged(position, greenlet.words);
  }
  greenlet.extra_checks = is_confirmed ? std::max(greenlet.extra_checks - 1, 0) : kMostExtraChecks;
  return is_confirmed;
}

}  // namespace

Greenlets::Greenlets(Interpreter& interpreter)
    : interpreter_(interpreter),
      memory_(interpreter.objects().memory().target()),
      objects_(interpreter.objects().layout(), memory_),
      variables_(objects_, interpreter.codes()),
      gc_lists_(objects_),
      reader_(variables_) {}

// A number that stays the same for as long as no thread switches greenlets, begins or ends: each switch increments
// `PyThreadState.context_ver`. Without a switch, no greenlet becomes suspended and no suspended one moves.
std::optional<std::uint64_t> Greenlets::switch_stamp() const {
  if (!objects_.layout().thread.context_version || interpreter_.lacks_threads()) return std::nullopt;
  std::uint64_t stamp = 0;
  for (const Interpreter::Member& member : interpreter_.members()) {
    const ThreadState& state = member.thread->state();
    stamp = MixingHash()(MixingHash()(stamp + state.id) + state.context_version);
  }
  return stamp;
}

void Greenlets::add_if_greenlet(Address object) {
  if (!reader_.is_greenlet(object) || !addresses_.try_emplace(object).second) return;
  greenlets_.emplace_back().address = object;
  updated_at_.reset();
}

bool Greenlets::search(std::size_t count) {
  if (!gc_lists_.is_walking()) {
    const std::optional<std::uint64_t> stamp = switch_stamp();
    if (stamp && std::exchange(searched_at_, stamp) == stamp) return true;
    memory_.forget();
    is_imported_ = is_imported_ || objects_.module(interpreter_.address(), "greenlet._greenlet") != 0;
    if (!is_imported_) return true;
    if (objects_.layout().collector.size == 0) {
      warning_ = "suspended greenlets are not listed: a free-threaded build has no list that leads to them";
      return true;
    }
    drop_freed();
    reader_.forget_types();
    gc_lists_.begin_walk(interpreter_.collector());
  }
  gc_lists_.continue_walk(count, [this](Address object) { add_if_greenlet(object); });
  if (gc_lists_.is_walking()) return false;

  warning_ = nullptr;
  if (gc_lists_.is_incomplete()) {
    warning_ = "greenlets may be missing: the collector's list kept changing, or is too long";
    searched_at_.reset();
  }
  // Greenlets that lie side by side mostly have their `pimpl` and their frame objects on common pages too.
  const auto by_address = [](const Greenlet& a, const Greenlet& b) { return a.address < b.address; };
  if (!std::is_sorted(greenlets_.begin(), greenlets_.end(), by_address))
    std::sort(greenlets_.begin(), greenlets_.end(), by_address);
  return true;
}

// The address of a freed greenlet is watched until the next search, because a new greenlet often takes it, with the
// same neighbours in the collector's list. `visit_newest` would take that part of the list for old.
void Greenlets::drop_freed() {
  const std::size_t dropped = std::erase_if(greenlets_, [&](const Greenlet& greenlet) {
    return greenlet.state == State::Freed && addresses_.erase(greenlet.address) != 0;
  });
  if (dropped > 0) gc_lists_.forget_newest();
}

void Greenlets::index_threads() {
  threads_.clear();
  for (const Interpreter::Member& member : interpreter_.members())
    threads_.try_emplace(member.thread->state().ident, member.thread.get());
}

const Thread* Greenlets::thread_of(const Greenlet& greenlet) const {
  const std::uint64_t ident = reader_.thread_ident(greenlet);
  const auto thread = ident == 0 ? threads_.end() : threads_.find(ident);
  return thread == threads_.end() ? nullptr : thread->second;
}

// Fills `pending_`. Equal words do not rule out that a code object was freed and another took its address.
void Greenlets::find_changed(std::span<Greenlet> group) {
  batch_.clear();
  for (const Greenlet& greenlet : group) batch_.add(greenlet.words);
  batch_.read(memory_.target());
  const auto has_same_code = [&](const LiveFrame& frame) { return variables_.codes().is_current(*frame.code); };
  pending_.clear();
  std::size_t position = 0;
  for (Greenlet& greenlet : group) {
    if (greenlet.state == State::Unread || greenlet.state == State::Broken ||
        !batch_.is_unchanged(position, greenlet.words) ||
        !std::all_of(greenlet.frames.begin(), greenlet.frames.end(), has_same_code)) {
      pending_.push_back(&greenlet);
    }
    position += greenlet.words.size();
  }
}

// Reads the greenlets of `pending_`, and then their words once more. A greenlet whose words differ gets another try.
//
// A greenlet that switches often reuses the memory of its frames, so one copy can be torn in the same way as the read.
// The check therefore copies each greenlet's words several times in direct succession: a switch tears only one of them.
void Greenlets::read_pending(const AfterRead& after_read) {
  for (int attempt = 1; attempt <= kMaxAttempts && !pending_.empty(); ++attempt) {
    memory_.forget();
    batch_.clear();
    for (Greenlet* greenlet : pending_) {
      reader_.read(*greenlet);
      if (after_read) after_read(*greenlet);
      for (int check = 0; check < checks_for(*greenlet); ++check) {
        batch_.add_barrier();
        batch_.add(greenlet->words);
      }
    }
    batch_.read(memory_.target());
    std::size_t position = 0;
    std::erase_if(pending_, [&](Greenlet* greenlet) {
      const bool is_confirmed = confirm(*greenlet, batch_, position);
      if (is_confirmed) reader_.learn_from(*greenlet);
      // Other objects may come and go at the address of a freed greenlet.
      if (greenlet->state == State::Freed) return true;
      // The frames also look broken in the middle of a switch, until `expose_frames` has linked them.
      return is_confirmed && (greenlet->state != State::Broken || attempt == kMaxAttempts);
    });
  }
  for (Greenlet* greenlet : pending_) {
    greenlet->state = State::Unread;
    updated_at_.reset();
  }
}

void Greenlets::update() {
  if (!is_imported_) return;
  index_threads();
  const std::optional<std::uint64_t> stamp = switch_stamp();
  if (++updates_ % kAuditPeriod != 0 && stamp && stamp == updated_at_) return;
  gc_lists_.visit_newest([this](Address object) { add_if_greenlet(object); });
  updated_at_ = stamp;
  for (std::size_t first = 0; first < greenlets_.size(); first += kGroupSize) {
    find_changed(group_at(greenlets_, first));
    read_pending({});
  }
}

Task Greenlets::describe(const Greenlet& greenlet, Waits& waits) const {
  Task task;
  task.address = greenlet.address;
  task.is_greenlet = true;
  const std::string type = objects_.name_of_type(objects_.type_of(greenlet.address));
  task.name = objects_.string(objects_.follow(greenlet.address, "name")).value_or(type.substr(type.rfind('.') + 1));
  if (greenlet.state == State::Unread) {
    task.error = "it kept changing while it was read";
    return task;
  }
  if (greenlet.state == State::Broken) task.error = "the outer frames could not be read";
  task.frames = greenlet.frames;
  task.wait = waits.wait_of(task.frames, {}).value_or(Wait{WaitKind::Other, "a switch to it"});
  task.holdings = waits.holdings_of(task.frames);
  return task;
}

void Greenlets::add_to(TaskList& list) {
  if (warning_ != nullptr) list.warnings.push_back(warning_);
  index_threads();
  ReadSet unused;
  AwaitChains chains(variables_, unused);
  Waits waits(variables_, chains);
  std::vector<Task> tasks(kGroupSize);
  const std::size_t first_task = list.tasks.size();
  std::vector<const Greenlet*> listed;
  for (std::size_t first = 0; first < greenlets_.size(); first += kGroupSize) {
    const std::span<Greenlet> group = group_at(greenlets_, first);
    const auto task_of = [&](const Greenlet& greenlet) -> Task& {
      return tasks[static_cast<std::size_t>(&greenlet - group.data())];
    };
    pending_.clear();
    for (Greenlet& greenlet : group) pending_.push_back(&greenlet);
    // The variables are read before the check, so that it covers them too.
    read_pending([&](const Greenlet& greenlet) {
      if (has_frames(greenlet)) task_of(greenlet) = describe(greenlet, waits);
    });
    for (const Greenlet& greenlet : group) {
      if (greenlet.state == State::Freed || greenlet.state == State::NoFrames) continue;
      list.tasks.push_back(greenlet.state == State::Unread ? describe(greenlet, waits) : std::move(task_of(greenlet)));
      listed.push_back(&greenlet);
    }
  }
  // A greenlet's thread is known only once its hub has been read, which may be in a later group.
  for (std::size_t index = 0; index < listed.size(); ++index)
    list.tasks[first_task + index].thread = thread_of(*listed[index]);
  link_joiners(objects_, list.tasks, first_task);
}

}  // namespace pystack::python
