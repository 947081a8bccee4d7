#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "formats/text/overview.h"
#include "top/table.h"

namespace pystack::top {

// All that a screen shows.
struct Scene {
  Recording recording;
  double recent_rate = 0;
  Activity activity;
  Overview overview;  // Since the start, or the last reset.
  bool hides_idle = false;
  Choice choice;
  std::vector<Row> rows;
  std::size_t first_row = 0;
  bool is_paused = false;
  bool is_typing = false;  // Keys are being typed into the search.
  std::string message;     // Shown until the next key press.
};

// Keeps the scene in step with the samples and the user's keys.
class View {
 public:
  // The actions that key presses request from the recording.
  struct Requests {
    bool quit = false;
    bool reset = false;
    bool save = false;
  };

  explicit View(Choice choice, std::vector<std::string> group_keys = {}) : group_keys_(std::move(group_keys)) {
    scene_.choice = std::move(choice);
  }

  [[nodiscard]] const Scene& scene() const { return scene_; }

  // `profile` holds all samples since the start or the last reset.
  void update(Profile profile, Activity activity);

  // Makes the next update count all its samples as recent.
  void forget();

  // `keys` are raw bytes from the terminal. `page` is the number of visible rows.
  Requests press(std::string_view keys, std::size_t page);

  void tell(std::string message) { scene_.message = std::move(message); }

 private:
  void type(std::string_view key);
  void command(std::string_view key, Requests& requests);
  void scroll(std::string_view key, std::size_t page);
  void choose_next_thread();

  std::vector<std::string> group_keys_;
  Scene scene_;
  Profile now_;
  Profile earlier_;
};

}  // namespace pystack::top
