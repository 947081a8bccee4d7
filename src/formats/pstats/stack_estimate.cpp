#include "formats/pstats/stack_estimate.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <queue>

namespace pystack::input {
namespace {

// The paths of a graph may be exponentially many, so only the heaviest are followed.
constexpr std::size_t kMostPaths = 1 << 18;
constexpr double kSmallestShare = 1e-6;
constexpr std::uint32_t kMostDepth = 512;

// Two times that differ by less than this factor count as equal.
constexpr double kSlack = 1.01;

class Estimator {
 public:
  Estimator(std::vector<GraphFunction> graph, StackTable& stacks)
      : graph_(std::move(graph)), stacks_(stacks), states_(graph_.size()) {
    for (std::uint32_t id = 0; id < graph_.size(); ++id) prepare(id);
  }

  std::vector<double> run() && {
    // Callers come before their callees, since they have no less time.
    std::vector<std::uint32_t> order(graph_.size());
    std::iota(order.begin(), order.end(), 0);
    std::stable_sort(order.begin(), order.end(), [&](auto a, auto b) { return graph_[a].total > graph_[b].total; });
    for (const std::uint32_t id : order) {
      const double uncalled = graph_[id].total - states_[id].called;
      if (uncalled * kSlack > graph_[id].total * (kSlack - 1)) add_root(id, uncalled);
    }
    follow_paths();
    for (const std::uint32_t id : order) place_if_missed(id);

    std::vector<double> own(stacks_.stack_count());
    for (const Path& path : paths_)
      own[path.stack] += graph_[path.function].own * (path.time / states_[path.function].placed);
    return own;
  }

 private:
  struct Path {
    double time;
    StackId stack;
    std::uint32_t function;
    std::uint32_t depth;

    bool operator<(const Path& other) const { return time < other.time; }
  };

  struct State {
    double called = 0;  // The time of all calls of it by other functions.
    std::uint32_t main_caller = 0;
    double main_call = 0;
    double spent = 0;  // Its own time and that of its calls.

    // Set if that is more than its total, because it is entered again within its calls, as `exec` is by imports and a
    // decorator's wrapper by other decorated functions. These are its calls, by the time that each has yet to get.
    std::multimap<double, std::uint32_t> nested_calls;

    double placed = 0;  // The time of its paths.
    Path heaviest{};
    Path second_heaviest{};
    bool is_awaited = false;  // By `place_if_missed`.
  };

  void prepare(std::uint32_t id) {
    GraphFunction& function = graph_[id];
    std::erase_if(function.calls, [&](const auto& call) { return call.callee == id || call.total <= 0; });
    std::stable_sort(function.calls.begin(), function.calls.end(),
                     [](const auto& a, const auto& b) { return a.total > b.total; });
    function.total = std::max(function.total, function.own);
    smallest_ += function.own * kSmallestShare;
    states_[id].spent = function.own;
    for (const auto& [callee, total] : function.calls) {
      states_[id].spent += total;
      states_[callee].called += total;
      if (total <= states_[callee].main_call) continue;
      states_[callee].main_call = total;
      states_[callee].main_caller = id;
    }
    if (states_[id].spent <= function.total * kSlack) return;
    for (const auto& [callee, total] : function.calls) states_[id].nested_calls.emplace(total, callee);
    function.calls.clear();
  }

  // A root that is entered again has calls that lie within its total, and all of that is the root's.
  void add_root(std::uint32_t id, double uncalled) {
    pending_.push(add_path({}, id, states_[id].nested_calls.empty() ? uncalled : graph_[id].total));
  }

  Path add_path(const Path& caller, std::uint32_t id, double time) {
    const Path path{time, stacks_.push(caller.stack, graph_[id].frame), id, caller.depth + 1};
    State& state = states_[id];
    state.placed += time;
    state.second_heaviest = std::max(state.second_heaviest, std::min(state.heaviest, path));
    state.heaviest = std::max(state.heaviest, path);
    return paths_.emplace_back(path);
  }

  bool add_call(const Path& caller, std::uint32_t callee, double time) {
    if (time <= smallest_ || paths_.size() >= kMostPaths) return false;
    pending_.push(add_path(caller, callee, time));
    return true;
  }

  // Each path gets the largest calls that fit in it, since a call lies within the calls that are larger. The function's
  // own time takes no room, since that of its inner activations lies within those calls too.
  void add_nested_calls(const Path& path) {
    std::multimap<double, std::uint32_t>& calls = states_[path.function].nested_calls;
    for (double left = path.time; !calls.empty();) {
      auto call = calls.upper_bound(left * kSlack);
      if (call != calls.begin()) --call;
      const auto [wanted, callee] = *call;
      const double given = wanted <= left * kSlack ? wanted : left;
      if (!add_call(path, callee, given)) return;
      calls.erase(call);
      if (given < wanted) calls.emplace(wanted - given, callee);
      left -= given;
    }
  }

  void follow_paths() {
    while (!pending_.empty()) {
      const Path path = pending_.top();
      pending_.pop();
      if (path.depth == kMostDepth) continue;
      for (const auto& [callee, total] : graph_[path.function].calls) {
        if (!add_call(path, callee, path.time * (total / states_[path.function].spent))) break;
      }
      if (!states_[path.function].nested_calls.empty()) add_nested_calls(path);
    }
  }

  // A function that no path has reached goes under its main caller. If that is entered again, its outermost activation
  // had no room for the call, so an inner one has made it.
  void place_if_missed(std::uint32_t id) {
    if (graph_[id].own == 0) return;
    std::vector<std::uint32_t> missed;
    for (; states_[id].placed == 0 && !std::exchange(states_[id].is_awaited, true); id = states_[id].main_caller) {
      missed.push_back(id);
      if (states_[id].main_call == 0) break;
    }
    const State& state = states_[id];
    const bool is_inner = !state.nested_calls.empty() && state.second_heaviest.time > 0;
    Path caller = is_inner ? state.second_heaviest : state.heaviest;
    for (auto next = missed.rbegin(); next != missed.rend(); ++next) caller = add_path(caller, *next, 1);
  }

  std::vector<GraphFunction> graph_;
  StackTable& stacks_;
  std::vector<State> states_;
  double smallest_ = 0;
  std::vector<Path> paths_;
  std::priority_queue<Path> pending_;
};

}  // namespace

std::vector<double> estimate_stacks(std::vector<GraphFunction> graph, StackTable& stacks) {
  return Estimator(std::move(graph), stacks).run();
}

}  // namespace pystack::input
