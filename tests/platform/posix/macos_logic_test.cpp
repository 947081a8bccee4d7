// The macOS back end, against a model of its kernel.
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <filesystem>
#include <fstream>
#include <future>
#include <thread>

#include "catch.h"
#include "fixtures/fake_macho.h"
#include "fixtures/model_kernel.h"
#include "platform/macos/logic/denial.h"
#include "platform/macos/logic/files.h"
#include "platform/macos/logic/processes.h"
#include "platform/macos/logic/signal_wait.h"
#include "platform/posix/signals.h"
#include "target/native_view.h"

namespace pystack::test {
namespace {

namespace fs = std::filesystem;
namespace macos = platform::macos;
using namespace std::chrono_literals;
using namespace std::string_literals;

constexpr Pid kPid = ModelKernel::kPid;
constexpr std::uint32_t kOurCpu = cpu::kName == aarch64::kName ? FakeMacho::kArm : FakeMacho::kX86;
constexpr const char* kFramework = "/Library/Frameworks/Python.framework/Versions/3.14/Python";

struct Mac {
  FakeTarget memory;
  ModelKernel kernel{memory};
  std::unique_ptr<ProcessTree> tree = macos::process_tree_of(kernel, 1h);
  Address dyld = FakeMacho(memory, kOurCpu, false).start;
  Address framework = FakeMacho(memory, kOurCpu, false).start;
  Address program = FakeMacho(memory, kOurCpu, true).start;
  Address entries = memory.allocate(kPage);
  std::uint32_t count = 0;

  Mac() {
    kernel.threads = {{700, {0x1000}}, {705, {0x2000}}};
    kernel.list = memory.allocate(kPage);
    memory.put(kernel.list + 8, entries);
    memory.put(kernel.list + 32, dyld);
    list(program, "/Python.app/Python");
    list(framework, kFramework);
  }

  void list(Address start, const std::string& path) {
    const Address text = memory.allocate(kPage) + kPage - path.size() - 1;
    memory.write(text, std::as_bytes(std::span(path)));
    memory.put(entries + 3 * kWord * count, std::array{start, text});
    memory.put(kernel.list + 4, ++count);
  }

  [[nodiscard]] std::unique_ptr<Target> open(Pid pid = kPid) const { return tree->open(pid).value(); }
};

bool is_blocked(int signal) {
  sigset_t mask;
  pthread_sigmask(SIG_BLOCK, nullptr, &mask);
  return sigismember(&mask, signal) == 1;
}

struct Folder {
  fs::path path = fs::canonical(fs::temp_directory_path()) / ("pystack-macos-" + std::to_string(getpid()));

  Folder() { fs::create_directories(path / "root/app"); }
  Folder(const Folder&) = delete;
  Folder& operator=(const Folder&) = delete;
  ~Folder() {
    std::error_code ignored;
    fs::remove_all(path, ignored);
  }
};

}  // namespace

TEST_CASE("macOS: the images are dyld's and dyld itself, less what is no image") {
  Mac mac;
  mac.list(mac.entries, "/not/mach-o");
  mac.list(8, "/not/mapped");
  mac.list(mac.framework, "/listed/twice");
  const std::vector<MappedFile> files = mac.open()->mapped_files().value();
  REQUIRE(files.size() == 3);
  CHECK((files[0].start == mac.dyld && files[0].path == "/usr/lib/dyld" && !files[0].is_executable));
  CHECK((files[1].start == mac.framework && files[1].end == mac.framework + kPage && files[1].path == kFramework));
  CHECK((files[2].start == mac.program && files[2].is_executable));
}

TEST_CASE("macOS: a list that dyld is changing is read again") {
  Mac mac;
  const std::unique_ptr<Target> target = mac.open();
  int looks = 0;
  SECTION("it is closed at first") {
    mac.memory.before_range = [&](const ReadRequest& request) {
      if (request.address == mac.kernel.list) mac.memory.put(mac.kernel.list + 8, ++looks < 3 ? 0 : mac.entries);
    };
    CHECK(target->mapped_files().value().size() == 3);
  }
  SECTION("a library goes while it is read") {
    mac.memory.before_range = [&](const ReadRequest& request) {
      if (request.address == mac.kernel.list && ++looks == 2) mac.memory.put(mac.kernel.list + 4, 1U);
    };
    CHECK(target->mapped_files().value().size() == 2);
  }
  SECTION("it is not there yet, or absurd") {
    GENERATE(true, false) ? void(mac.kernel.list = 0) : mac.memory.put(mac.kernel.list + 4, ~0U);
    CHECK(target->mapped_files().value().empty());
    CHECK_FALSE(target->native_view()->mappings());
  }
}

TEST_CASE("macOS: code outside all images is a mapping of its own") {
  Mac mac;
  mac.kernel.regions = {{0x4000, 0x8000, true}, {0x8000, 0xC000, false}, {mac.dyld, mac.program + kPage, true}};
  const std::vector<Mapping> mappings = mac.open()->native_view()->mappings().value();
  REQUIRE(mappings.size() == 4);
  CHECK(mappings[0] == Mapping{0x4000, 0x8000, 0, 0, "", true, false});
  CHECK((mappings[2].start == mac.framework && mappings[2].file != 0 && mappings[2].holds_code));
  CHECK(mappings[3].is_program);
}

TEST_CASE("macOS: a program under Rosetta has no native view") {
  Mac mac;
  mac.memory.put(mac.program + 4, FakeMacho::kArm ^ FakeMacho::kX86 ^ kOurCpu);
  const std::unique_ptr<Target> target = mac.open();
  CHECK(target->native_view() == nullptr);
  CHECK(target->mapped_files().value().size() == 3);
}

TEST_CASE("macOS: a hole costs no other range, and an exec ends the target") {
  Mac mac;
  const std::unique_ptr<Target> target = mac.open();
  std::array<std::byte, 4> bytes{};
  std::array requests{ReadRequest{8, bytes, true}, ReadRequest{mac.program, bytes}};
  REQUIRE(target->read(requests));
  CHECK((!requests[0].filled && requests[1].filled && load<std::uint32_t>(bytes.data()) == 0xFEEDFACF));
  CHECK_FALSE(target->was_replaced());
  mac.kernel.is_dead = true;
  CHECK(target->read(requests) == fail(Fault::ProcessGone));
  CHECK(target->mapped_files().error() == Fault::ProcessGone);
  CHECK(target->was_replaced());
}

TEST_CASE("macOS: threads are known by id or by handle, also after a fork") {
  Mac mac;
  const std::unique_ptr<Target> target = mac.open();
  CHECK(target->main_thread() == 700);
  CHECK(target->thread_id(705, 0) == 705);
  CHECK(target->thread_id(0, 0x2000) == 705);
  CHECK(target->thread_id(600, 0x1000) == 700);
  CHECK(target->thread_id(601, 0x9000) == std::nullopt);
  CHECK(target->thread_id(702, 0x9000) == 0);
  CHECK(target->thread_id(0, 0) == 0);
  mac.kernel.threads[710] = {0x3000, {true, 0, "new"}};
  CHECK(target->is_running(710));
  CHECK(target->native_view()->name_of(710) == "new");
}

TEST_CASE("macOS: only a thread that ran makes progress, and no port is leaked") {
  Mac mac;
  std::unique_ptr<Target> target = mac.open();
  NativeView& view = *target->native_view();
  auto moves = [&, last = view.poll_threads(false)[1].progress]() mutable {
    const std::uint64_t progress = view.poll_threads(false)[1].progress;
    return std::exchange(last, progress) != progress;
  };
  macos::ThreadActivity& activity = mac.kernel.threads[705].activity;
  CHECK_FALSE(moves());
  activity.time = 1000;
  CHECK((moves() && !moves() && target->run_counter(705) == 1000));
  activity.is_running = true;
  CHECK((moves() && moves() && !target->run_counter(705)));
  activity.is_running = false;
  CHECK((moves() && !moves()));

  mac.kernel.threads.erase(705);
  CHECK_FALSE(view.status_of(705));
  CHECK(view.poll_threads(false).size() == 1);
  CHECK(mac.kernel.rights == std::map<macos::PortName, int>{{1, 1}, {700, 1}});
  target.reset();
  CHECK(mac.kernel.rights.empty());
}

TEST_CASE("macOS: a pause lasts for just its action, out of the reach of Ctrl-Z") {
  Mac mac;
  const auto pause = [&](Pid pid, const std::vector<Pid>& chosen) {
    std::vector<Pid> stopped{-1};
    mac.open(pid)->while_paused([&] { return mac.kernel.is_suspended() ? std::vector<Pid>() : chosen; },
                                [&](std::span<const Pid> tids) {
                                  stopped.assign(tids.begin(), tids.end());
                                  CHECK(mac.kernel.is_suspended() == !tids.empty());
                                  CHECK(is_blocked(SIGTSTP));
                                });
    CHECK((mac.kernel.rights.empty() && !is_blocked(SIGTSTP)));
    return stopped;
  };
  CHECK(pause(kPid, {700, 703, 705}) == std::vector<Pid>{700, 705});
  CHECK(pause(kPid, {703}).empty());
  mac.kernel.all[getpid()] = {};
  CHECK(pause(getpid(), {700}).empty());

  const std::unique_ptr<Target> target = mac.open();
  CHECK_THROWS(target->while_paused([] { return std::vector<Pid>{700}; }, [](auto) { throw std::bad_alloc(); }));
  CHECK_FALSE(mac.kernel.is_suspended());
}

TEST_CASE("macOS: a refusal names its cause") {
  Mac mac;
  mac.kernel.gives_port = false;
  CHECK(mac.tree->open(77).error().kind == ErrorKind::NoSuchProcess);
  CHECK(mac.open()->mapped_files().error() == Fault::Denied);
  CHECK_THAT(macos::explain_denial(mac.kernel, kPid, 501), contains("sudo") && contains("security.cs.debugger"));
  CHECK_THAT(macos::explain_denial(mac.kernel, kPid, 502), contains("belongs to user 501"));
  CHECK_THAT(macos::explain_denial(mac.kernel, kPid, 0), contains("even root") && !contains("sudo"));
  ModelKernel::Process& process = mac.kernel.all[kPid];
  process.signature = {false, true, false};
  CHECK_THAT(macos::explain_denial(mac.kernel, kPid, 0), contains("hardened runtime"));
  process.signature.allows_debuggers = true;
  CHECK_THAT(macos::explain_denial(mac.kernel, kPid, 501), !contains("hardened runtime"));
  process.signature = {true, false, false};
  CHECK_THAT(mac.open()->explain_denial(), contains("part of macOS, and System Integrity Protection"));
}

TEST_CASE("macOS: python.org's build is named") {
  Mac mac;
  ModelKernel::Process& process = mac.kernel.all[kPid];
  process.signature = {false, true, false};
  const std::string framework = GENERATE("Python", "PythonT");
  process.mapped = {"/Library/Frameworks/" + framework +
                    ".framework/Versions/3.14/Resources/Python.app/Contents/MacOS/Python"};
  CHECK_THAT(macos::explain_denial(mac.kernel, kPid, 0), contains("it is python.org's build") && contains("Homebrew"));
  process.mapped = {"/Applications/Editor.app/Contents/MacOS/Editor", kFramework};
  CHECK_THAT(macos::explain_denial(mac.kernel, kPid, 0), contains("it is signed with") && !contains("python.org"));
}

TEST_CASE("macOS: a program that is closed to root counts as refused only if it may be Python") {
  constexpr macos::Signature kApples{true, false, false};
  constexpr macos::Signature kHardened{false, true, false};
  Mac mac;
  mac.kernel.gives_port = false;
  const auto is_refused = [&](macos::Signature signature, const char* name, const std::vector<std::string>& mapped) {
    mac.kernel.all[kPid] = {{1, 501, name}, signature, {}, 0, {}, mapped};
    const Read<std::vector<MappedFile>> files = mac.open()->mapped_files();
    CHECK((files ? files->empty() : files.error() == Fault::Denied));
    return !files;
  };
  CHECK_FALSE(is_refused(kApples, "sleep", {"/bin/sleep", "", "/usr/lib/dyld"}));
  CHECK_FALSE(is_refused(kApples, "sudo", {}));
  CHECK_FALSE(is_refused(kHardened, "node", {"/Users/ada/python-work/node"}));
  CHECK(is_refused(kApples, "python3", {}));
  CHECK(is_refused(kApples, "httpd", {"/usr/sbin/httpd", "", kFramework}));
  CHECK(is_refused(kHardened, "app", {"/opt/app", "/opt/math.cpython-314-darwin.so"}));
  CHECK(is_refused(kHardened, "app", {}));
  CHECK(is_refused({}, "app", {"/opt/app"}));  // sudo would let us look.
}

TEST_CASE("macOS: a request for a port that gets no answer is given up, and made once") {
  Mac mac;
  mac.kernel.gives_port = false;
  std::promise<void> answer;
  std::atomic<int> requests = 0;
  mac.kernel.before_task = [&, answered = answer.get_future().share()] {
    ++requests;
    answered.wait();
  };
  mac.tree = macos::process_tree_of(mac.kernel, 20ms);
  for (int tries = 0; tries < 3; ++tries) {
    const std::unique_ptr<Target> target = mac.open();
    CHECK(target->mapped_files().error() == Fault::Denied);
    CHECK_THAT(target->explain_denial(), contains("has not answered") && contains("sudo"));
  }
  while (requests == 0) std::this_thread::yield();
  CHECK(requests == 1);

  mac.kernel.gives_port = true;
  answer.set_value();
  while (!mac.open()->mapped_files()) std::this_thread::yield();
  CHECK(mac.kernel.rights.empty());
}

TEST_CASE("macOS: command lines never show the environment") {
  Mac mac;
  const auto line = [&](const std::string& bytes) {
    mac.kernel.all[kPid].arguments = bytes;
    return mac.open()->command_line(Secrets::Masked);
  };
  CHECK(line("\2\0\0\0/bin/py\0python\0a b.py\0SECRET=1\0"s) == "python a b.py");
  CHECK(line("\2\0\0\0/bin/pyth\0\0\0\0\0\0\0python\0a.py\0SECRET=1\0"s) == "python a.py");
  CHECK(line("\2\0\0\0/bin/py\0\0a.py\0SECRET=1\0"s) == " a.py");
  CHECK(line("\xFF\xFF\0\0/bin/py\0cut"s) == "cut");
  CHECK(line("\1\0\0\0/bin/py"s) == "Python");
  CHECK(line("\1") == "Python");
}

TEST_CASE("macOS: processes are found by parent and by pattern, and have an image signature") {
  Mac mac;
  mac.kernel.all[kPid + 1] = {{kPid, 501, "worker"}};
  mac.kernel.all[kPid + 2] = {{kPid, 501, "Python"}};
  CHECK(mac.tree->children(kPid) == std::vector{kPid + 1, kPid + 2});
  CHECK(mac.tree->matching("^Py").value() == std::vector{kPid, kPid + 2});
  CHECK(mac.open()->describe_child(kPid + 1, Secrets::Masked) == "process 5000001 (worker)");
  const std::uint64_t signature = mac.tree->image_signature(kPid);
  mac.kernel.all[kPid].address_space += kPage;
  CHECK((signature != 0 && mac.tree->image_signature(kPid) != signature && mac.tree->image_signature(77) == 0));
}

TEST_CASE("macOS: only regular files open, and no link leads out of a root") {
  const Folder folder;
  const fs::path root = folder.path / "root";
  std::ofstream(folder.path / "outside.py") << "out";
  std::ofstream(root / "app/main.py") << "in";
  fs::create_symlink("/app/main.py", root / "absolute.py");
  fs::create_symlink("../../app", root / "app/up");
  fs::create_symlink(folder.path / "outside.py", root / "out.py");
  fs::create_symlink("loop", root / "loop");
  REQUIRE(mkfifo((root / "pipe").c_str(), 0600) == 0);
  const auto found = [](const macos::Opened& opened) { return opened ? opened->real_path : opened.error(); };

  for (const char* path : {"app/main.py", "/absolute.py", "../../app/./up/up/main.py"}) {
    CHECK(found(macos::open_under(root, path)) == root / "app/main.py");
  }
  for (const char* path : {"../outside.py", "out.py", "loop", "", "app/main.py/x"}) {
    CHECK_FALSE(macos::open_under(root, path));
  }
  CHECK(found(macos::open_under(root, "pipe")) == "it is not a regular file");
  CHECK(found(macos::open_under(root, "app/..")) == "it is a folder");
  CHECK(found(macos::open_under("", root / "out.py")) == folder.path / "outside.py");
  CHECK_FALSE(macos::source_files_under(root / "pipe"));

  Mac mac;
  ModelKernel::Process& process = mac.kernel.all[kPid];
  for (const fs::path& open : {folder.path, root, root / "app"}) fs::permissions(open, fs::perms(0755));
  process.folders = {GENERATE(true, false) ? root.native() : "", root / "app"};
  process.facts.user = getuid() + 4321;
  CHECK(std::fgetc(mac.open()->open_path("main.py").get()) == 'i');
  fs::permissions(root / "app/main.py", fs::perms(0644));
  CHECK(macos::source_files_of(mac.kernel, kPid)->open("main.py"));
  fs::permissions(root / "app", fs::perms(0700));
  CHECK_FALSE(macos::source_files_of(mac.kernel, kPid)->open("main.py"));
  fs::permissions(root / "app", fs::perms(0755));
  fs::permissions(root / "app/main.py", fs::perms(0600));
  CHECK_FALSE(macos::source_files_of(mac.kernel, kPid)->open("main.py"));
}

TEST_CASE("macOS: a blocked signal is taken once, and only if it is asked for") {
  const platform::SignalsHeld held;
  const auto take = [](int signal, Duration limit) {
    sigset_t one;
    sigemptyset(&one);
    sigaddset(&one, signal);
    return macos::poll_for_signal(one, limit);
  };
  std::raise(SIGUSR2);
  CHECK(take(SIGUSR1, 1ms) == -1);
  CHECK(take(SIGUSR2, Duration::max()) == SIGUSR2);
  CHECK(take(SIGUSR2, 0ms) == -1);
}

}  // namespace pystack::test
