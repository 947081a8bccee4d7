#include "dump/capture/recheck.h"

#include <algorithm>

#include "dump/capture/locals_reader.h"
#include "python/inspect/inspector.h"

namespace pystack {
namespace {

using python::LiveFrame;

// The thread's outer frames that still have the same address and code object as in `before`.
std::vector<LiveFrame> lasting_frames(const python::Thread& thread, std::span<const LiveFrame> before) {
  if (thread.quality() == python::Quality::Lost) return {};
  std::vector<LiveFrame> now = python::live_frames(thread.chain().frames());
  const auto is_same_call = [](const auto& a, const auto& b) { return a.address == b.address && a.code == b.code; };
  now.erase(std::mismatch(now.begin(), now.end(), before.begin(), before.end(), is_same_call).first, now.end());
  return now;
}

// `later` has the locals of the lasting frames, read a second time. An object that a variable has released may have
// been reused for anything, so a value that differs is shown as "<changing>".
void confirm_locals(Locals& locals, const Locals& later) {
  for (std::size_t index = 0; index < locals.frames.size(); ++index) {
    Locals::OfFrame& frame = locals.frames[index];
    if (later.of(index) == nullptr) frame.reset();
    if (!frame) continue;
    std::map<std::string_view, std::string_view> now;
    for (const python::Local& local : *later.of(index)) now[local.name] = local.value;
    for (python::Local& local : *frame) {
      if (now[local.name] != local.value) local = {local.name, kChanging, 0, local.is_argument};
    }
  }
}

void keep_only(std::vector<Address>& holds, std::span<const Address> confirmed) {
  std::erase_if(holds, [&](Address object) { return std::count(confirmed.begin(), confirmed.end(), object) == 0; });
}

}  // namespace

void Recheck::add(const python::Thread& thread, std::uint32_t index) {
  threads_[thread.address()] = {index, thread.state().id, python::live_frames(thread.chain().frames())};
}

Read<void> Recheck::take(PythonProcess& process, const DumpRequest& request, Dump& dump) && {
  if (threads_.empty()) return {};
  TRY(process.sample());
  LocalsReader reader(request.secrets);
  process.for_each_thread([&](python::Interpreter& interpreter, const python::Thread& thread) {
    const auto first = threads_.find(thread.address());
    if (first == threads_.end() || first->second.id != thread.state().id) return;
    DumpedThread& dumped = dump.threads[first->second.index];
    const std::vector<LiveFrame> lasting = lasting_frames(thread, first->second.frames);
    threads_.erase(first);
    interpreter.objects().memory().forget();
    python::Inspector inspector(interpreter.objects(), interpreter.codes());
    Locals later;
    if (request.locals) reader.add(lasting, inspector.variables, later, {}, LocalsReader::Check::Later);
    reader.finish();
    confirm_locals(dumped.locals, later);
    std::vector<Address> held = inspector.waits.holdings_of(lasting).objects;
    held.push_back(interpreter.gil());
    keep_only(dumped.holds, held);
  });
  for (const auto& [address, ended] : threads_) {
    dump.threads[ended.index].locals = {};
    dump.threads[ended.index].holds.clear();
  }
  // A running task has the frames of its thread.
  for (DumpedTask& task : dump.tasks) {
    if (task.running && task.thread) keep_only(task.holds, dump.threads[*task.thread].holds);
  }
  return {};
}

}  // namespace pystack
