#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "top/table.h"

namespace pystack::top {

// All that a screen shows.
struct Scene {
  Recording recording;
  double recent_rate = 0;
  Activity activity;
  Choice choice;
  std::vector<Row> rows;
  std::size_t first_row = 0;
  bool is_paused = false;
  bool is_typing = false;  // The keys go into the search.
  std::string message;     // Until the next key.
};

// Keeps the scene in step with the samples and the user's keys.
class View {
 public:
  // What the keys ask of the recording.
  struct Requests {
    bool quit = false;
    bool reset = false;
    bool save = false;
  };

  explicit View(Choice choice) { scene_.choice = std::move(choice); }

  [[nodiscard]] const Scene& scene() const { return scene_; }

  // All the samples since the start or the last reset.
  void update(Profile profile, Activity activity);

  // Makes the next update count all its samples as recent.
  void forget();

  // `keys` are bytes from a terminal. `page` is the number of rows that it shows.
  Requests press(std::string_view keys, std::size_t page);

  void tell(std::string message) { scene_.message = std::move(message); }

 private:
  void type(std::string_view key);
  void command(std::string_view key, Requests& requests);
  void scroll(std::string_view key, std::size_t page);
  void choose_next_thread();

  Scene scene_;
  Profile now_;
  Profile earlier_;
};

}  // namespace pystack::top
