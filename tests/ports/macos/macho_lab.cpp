// Loads a Mach-O file into this process as dyld would, and reads it through the macOS back end and a model of its
// kernel. test_macos.py judges what it prints. Addresses are the linker's.
//   macho_lab CPU FILE look NAME...    what the image says of its runtime and of those symbols
//   macho_lab CPU FILE functions       each function's start and name
//   macho_lab CPU FILE records         the state of the frame record at each address on stdin
//   macho_lab x86_64 FILE run NAME AS  runs that function of the library AS, and unwinds at every instruction
#include <fmt/format.h>
#include <sys/ptrace.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <iostream>

#include "fixtures/model_kernel.h"
#include "image/macho/frame_record.h"
#include "image/macho/macho_image.h"
#include "image/macho/tables.h"
#include "native/threads.h"
#include "platform/macos/logic/processes.h"
#include "platform/platform.h"
#include "ports/macos/loader.h"
#include "python/layout/read_layout.h"

namespace pystack::test {
namespace {

constexpr Pid kThread = 700;

// This process or a child of it, as a Mac's.
struct Mac {
  Mac(Pid pid, const LoadedMacho& image) : real(platform::process_tree()->open(pid).value()), kernel(*real) {
    kernel.list = image.list();
    kernel.threads[kThread].activity.is_running = true;
    target = tree->open(ModelKernel::kPid).value();
  }

  std::unique_ptr<Target> real;
  ModelKernel kernel;
  std::unique_ptr<ProcessTree> tree = platform::macos::process_tree_of(kernel, std::chrono::minutes(1));
  std::unique_ptr<Target> target;
};

void look(PageCache& memory, const MappedFile& file, Address slide, std::span<char*> names) {
  const std::unique_ptr<Image> image = macho::open_image(memory, file).value();
  const auto print = [&](std::string_view name, Address address) {
    fmt::print("{} {:x}\n", name, address != 0 ? address - slide : 0);
  };
  fmt::print("program {}\n", file.is_executable);
  const Address runtime = image->find_in_file("PyRuntime", "_PyRuntime");
  print("section", runtime);
  const Result<python::Layout> layout = python::read_layout(memory, runtime);
  fmt::print("version {}\n", layout ? layout->version.text() + (layout->version.free_threaded ? "t" : "") : "none");
  for (const char* name : names) print(name, image->find_exported(name));
}

void print_records(PageCache& memory, const macho::Headers& headers) {
  const std::vector<Address> starts = macho::read_function_starts(memory, headers);
  for (Address address = 0; std::cin >> std::hex >> address;) {
    address += headers.slide;
    const auto next = std::upper_bound(starts.begin(), starts.end(), address);
    const Address end = next != starts.end() ? *next : headers.section_at(address)->range.end();
    const macho::Record record = macho::record_at(memory, headers.cpu, {next[-1], end - next[-1]}, address);
    fmt::print("{}", "LPAU"[static_cast<int>(record)]);
  }
}

// Outermost first: the addresses, how it ended, and the names.
void print_stack(Target& target, native::Threads& threads, native::Catalog& catalog, Address slide) {
  threads.begin(false);
  do {
    threads.plan(1);
    target.while_paused([&] { return threads.confirm(); }, [&](std::span<const Pid> tids) { threads.copy(tids); });
  } while (!threads.unwind());
  const native::Threads::Thread& thread = *threads.find(kThread);
  std::string names;
  bool is_sure = thread.state == native::Threads::State::Fresh && thread.stack.stop == native::Stop::Outermost;
  for (auto frame = thread.stack.frames.rbegin(); frame != thread.stack.frames.rend(); ++frame) {
    fmt::print("{:x} ", frame->pc - slide);
    is_sure = is_sure && !frame->was_scanned;
    if (frame->info != nullptr) names += catalog.frames_at(threads.code().locate(*frame->info))[0].function.name + ' ';
  }
  fmt::print("| {} | {}\n", is_sure ? "sure" : "marked", names);
}

// The truth comes from the calls and returns that the CPU makes.
void run(const LoadedMacho& image, Address function, Address slide) {
  std::vector<Address> stack(1 << 16);
  const pid_t child = fork();
  if (child == 0) _exit(ptrace(PTRACE_TRACEME, 0, nullptr, nullptr) == 0 ? std::raise(SIGSTOP) : 1);
  waitpid(child, nullptr, 0);
  ptrace(PTRACE_SETOPTIONS, child, nullptr, PTRACE_O_EXITKILL);
  user_regs_struct now{};
  ptrace(PTRACE_GETREGS, child, nullptr, &now);
  now.rip = function;
  now.rsp = reinterpret_cast<Address>(&stack[stack.size() / 2 + 1]);  // At a null return address.
  now.rbp = 0;
  ptrace(PTRACE_SETREGS, child, nullptr, &now);

  Mac mac(child, image);
  native::Catalog catalog;
  native::Threads threads(*mac.target, *mac.target->native_view(), catalog, true);
  for (std::vector<Address> callers; now.rip != 0;) {
    for (const Address caller : callers) fmt::print("{:x} ", caller - slide);
    fmt::print("{:x} | ", now.rip - slide);
    mac.kernel.threads[kThread].registers = x86_64::from_linux(std::bit_cast<x86_64::LinuxRegisters>(now));
    print_stack(*mac.target, threads, catalog, slide);

    const user_regs_struct before = now;
    int status = 0;
    ptrace(PTRACE_SINGLESTEP, child, nullptr, nullptr);
    if (waitpid(child, &status, 0) != child || WSTOPSIG(status) != SIGTRAP) throw std::runtime_error("it crashed");
    ptrace(PTRACE_GETREGS, child, nullptr, &now);
    const auto top = static_cast<Address>(ptrace(PTRACE_PEEKDATA, child, now.rsp, nullptr));
    if (now.rsp == before.rsp - kWord && top - before.rip - 1 < 15) callers.push_back(top);
    if (now.rsp == before.rsp + kWord && !callers.empty() && now.rip == callers.back()) callers.pop_back();
  }
  kill(child, SIGKILL);
}

void serve(std::span<char*> arguments) {
  const std::string_view job = arguments[2];
  const LoadedMacho image(arguments[1], std::string_view(arguments[0]) == "aarch64",
                          job == "run" ? arguments[4] : arguments[1]);
  const Mac mac(getpid(), image);
  PageCache memory(*mac.target);
  const MappedFile file = mac.target->mapped_files().value().at(0);
  const macho::Headers headers = macho::read_headers(memory, file.start).value();
  if (job == "look") look(memory, file, headers.slide, arguments.subspan(3));
  if (job == "records") print_records(memory, headers);
  if (job == "run") run(image, macho::find_exported(memory, headers, arguments[3]), headers.slide);
  if (job != "functions") return;
  const macho::Symbols symbols(memory, headers);
  for (const Address start : macho::read_function_starts(memory, headers)) {
    fmt::print("{:x} {}\n", start - headers.slide, symbols.name_at(start));
  }
}

}  // namespace
}  // namespace pystack::test

int main(int count, char** arguments) {
  try {
    pystack::test::serve({arguments + 1, arguments + count});
  } catch (const std::exception& problem) {
    std::cerr << problem.what() << '\n';
    return 1;
  }
}
