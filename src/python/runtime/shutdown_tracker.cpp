#include "python/runtime/shutdown_tracker.h"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "base/source_path.h"

namespace pystack::python {
namespace {

constexpr std::size_t kMaxRoots = 4096;
constexpr std::size_t kNamesOfMainRead = 32;  // More than CPython itself puts into `__main__`.
constexpr std::size_t kInspectFlag = 1;       // The index of `inspect` in `sys.flags`.

const ChainedFrame* root_of(const Thread& thread) {
  const std::vector<ChainedFrame>& frames = thread.chain().frames();
  const auto root = std::find_if(frames.begin(), frames.end(), [](const auto& frame) { return frame.code != nullptr; });
  return root == frames.end() ? nullptr : &*root;
}

// `python` runs a script, `-c` and standard input as a module's code, and `-m`, a folder or a zip file through `runpy`.
// The start-up runs the code of frozen modules, such as `getpath`, directly from C too.
bool is_main_program(const Function& root) {
  return root.name == "<module>" ? !root.file.starts_with("<frozen ") : root.name == "_run_module_as_main";
}

Address item_at(const Objects& objects, Address sequence, std::size_t index) {
  const Read<std::vector<Address>> items = objects.sequence(sequence, index + 1);
  return items && items->size() > index ? items->back() : 0;
}

}  // namespace

// This shows that the main program has run, even if it began and ended between two samples, or before we attached.
bool ShutdownTracker::has_main_bound_a_name(Address interpreter) const {
  const Address globals = objects_.member(objects_.module(interpreter, "__main__"), objects_.layout().module.dict);
  const Read<std::vector<Objects::Item>> items = objects_.items(globals, kNamesOfMainRead);
  return items && std::any_of(items->begin(), items->end(), [&](const Objects::Item& item) {
           return !objects_.string(item.key).value_or("__").starts_with("__");
         });
}

// The first thread of `python` is outside the main program. Tells whether that is because the program is over.
bool ShutdownTracker::infer_end(Address interpreter, const ChainedFrame* root) {
  const bool is_importing = root != nullptr && root->code->function.file.starts_with("<frozen importlib");
  if (!has_seen_main_program_ && is_importing) return false;  // The start-up imports `site`, which may do anything.

  const Address sys = objects_.member(interpreter, objects_.layout().interpreter.sys);
  const auto in_sys = [&](std::string_view name) { return objects_.item(sys, name).value_or(0); };
  const Read<std::string> program = objects_.string(item_at(objects_, in_sys("argv"), 0));
  const bool reads_stdin = program && (program->empty() || *program == "-");
  if (!has_seen_main_program_ && !reads_stdin) {
    // The names are read after the stack, and the program may have begun in between. So only the next stack counts.
    has_seen_main_program_ = has_main_bound_a_name(interpreter);
    judged_root_.reset();  // The start-up may end, and the program too, while the stack looks the same.
    return false;
  }
  // A REPL may follow, and a greenlet has a stack of its own while the main program is suspended.
  const bool is_interactive =
      in_sys("ps1") != 0 || objects_.natural(item_at(objects_, in_sys("flags"), kInspectFlag)).value_or(0) != 0;
  may_infer_ = !is_interactive && objects_.module(interpreter, "greenlet") == 0;
  // Without a program to run, what has ended may be the REPL's PYTHONSTARTUP file.
  return may_infer_ && (!reads_stdin || has_seen_stdin_program_);
}

bool ShutdownTracker::has_threading_shut_down(Address interpreter, const Thread& first, const ChainedFrame* root) {
  if (root != nullptr && root->code->function.name == "_shutdown" && is_file(root->code->function.file, "threading.py"))
    return true;
  // An `atexit` handler is a function that was not called from C before, or else it is not noticed here.
  if (roots_before_threading_.size() == kMaxRoots) return false;
  if (!roots_before_threading_.try_emplace(root == nullptr ? 0 : root->code->address, true).second) return false;
  const Address thread = objects_.global(objects_.module(interpreter, "threading"), "_main_thread").value_or(0);
  return thread != 0 && objects_.natural(objects_.follow(thread, "_ident")) == first.state().ident &&
         objects_.natural(objects_.follow(thread, "_is_stopped")) == 1U;
}

bool ShutdownTracker::has_main_program_ended(const Interpreter& main, const Thread& first) {
  if (has_threading_shut_down_) return true;
  if (first.quality() == Quality::Lost || first.quality() == Quality::Broken) return has_ended_;
  const ChainedFrame* root = root_of(first);
  if (root != nullptr && root->code->is_resumable) return has_ended_;  // It has lost its callers for a moment.
  const Address root_code = root == nullptr ? 0 : root->code->address;
  if (root != nullptr && is_main_program(root->code->function)) {
    has_seen_main_program_ = true;
    has_seen_stdin_program_ = root->code->function.file == "<stdin>";
    judged_root_.reset();
    has_ended_ = false;
  } else if (judged_root_ != root_code) {
    judged_root_ = root_code;
    has_ended_ = may_infer_ && infer_end(main.address(), root);
    if (!has_ended_ && !objects_.layout().interpreter.finalizing)
      has_threading_shut_down_ = has_threading_shut_down(main.address(), first, root);
  }
  return has_ended_ || has_threading_shut_down_;
}

Thread* ShutdownTracker::find_thread(const Interpreter& main, Address finalizing) {
  if (finalizing != 0) {
    // A program that embeds Python may initialize it again.
    has_threading_shut_down_ = has_ended_ = false;
    return main.find_thread(finalizing);
  }
  Thread* first = main.first_thread();
  const bool was_finalizing = std::exchange(was_finalizing_, main.is_finalizing());
  if (first == nullptr) return nullptr;
  if (!main.is_finalizing()) return has_main_program_ended(main, *first) ? first : nullptr;
  // The flag is copied after the stack, so the first sample that has the flag may still show the main program. If a
  // later one does too, C code has called `Py_Exit` from within that program.
  const ChainedFrame* root = root_of(*first);
  return was_finalizing || root == nullptr || !is_main_program(root->code->function) ? first : nullptr;
}

}  // namespace pystack::python
