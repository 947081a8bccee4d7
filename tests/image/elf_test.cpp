#include <dlfcn.h>
#include <unistd.h>

#include <random>

#include "catch.h"
#include "fixtures/fake_target.h"
#include "image/image.h"
#include "platform/platform.h"

namespace pystack::test {

[[gnu::section(".Findme"), gnu::used]] const int kInOwnSection = 1;
extern "C" [[gnu::used]] const int pystack_unexported = 2;

namespace {

// This very process, where the dynamic linker and the compiler give the right answers.
struct Ourselves {
  MappedFile mapped(const std::function<bool(const MappedFile&)>& matches) const {
    const std::vector<MappedFile> files = target->mapped_files().value();
    const auto file = std::find_if(files.begin(), files.end(), matches);
    REQUIRE(file != files.end());
    return *file;
  }

  std::unique_ptr<Target> target = platform::process_tree()->open(getpid()).value();
  PageCache memory{*target};
  MappedFile library = mapped([](const MappedFile& file) { return file.path.find("/libelf") != std::string::npos; });
  MappedFile program = mapped([](const MappedFile& file) { return file.is_executable; });
};

}  // namespace

TEST_CASE_METHOD(Ourselves, "exported symbols are where the dynamic linker finds them") {
  const std::unique_ptr<Image> image = open_image(memory, library).value();
  for (const char* name : {"elf_begin", "elf_end", "gelf_getsym", "elf_gnu_hash"}) {
    CHECK(image->find_exported(name) == reinterpret_cast<Address>(dlsym(RTLD_DEFAULT, name)));
  }
  CHECK(image->find_exported("elf_begi") == 0);
  CHECK(image->find_exported("malloc") == 0);  // It uses that one, and does not define it.
}

TEST_CASE_METHOD(Ourselves, "sections and local symbols come from the file") {
  const std::unique_ptr<Image> image = open_image(memory, program).value();
  CHECK(image->find_in_file("Findme", "none") == reinterpret_cast<Address>(&kInOwnSection));
  CHECK(image->find_in_file("none", "pystack_unexported") == reinterpret_cast<Address>(&pystack_unexported));
  CHECK(image->find_in_file("none", "none") == 0);
}

TEST_CASE_METHOD(Ourselves, "a damaged image gives an answer in bounded time") {
  std::vector<std::byte> bytes(64 * kPage);
  for (std::size_t page = 0; page < bytes.size() && target->read_into(library.start + page, {&bytes[page], kPage});) {
    page += kPage;
  }
  std::mt19937_64 random(1);
  for (int round = 0; round < 200; ++round) {
    FakeTarget fake;
    const MappedFile file{fake.allocate(bytes.size()), 0, "", false};
    fake.write(file.start, bytes);
    for (int count = 0; count < 20; ++count) {
      fake.put(file.start + 8 + 4 * (random() % 300), static_cast<std::uint32_t>(random() >> (random() % 64)));
    }
    PageCache pages(fake);
    const Result<std::unique_ptr<Image>> image = open_image(pages, file);
    REQUIRE((!image || (*image)->find_exported("_PyRuntime") == 0));
    REQUIRE(fake.reads < 20000);
  }
}

}  // namespace pystack::test
