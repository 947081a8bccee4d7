#include <sys/stat.h>
#include <sys/syscall.h>
#include <zlib.h>
#include <zstd.h>

#include <csignal>

#include "catch.h"
#include "corefile/fake_core.h"
#include "corefile/unpack.h"
#include "platform/platform.h"

namespace pystack::test {
namespace {

constexpr Address kBase = 0x10000;

std::optional<std::string> read(Target& target, Address address, std::size_t size) {
  std::string bytes(size, '?');
  if (!target.read_into(address, std::as_writable_bytes(std::span(bytes)))) return std::nullopt;
  return bytes;
}

std::string gzip(std::string bytes) {
  z_stream stream{};
  deflateInit2(&stream, 1, Z_DEFLATED, MAX_WBITS + 16, 8, Z_DEFAULT_STRATEGY);
  std::string packed(deflateBound(&stream, bytes.size()), '\0');
  stream.next_in = reinterpret_cast<Bytef*>(bytes.data());
  stream.avail_in = static_cast<uInt>(bytes.size());
  stream.next_out = reinterpret_cast<Bytef*>(packed.data());
  stream.avail_out = static_cast<uInt>(packed.size());
  deflate(&stream, Z_FINISH);
  deflateEnd(&stream);
  return packed.substr(0, stream.total_out);
}

std::string zstd(const std::string& bytes) {
  std::string packed(ZSTD_compressBound(bytes.size()), '\0');
  return packed.substr(0, ZSTD_compress(packed.data(), packed.size(), bytes.data(), bytes.size(), 1));
}

user_regs_struct in_call(long call, long result, Address handle = 0) {
  user_regs_struct registers{};
  registers.orig_rax = static_cast<std::uint64_t>(call);
  registers.rax = static_cast<std::uint64_t>(result);
  registers.fs_base = handle;
  return registers;
}

struct Cores {
  Cores() { core.add_thread(7, {}); }

  // As the kernel dumps a library: its first page, and the one that was relocated and then made read-only.
  std::string load_library(const std::string& build_id) {
    std::string library = fake_library(build_id, random);
    core.segments = {{kBase, 2 * kPage, library.substr(0, kPage), PF_R},
                     {kBase + 2 * kPage, kPage, random_bytes(kPage, random), PF_R}};
    core.add_mappings({{kBase, kBase + 3 * kPage, 0, folder.write("lib/a.so", library)}});
    core.add_note(NT_AUXV, raw(Elf64_auxv_t{AT_ENTRY, {kBase + kPage}}));
    return library;
  }

  std::unique_ptr<Target> open(const CoreOptions& options = {}) { return folder.open(core.bytes(), options).value(); }

  std::mt19937_64 random{1};
  Folder folder;
  FakeCore core;
};

}  // namespace

TEST_CASE_METHOD(Cores, "a core gives exactly the bytes that it holds, however it is cut") {
  for (int round = 0; round < 100; ++round) {
    std::vector<std::optional<std::size_t>> places;  // In the file's memory, of each byte from kBase on.
    std::string memory;
    core.segments.clear();
    for (int count = 0; count < 8; ++count) {
      places.resize(places.size() + random() % 2 * 16);
      const std::size_t size = 1 + random() % 64;
      const std::string dumped = random_bytes(random() % 3 == 0 ? random() % size : size, random);
      core.segments.push_back({kBase + places.size(), size, dumped});
      for (std::size_t at = 0; at < dumped.size(); ++at) places.emplace_back(memory.size() + at);
      places.resize(places.size() + size - dumped.size());
      memory += dumped;
    }
    const std::size_t cut = round % 2 == 0 ? 0 : random() % memory.size();
    const auto target = folder.open(core.bytes().substr(0, core.bytes().size() - cut)).value();
    REQUIRE(target->warnings().size() == (cut == 0 ? 0 : 1));
    for (int count = 0; count < 100; ++count) {
      const std::size_t start = random() % places.size();
      const std::size_t size = 1 + random() % 40;
      std::string held;
      for (std::size_t at = start; at < std::min(start + size, places.size()); ++at) {
        if (places[at] && *places[at] < memory.size() - cut) held += memory[*places[at]];
      }
      REQUIRE((read(*target, kBase + start, size) == (held.size() == size ? std::optional(held) : std::nullopt)));
    }
  }
}

TEST_CASE_METHOD(Cores, "a file stands in only for constant pages that the core left out") {
  const std::string library = load_library("id");
  CHECK((read(*open(), kBase + 9, 3 * kPage - 9) == library.substr(9, 2 * kPage - 9) + core.segments[1].dumped));

  const std::string whole = core.bytes();
  CHECK(!read(*folder.open(whole.substr(0, whole.size() - kPage)).value(), kBase + 2 * kPage, 8));
  core.segments.pop_back();
  CHECK(!read(*open(), kBase + 2 * kPage, 8));
  core.segments[0].size = kPage;  // gdb does not list what it leaves out.
  CHECK((read(*open(), kBase + kPage, kPage) == library.substr(kPage, kPage)));
  core.segments.push_back({kBase + kPage, kPage, "", PF_R | PF_W});
  CHECK(!read(*open(), kBase + kPage, 8));
}

TEST_CASE_METHOD(Cores, "a file other than the one that was mapped is never used") {
  const bool has_id = GENERATE(true, false);
  const std::string library = load_library(has_id ? "\x12\x34" : "");
  const std::string path = folder.path("lib/a.so");
  const auto refusal = [&] {
    const auto target = open();
    CHECK(!read(*target, kBase + kPage, 8));
    CHECK(!target->open(target->mapped_files()->at(0)));
    REQUIRE(target->warnings().size() == 1);
    CHECK_THAT(target->warnings()[0], contains(path) && contains("--sysroot"));
    return target->warnings()[0];
  };
  folder.write("lib/a.so", fake_library(has_id ? "\xab\xcd" : "", random));
  CHECK_THAT(refusal(), contains(has_id ? "id abcd, but the process had a file with build id 1234" : "first page"));
  CHECK(!folder.open(core.bytes(), {"", path, ""}));

  std::string debug_only = library;
  debug_only[sizeof(Elf64_Ehdr) + offsetof(Elf64_Phdr, p_filesz) + 1] = 1;
  folder.write("lib/a.so", debug_only);
  CHECK_THAT(refusal(), contains(has_id ? "layout" : "first page"));
  folder.write("lib/a.so", library.substr(0, kPage + 1));
  CHECK_THAT(refusal(), contains("truncated"));
  std::filesystem::remove(path);
  REQUIRE(mkfifo(path.c_str(), 0600) == 0);
  CHECK_THAT(refusal(), contains("not a regular file"));
  CHECK(!open()->open_path(path));

  CHECK(read(*open({"", folder.write("moved/a.so", library), ""}), kBase + kPage, 8));
  CHECK(read(*open({"", "", folder.path("moved")}), kBase + kPage, 8));
}

TEST_CASE_METHOD(Cores, "paths and links stay inside the sysroot") {
  load_library("id");
  folder.write("root/srv/app.py", "inside");
  const std::string outside = folder.write("outside.py", "outside");
  std::filesystem::create_symlink("/srv/app.py", folder.path("root/link.py"));
  const auto target = open({"", "", folder.path("root")});
  const File file = target->open_path("/link.py");
  REQUIRE(file);
  CHECK(std::fgetc(file.get()) == 'i');
  CHECK(!target->open_path("/../outside.py"));
  CHECK(!target->open_path(outside));
  CHECK(open()->open_path(outside));
}

TEST_CASE_METHOD(Cores, "registers tell each thread's id and wait") {
  core = {{{kBase, kPage, ""}}, {}};
  user_regs_struct locking = in_call(SYS_futex, -512, 0x2000);
  locking.rdi = 0xABC0;
  locking.r10 = 0x1234;
  user_regs_struct sending = in_call(SYS_sendto, 100);
  sending.rdi = 5;
  sending.rdx = 101;
  core.add_thread(11, in_call(SYS_tgkill, 0, 0x1000), SIGABRT);
  core.add_thread(12, locking, SIGABRT);
  core.add_thread(13, in_call(-1, -4), SIGABRT);
  core.add_thread(14, sending, SIGABRT);
  const bool is_forked = GENERATE(false, true);
  elf_prpsinfo process{};
  process.pr_pid = 12;
  process.pr_flag = is_forked ? 0x40 : 0;
  std::memcpy(process.pr_psargs, "python app.py ", 14);
  core.add_note(NT_PRPSINFO, raw(process));

  const auto target = open();
  CHECK(target->pid() == 12);
  CHECK(target->command_line(Secrets::Masked) == "python app.py");
  CHECK(target->fatal_signal().value().name == "SIGABRT");
  CHECK(target->fatal_signal().value().tid == 11);
  CHECK((target->thread_id(11, 0x2000) == 12));
  CHECK((target->thread_id(13, 0x3000) == 13));
  CHECK((target->thread_id(11, 0x3000) == (is_forked ? std::nullopt : std::optional<Pid>(0))));
  CHECK((target->is_running(11) && !target->is_running(12) && target->is_running(13) && !target->is_running(14)));
  CHECK(target->kernel_wait(11).kind == KernelWait::Kind::None);
  CHECK(target->kernel_wait(12).address == 0xABC0);
  CHECK(target->kernel_wait(12).timed);
  CHECK(target->kernel_wait(14).descriptors == std::vector{5});
  CHECK(target->kernel_wait(15).kind == KernelWait::Kind::Unknown);
}

TEST_CASE_METHOD(Cores, "a core of 100,000 mappings and 10,000 threads, with or without its end") {
  std::vector<FakeCore::Mapping> mappings;
  for (Address index = 1; index <= 100'000; ++index) {
    core.segments.push_back({index * kPage, kPage, raw(index)});
    mappings.push_back({index * kPage, (index + 1) * kPage, 0, "/data/" + std::to_string(index)});
    if (index <= 10'000) core.add_thread(static_cast<Pid>(index + 7), in_call(-1, 0, index));
  }
  core.add_mappings(mappings);
  const std::string whole = core.bytes();
  for (const std::size_t cut : {0U, 65U}) {
    const auto target = folder.open(whole.substr(0, whole.size() - cut)).value();
    for (Address index = 1; index < 100'000; index += 997) CHECK((read(*target, index * kPage, 8) == raw(index)));
    CHECK(read(*target, 100'000 * kPage, 8).has_value() == (cut == 0));
    CHECK((target->thread_id(0, 10'000) == 10'007));
    CHECK(target->mapped_files()->empty());
  }
}

TEST_CASE_METHOD(Cores, "a compressed core gives the same bytes, or their start") {
  const auto pack = [use_gzip = GENERATE(true, false)](const std::string& bytes) {
    return use_gzip ? gzip(bytes) : zstd(bytes);
  };
  for (int round = 0; round < 6; ++round) {
    std::string memory = random_bytes(300'000, random);
    for (int count = 0; count < 9; ++count) {
      const std::size_t size = random() % 100'000;
      memory += count % 2 == 0 ? std::string(size, '\0') : random_bytes(size, random);
    }
    core.segments = {{kBase, 1 << 30, memory}};
    if (round % 3 == 0) core.segments[0].dumped = memory.append((1 << 20) - core.bytes().size() % (1 << 20), '\0');
    const std::string plain = core.bytes();
    const std::size_t joint = random() % plain.size();
    const std::string packed = pack(plain.substr(0, joint)) + pack(plain.substr(joint));
    const auto whole = folder.open(packed).value();
    REQUIRE((read(*whole, kBase, memory.size()) == memory));
    REQUIRE(whole->warnings().empty());

    const auto cut = folder.open(packed.substr(0, round == 0 ? packed.size() - 1 : 280'000)).value();
    REQUIRE((read(*cut, kBase, 100'000) == memory.substr(0, 100'000)));
    REQUIRE_THAT(cut->warnings().at(0), contains("truncated"));
  }
}

TEST_CASE_METHOD(Cores, "unpacking is sparse, limited and checked") {
  core.segments = {{kBase, 8 << 20, std::string(8 << 20, '\0')}};
  std::string packed = gzip(core.bytes());
  const auto unpack = [&](std::uint64_t limit) {
    const FileAccess files = platform::file_access();
    return corefile::unpack(corefile::InputFile(files.open_regular("", folder.write("core", packed)).value()), files,
                            limit);
  };
  struct stat status {};
  REQUIRE(fstat(unpack(9 << 20).value().file.descriptor(), &status) == 0);
  CHECK((status.st_nlink == 0 && status.st_size > 8 << 20 && status.st_blocks < 2048));
  const auto refusal = [&](std::uint64_t limit) {
    const Result<corefile::Unpacked> unpacked = unpack(limit);
    return unpacked ? "" : unpacked.error().message;
  };
  CHECK_THAT(refusal(8 << 20), contains("more than 8,388,608 bytes"));
  packed[packed.size() - 6] ^= 1;
  CHECK_THAT(refusal(9 << 20), contains("damaged"));
}

TEST_CASE_METHOD(Cores, "a damaged core is refused by name, or answers every question") {
  load_library("id");
  const std::string with_table = core.bytes();
  core.notes.clear();
  const std::string without_notes = core.bytes();
  int refused = 0;
  for (int round = 0; round < 1000; ++round) {
    std::string bytes = round % 2 == 0 ? with_table : without_notes;
    for (int count = 0; count < 3; ++count) {
      const std::uint64_t value = random() % 2 == 0 ? random() >> random() % 64 : -(random() % 64);
      const std::size_t width = random() % 2 == 0 ? 4 : 8;
      bytes.replace(4 * (random() % 250), width, raw(value), 0, width);
    }
    if (round % 5 == 0) bytes.resize(random() % 1200);
    const Result<std::unique_ptr<Target>> opened = folder.open(bytes);
    if (!opened) {
      REQUIRE(opened.error().message.starts_with(folder.path("core") + " is "));
      ++refused;
      continue;
    }
    Target& target = **opened;
    const std::vector<MappedFile> files = target.mapped_files().value();
    for (const MappedFile& file : files) target.open(file).reset();
    for (const Address address : {kBase, kBase + kPage, Address{0}, -kWord}) read(target, address, 2 * kPage);
    target.kernel_wait(7);
    REQUIRE(target.command_line(Secrets::Masked).size() < 256);
  }
  CHECK((refused > 100 && refused < 900));
}

}  // namespace pystack::test
