#include "dump/saved/saved_dumps.h"

#include <fstream>
#include <random>
#include <sstream>

#include "catch.h"
#include "dump/render/dump_json.h"
#include "dump/render/dump_text.h"

namespace pystack {
namespace {

std::string saved_text() {
  std::ostringstream text;
  text << std::ifstream(PYSTACK_SAVED "/dump.json", std::ios::binary).rdbuf();
  return text.str();
}

// Empty if the text is refused.
std::string merged(const std::string& text) {
  SavedDumps saved;
  if (!saved.add(text, "file")) return {};
  const std::vector<Dump> dumps = std::move(saved).take();
  const WaitNetwork network(dumps);
  const Verdict verdict = verdict_on(network);
  std::ostringstream json;
  write_dump_json(network, verdict, json);
  CHECK(SavedDumps().add(json.str(), "file"));
  std::ostringstream out;
  write_dump_text(network, verdict, {}, out);
  return out.str();
}

}  // namespace

TEST_CASE("a saved dump has its deadlock and its stuck tasks") {
  const std::string text = merged(saved_text());
  CHECK(text.starts_with("Deadlock: ThreadPoolExecutor-0_0 → ThreadPoolExecutor-0_1 → ThreadPoolExecutor-0_0\n"));
  CHECK(text.find("task Task-4 waits for a semaphore held by 2 tasks") != std::string::npos);
}

TEST_CASE("a saved dump with changed numbers and texts is judged or refused, and sends no escape sequence") {
  std::mt19937 random(GENERATE(range(0U, 200U)));
  std::string text = saved_text();
  for (int count = 0; count < 12; ++count) {
    const std::size_t at = text.find(count % 2 == 0 ? "\":\"" : "0x", random() % text.size());
    if (at != std::string::npos) text.insert(at + 3, count % 2 == 0 ? "\\u001b" : "1");
    const std::size_t digit = text.find_first_of("123456789", random() % text.size());
    if (digit != std::string::npos && text[digit + 1] != 'b') text[digit] = static_cast<char>('1' + random() % 9);
  }
  CHECK(merged(text).find('\x1b') == std::string::npos);
}

TEST_CASE("a saved dump that is cut anywhere is refused") {
  const std::string text = saved_text();
  for (std::size_t size = 0; size + 1 < text.size(); size += 97)
    CHECK_FALSE(SavedDumps().add(text.substr(0, size), "file"));
}

}  // namespace pystack
