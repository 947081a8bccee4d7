#include <fmt/format.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <future>
#include <random>

#include "catch.h"
#include "platform/linux/cgroups.h"
#include "platform/linux/denial.h"
#include "platform/linux/file_locks.h"
#include "platform/linux/process_memory.h"
#include "platform/linux/procfs.h"
#include "platform/linux/sockets.h"
#include "platform/linux/throttling.h"
#include "platform/platform.h"

namespace pystack::platform {

TEST_CASE("the cgroup whose limit throttles is named, also if it is further out") {
  const std::filesystem::path root = std::filesystem::temp_directory_path() / ("cgroups-" + std::to_string(getpid()));
  const bool is_unified = GENERATE(true, false);
  const std::filesystem::path pod = root / (is_unified ? "" : "cpu,cpuacct") / "pod";
  create_directories(pod / "app");
  std::ofstream(pod / "app" / (is_unified ? "cpu.max" : "cpu.cfs_quota_us")) << (is_unified ? "max 100000\n" : "-1\n");
  std::ofstream(pod / (is_unified ? "cpu.max" : "cpu.cfs_quota_us")) << (is_unified ? "50000 100000\n" : "50000\n");
  if (!is_unified) std::ofstream(pod / "cpu.cfs_period_us") << "100000\n";
  std::ofstream(pod / "cpu.stat") << "nr_periods 90\nnr_throttled 7\n";

  const Throttling throttling(is_unified ? "0::/pod/app\n" : "3:cpuset:/\n2:cpu,cpuacct:/pod/app\n", root);
  CHECK(throttling.warning().empty());
  std::ofstream(pod / "cpu.stat") << "nr_periods 91\nnr_throttled 8\n";
  CHECK(throttling.warning().starts_with("the cgroup /pod was throttled at its CPU limit of 0.5 cores."));
  remove_all(root);
}

TEST_CASE("only private mappings of a file's start can be images") {
  const std::vector<MappedFile> files = parse_mapped_files(
      "00400000-00420000 r--p 00000000 fe:00 11      /opt/my python (deleted)\n"
      "00420000-00500000 r-xp 00020000 fe:00 11      /opt/my python (deleted)\n"
      "7f00000000-7f00001000 rw-p 00000000 00:00 0 \n"
      "7f00001000-7f00002000 rw-s 00000000 00:05 12  /dev/dri/card0\n"
      "7f00002000-7f00003000 r-xp 00000000 fe:00 13  /lib/libc.so.6\n",
      "/opt/my python (deleted)");
  REQUIRE(files.size() == 2);
  CHECK((files[0].start == 0x400000 && files[0].end == 0x420000 && files[0].is_executable));
  CHECK((files[1].path == "/lib/libc.so.6" && !files[1].is_executable));
}

TEST_CASE("a thread's name cannot pass for its state or another key") {
  CHECK(fields_after_name("12 (a) R (b) S 1 2").starts_with("S 1"));
  const std::string_view status = "Name:\tNSpid: 9\nNSpidX:\t8\nNSpid:\t4242\t7\n";
  CHECK(to_ids(status_value(status, "NSpid")) == std::vector<Pid>{4242, 7});
  CHECK(status_value(status, "Tgid").empty());
}

TEST_CASE("random text gives no more files than it has lines") {
  std::mt19937 random(1);
  const std::vector<std::string> pieces{" ", " ", "\n", "-", "0", "1", "r--p", "ffffffffffffffffff", ") ", ":"};
  for (int round = 0; round < 3000; ++round) {
    std::string text;
    for (auto count = random() % 30; count > 0; --count) text += pieces[random() % pieces.size()];
    const auto lines = static_cast<std::size_t>(std::count(text.begin(), text.end(), '\n')) + 1;
    REQUIRE(parse_mapped_files(text, "").size() <= lines);
    REQUIRE(to_ids(status_value(text, "1")).size() + fields_after_name(text).size() <= 2 * text.size());
  }
}

TEST_CASE("a denial names its cause") {
  AccessFacts facts{.our_uid = 1000, .its_uid = 1000, .same_ids = true, .yama_scope = 1};
  CHECK_THAT(explain_denial(7, facts),
             contains("ptrace_scope = 1") && contains("-- python app.py") && contains("sudo"));
  facts.yama_scope = 2;
  CHECK_THAT(explain_denial(7, facts), contains("ptrace_scope = 2") && contains("Kubernetes"));
  facts.it_is_dumpable = false;
  CHECK_THAT(explain_denial(7, facts), contains("not dumpable"));
  facts.we_may_trace = true;
  CHECK_THAT(explain_denial(7, facts), contains("AppArmor") && !contains("sudo"));
  facts.yama_scope = 3;
  CHECK_THAT(explain_denial(7, facts), contains("forbids it to everyone"));
}

TEST_CASE("a read goes on past ranges that fail, and past the kernel's limit of ranges") {
  constexpr std::size_t kRanges = 3000;
  std::vector<std::uint64_t> source(kRanges);
  std::vector<std::uint64_t> copy(kRanges);
  std::vector<ReadRequest> requests;
  for (std::size_t index = 0; index < kRanges; ++index) {
    const bool bad = index % 1500 < 2;
    source[index] = bad ? 0 : index;
    requests.push_back({bad ? 8 + (index % 2 << 63) : reinterpret_cast<Address>(&source[index]),
                        std::as_writable_bytes(std::span(&copy[index], 1))});
  }
  ProcessMemory memory(getpid());
  REQUIRE(memory.read(requests));
  CHECK(copy == source);
  CHECK(std::count_if(requests.begin(), requests.end(), [](const auto& request) { return !request.filled; }) == 4);
  CHECK_FALSE(memory.was_replaced());
}

TEST_CASE("sockets are named by their peers") {
  IntegerMap<Socket> sockets;
  parse_sockets(
      "sl local_address rem_address st tx_queue rx_queue tr tm->when retrnsmt uid timeout inode\n"
      " 0: 0100007F:1F90 00000000:0000 0A 00000000:00000000 00:00000000 00000000 0 0 11 1 0 100\n"
      " 1: 0100007F:C000 0700000A:1538 01 00000000:00000000 00:00000000 00000000 0 0 12 1 0 100\n"
      " 2: 00000000000000000000000001000000:C001 B80D0120000000000000000002000000:01BB 01 0:0 0:0 0 0 0 13\n"
      " 3: cut\n",
      "TCP", sockets);
  parse_sockets(
      "Num RefCount Protocol Flags Type St Inode Path\n0: 2 0 10000 0001 01 14 /run/a b.sock\n0: 2 0 0 1 3 15\n",
      "Unix", sockets);
  CHECK(sockets[11].text() == "TCP socket listening on 127.0.0.1:8080");
  CHECK(sockets[12].text() == "TCP socket to 10.0.0.7:5432");
  CHECK(sockets[13].text() == "TCP socket to [2001:db8::2]:443");
  CHECK(sockets[14].text() == "Unix socket /run/a b.sock");
  CHECK(sockets[15].text() == "a Unix socket");
}

TEST_CASE("the waiters for a file lock have the number of its holder") {
  const std::string text =
      "1: FLOCK  ADVISORY  WRITE 4242 fe:00:1234 0 EOF\n"
      "1: -> FLOCK  ADVISORY  WRITE 4250 fe:00:1234 0 EOF\n"
      "1:  -> FLOCK  ADVISORY  READ 4251 fe:00:1234 0 EOF\n"
      "2: OFDLCK ADVISORY  READ -1 00:06:77 10 19\n";
  std::vector<std::string> seen;
  for (const FileLock& lock : parse_file_locks(text))
    seen.push_back(fmt::format("{} {} {} {} {}", lock.number, lock.is_waiter, lock.kind, lock.pid, lock.inode));
  CHECK(seen == std::vector<std::string>{"1 false FLOCK 4242 1234", "1 true FLOCK 4250 1234", "1 true FLOCK 4251 1234",
                                         "2 false OFDLCK 0 77"});
  CHECK(parse_file_locks("ino:\t77\nlock:\t1: POSIX  ADVISORY  WRITE 9 00:06:77 0 EOF\n", "lock:").at(0).place ==
        "00:06:77 0 EOF");
  for (std::size_t size = 0; size < text.size(); ++size) CHECK(parse_file_locks(text.substr(0, size)).size() <= 4);
}

TEST_CASE("the tightest limit on memory may be that of a group above, and caches do not count against it") {
  const std::filesystem::path root = std::filesystem::temp_directory_path() / fmt::format("cgroups-{}", getpid());
  const auto write = [&](const std::string& path, const char* text) {
    create_directories((root / path).parent_path());
    std::ofstream(root / path) << text;
  };
  write("shop/memory.max", "1000\n");
  write("shop/memory.stat", "anon 800\nfile 150\nshmem 50\n");
  write("shop/web/memory.max", "max\n");
  write("memory/old/memory.limit_in_bytes", "2000\n");
  write("memory/old/memory.stat", "cache 900\nshmem 10\ntotal_rss 300\ntotal_shmem 10\n");
  const auto used = [&](const char* groups) {
    const MemoryLimit limit = tightest_memory_limit(cgroups_for("memory", groups, root)).value_or(MemoryLimit());
    return fmt::format("{} {}/{}", limit.group, limit.used, limit.limit);
  };
  CHECK(used("0::/shop/web\n") == "/shop 850/1000");
  CHECK(used("5:cpu:/shop\n4:memory:/old\n") == "/old 310/2000");
  CHECK(used("0::/free\n") == " 0/0");
  remove_all(root);
}

TEST_CASE("a job that does not return is left behind") {
  const auto release = std::make_shared<std::promise<void>>();
  CHECK_FALSE(run_within(std::chrono::milliseconds(1), [release] { release->get_future().wait(); }));
  release->set_value();
  CHECK(run_within(std::chrono::hours(1), [] {}));
}

}  // namespace pystack::platform
