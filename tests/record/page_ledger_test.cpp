#include "record/memory/page_ledger.h"

#include <catch2/catch.hpp>
#include <map>

namespace pystack {
namespace {

using PageState = PageMap::State;

constexpr Address kStart = Address{1} << 30;
constexpr std::size_t kHugePage = 512;
constexpr std::size_t kTouchers = 4;

// Places and sizes are in pages.
struct Process final : PageMap {
  [[nodiscard]] std::size_t page_size() const override { return kPage; }
  Read<std::vector<Range>> ranges() override { return std::vector<Range>{{kStart, kStart + length * kPage}}; }

  Read<void> read(Address start, std::span<PageState> states) override {
    pages_read += states.size();
    for (std::size_t index = 0; index < states.size(); ++index) {
      const auto page = pages.find((start - kStart) / kPage + index);
      states[index] = page == pages.end() ? PageState::Absent : page->second;
    }
    return {};
  }

  void set(std::size_t first, std::size_t count, PageState state) {
    for (std::size_t page = first; page < first + count; ++page) pages[page] = state;
  }

  void touch(std::size_t first, std::size_t count, PageLedger::Toucher toucher,
             PageState state = PageState::Exclusive) {
    for (std::size_t page = first; page < first + count; ++page)
      ledger.touch(kStart + page * kPage, pages[page] != PageState::Absent, toucher);
    set(first, count, state);
  }

  void scan() {
    REQUIRE(ledger.read(0));
    ledger.apply();
  }

  std::vector<double> charged(double growth) {
    scan();
    std::vector<double> counts = ledger.bytes_by_toucher(kTouchers, growth * kPage);
    for (double& count : counts) count /= kPage;
    return counts;
  }

  std::uint64_t length = 8 * kHugePage;
  std::uint64_t pages_read = 0;
  std::map<std::size_t, PageState> pages;
  PageLedger ledger{*this};
};

using Pages = std::vector<double>;

}  // namespace

TEST_CASE("a page belongs to whoever made it resident last, and only while it stays") {
  Process process;
  process.scan();
  process.touch(0, 100, 1);
  process.set(0, 100, PageState::Absent);
  process.touch(10, 20, 2);
  CHECK(process.charged(20) == Pages{0, 0, 20, 0});
  CHECK(process.ledger.touchers_in_use(kTouchers) == std::vector{true, false, true, false});
}

TEST_CASE("a write to an old page is new memory only if it makes a copy") {
  Process process;
  process.set(0, 10, PageState::Exclusive);
  process.set(10, 30, PageState::Shared);
  process.scan();
  process.touch(0, 15, 1);
  CHECK(process.charged(0) == Pages{0, 5, 0, 0});
}

TEST_CASE("new pages stay their first toucher's after a fork") {
  Process process;
  process.scan();
  process.touch(0, 10, 1);
  process.scan();
  process.set(0, 10, PageState::Shared);
  process.scan();
  process.touch(0, 5, 2);
  CHECK(process.charged(10) == Pages{0, 10, 0, 0});
}

TEST_CASE("the page of zeros is no memory until it is written") {
  Process process;
  process.scan();
  process.touch(0, 100, 1, PageState::Shared);
  CHECK(process.charged(0) == Pages{0, 0, 0, 0});
  process.touch(0, 10, 2);
  CHECK(process.charged(10) == Pages{0, 0, 10, 0});
}

TEST_CASE("one fault stands for a whole huge page") {
  Process process;
  process.scan();
  process.touch(kHugePage + 7, 1, 3);
  process.set(kHugePage, kHugePage, PageState::Exclusive);
  CHECK(process.charged(0) == Pages{0, 0, 0, kHugePage});
}

TEST_CASE("pages that appear without a fault count only as far as the process has grown") {
  Process process;
  process.set(0, 2 * kHugePage, PageState::Exclusive);
  process.scan();
  process.set(0, 2 * kHugePage, PageState::Absent);
  process.set(4 * kHugePage, 2 * kHugePage, PageState::Exclusive);
  process.touch(6 * kHugePage, 8, 1);
  CHECK(process.charged(8) == Pages{0, 8, 0, 0});
  CHECK(process.charged(8 + 2 * kHugePage + 5) == Pages{5, 8 + 2 * kHugePage, 0, 0});
}

TEST_CASE("a vast mapping is scanned only around its faults") {
  Process process;
  process.length = std::uint64_t{1} << 30;
  process.scan();
  process.touch(std::size_t{1} << 29, 3, 1);
  CHECK(process.charged(3) == Pages{0, 3, 0, 0});
  CHECK(process.pages_read == kHugePage);
}

}  // namespace pystack
