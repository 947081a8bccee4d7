#include "top/view.h"

#include <algorithm>

namespace pystack::top {
namespace {

constexpr std::string_view kEscape = "\x1b";
constexpr std::size_t kLongestSearch = 200;
constexpr std::size_t kRowsOfOverview = 3;

// Removes and returns one key: a single byte, or a whole escape sequence such as that of an arrow key.
std::string_view take_key(std::string_view& keys) {
  std::size_t size = 1;
  if (keys.starts_with("\x1b[") || keys.starts_with("\x1bO")) {
    size = std::min(keys.find_first_not_of("0123456789;", 2), keys.size() - 1) + 1;
  }
  const std::string_view key = keys.substr(0, size);
  keys.remove_prefix(size);
  return key;
}

}  // namespace

void View::update(Profile profile, Activity activity) {
  earlier_ = std::exchange(now_, std::move(profile));
  scene_.recording = now_.recording;
  const double seconds = now_.recording.seconds - earlier_.recording.seconds;
  scene_.recent_rate = seconds > 0 ? static_cast<double>(now_.recording.ticks - earlier_.recording.ticks) / seconds : 0;
  scene_.activity = std::move(activity);
  scene_.hides_idle = idle_weight(now_) > 0;
  scene_.overview = scene_.hides_idle ? Overview(without_idle(now_), kRowsOfOverview, group_keys_)
                                      : Overview(now_, kRowsOfOverview, group_keys_);
  scene_.rows = make_table(now_, earlier_, scene_.choice);
  if (scene_.first_row >= scene_.rows.size()) scene_.first_row = 0;
}

void View::forget() {
  now_ = {};
  earlier_ = {};
  scene_.overview = {};
  scene_.rows.clear();
}

void View::type(std::string_view key) {
  std::string& search = scene_.choice.search;
  if (key == "\n" || key == "\r" || key == kEscape) {
    scene_.is_typing = false;
    if (key == kEscape) search.clear();
  } else if (key == "\x7f" || key == "\b") {
    while (!search.empty() && (search.back() & 0xC0) == 0x80) search.pop_back();
    if (!search.empty()) search.pop_back();
  } else if (static_cast<unsigned char>(key[0]) >= ' ' && search.size() < kLongestSearch) {
    search += key;
  }
}

// Cycles through the threads in id order, since the displayed order changes.
void View::choose_next_thread() {
  const auto order = [](ThreadKey key) { return std::pair(key.pid, key.tid); };
  std::optional<ThreadKey> next;
  const std::optional<ThreadKey> chosen = scene_.choice.thread;
  for (const ThreadRow& row : scene_.activity.threads) {
    if ((!chosen || order(row.key) > order(*chosen)) && (!next || order(row.key) < order(*next))) next = row.key;
  }
  scene_.choice.thread = next;
}

void View::command(std::string_view key, Requests& requests) {
  Choice& choice = scene_.choice;
  switch (key.size() == 1 ? key[0] : '\0') {
    case '1':
    case '2':
    case '3':
    case '4': choice.order = static_cast<Column>(key[0] - '1'); break;
    case 'l': choice.by_line = !choice.by_line; break;
    case 't': choose_next_thread(); break;
    case '/':
      scene_.is_typing = true;
      choice.search.clear();
      break;
    case kEscape[0]:
      choice.search.clear();
      choice.thread.reset();
      break;
    case ' ':
    case 'p': scene_.is_paused = !scene_.is_paused; break;
    case 'r':
      requests.reset = true;
      scene_.is_paused = false;
      break;
    case 's': requests.save = true; break;
    case 'q': requests.quit = true; break;
    default: break;
  }
}

void View::scroll(std::string_view key, std::size_t page) {
  std::size_t& first = scene_.first_row;
  const std::string_view code = key.starts_with(kEscape) && key.size() > 2 ? key.substr(2) : "";
  if (code == "A" || code == "5~") first -= std::min(first, code == "A" ? 1 : page);
  if (code == "B" || code == "6~") first += code == "B" ? 1 : page;
  first = std::min(first, scene_.rows.size() - std::min(scene_.rows.size(), page));
}

View::Requests View::press(std::string_view keys, std::size_t page) {
  Requests requests;
  const Choice before = scene_.choice;
  while (!keys.empty()) {
    scene_.message.clear();
    const std::string_view key = take_key(keys);
    scene_.is_typing ? type(key) : command(key, requests);
    scroll(key, page);
  }
  if (scene_.choice != before) {
    scene_.rows = make_table(now_, earlier_, scene_.choice);
    scene_.first_row = 0;
  }
  return requests;
}

}  // namespace pystack::top
