#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <tuple>

#include "base/secrets.h"
#include "platform/source_files.h"
#include "profile/excerpts.h"

namespace pystack {

// The source files that have been read, so that many processes with the same code cost one read of each. A text is
// handed only to a caller that has opened the file itself, under its own process's root folder and rights.
class SourceTexts {
 public:
  class Text {
   public:
    explicit Text(std::string content) : content_(std::move(content)) {}

    [[nodiscard]] const std::string& content() const { return content_; }

   private:
    friend SourceTexts;
    using Key = std::pair<std::set<int>, std::map<int, std::string>>;  // The lines and functions of a `SampledFile`.

    std::string content_;
    std::optional<std::string> masked_;
    std::map<Key, std::optional<Excerpt>> excerpts_;
  };

  // An excerpt has `context` lines on either side of each sampled one.
  SourceTexts(Secrets secrets, int context) : secrets_(secrets), context_(context) {}

  // The text of a file that `place` has just opened. Null if it is not source, or too large.
  std::shared_ptr<Text> read(const platform::SourceFiles& place, const platform::SourceFiles::Found& opened);

  // The lines to show. Nullopt if the text cannot be what the target loaded.
  const std::optional<Excerpt>& excerpt(Text& text, const SampledFile& file) const;

 private:
  using Key = std::tuple<std::string, std::string, platform::SourceFiles::Time>;  // Place, real path, last change.

  Secrets secrets_;
  int context_;
  std::map<Key, std::shared_ptr<Text>> texts_;
  std::size_t size_ = 0;
};

}  // namespace pystack
