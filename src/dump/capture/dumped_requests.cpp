#include "dump/capture/dumped_requests.h"

#include <algorithm>

namespace pystack {

decltype(Activity::requests) lasting_requests(python::Inspector& inspector, std::span<const python::LiveFrame> frames,
                                              Secrets secrets) {
  const std::vector<python::Request> first = inspector.requests.of(frames);
  if (first.empty()) return {};
  inspector.variables.objects().memory().forget();
  decltype(Activity::requests) lasting;
  for (const python::Request& request : inspector.requests.of(frames)) {
    const auto agrees = [&](const python::Request& earlier) { return earlier.name == request.name; };
    // The next request may have taken this one's frames. Its own handler is then at another place, or is the same.
    const auto has_same_code = [&](const python::LiveFrame& frame) { return inspector.variables.has_same_code(frame); };
    const std::span<const python::LiveFrame> handlers = frames.subspan(request.frame);
    if (request.name.empty() || std::none_of(first.begin(), first.end(), agrees) ||
        !std::all_of(handlers.begin(), handlers.end(), has_same_code))
      continue;
    lasting.emplace_back(request.key, secrets == Secrets::Masked ? masked(request.name) : request.name);
  }
  return lasting;
}

}  // namespace pystack
