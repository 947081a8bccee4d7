#include "dump/render/task_tree_text.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"
#include "dump/diagnosis/phrases.h"
#include "dump/render/group_ids.h"
#include "python/tasks/await_forest.h"

namespace pystack {
namespace {

constexpr std::size_t kMaxIndent = 12;
constexpr std::size_t kFewestChained = 3;

struct Node {
  Member member;
  std::vector<std::uint32_t> children = {};
  std::uint32_t group_id = 0;  // Equal for matching subtrees.
  bool has_deadlock = false;
};

using Nodes = std::vector<std::uint32_t>;

// Like tasks under one parent. If that stands for several parents, so do the tasks for those under the others.
struct Group {
  Nodes shown;
  Nodes all;
  std::size_t depth = 0;
};

std::vector<Member> tasks_of(std::span<const WaitGraph> processes) {
  std::vector<Member> tasks;
  for (const WaitGraph& graph : processes) {
    for (Actor actor = graph.actor_of_task(0); actor < graph.size(); ++actor) tasks.push_back({&graph, actor});
  }
  return tasks;
}

class TreeWriter {
 public:
  TreeWriter(std::span<const WaitGraph> processes, TextStyle style, std::ostream& out)
      : names_process_(processes.size() > 1),
        style_(style),
        out_(out),
        group_ids_(style.full ? std::vector<Member>() : tasks_of(processes)) {
    for (const WaitGraph& graph : processes) add(graph);
  }

  void write() {
    if (nodes_.empty()) return;
    out_ << '\n'
         << style_.strong(fmt::format("Tasks: {}, each under the one that awaits it", with_commas(nodes_.size())))
         << '\n';
    push(roots_, roots_, 0);
    while (!pending_.empty()) {
      const Group group = std::move(pending_.back());
      pending_.pop_back();
      write_group(group);
    }
  }

 private:
  void add(const WaitGraph& graph) {
    const python::AwaitForest forest(graph.dump().tasks);
    const auto first = static_cast<std::uint32_t>(nodes_.size());
    for (std::size_t index = 0; index < forest.parents.size(); ++index)
      nodes_.push_back({{&graph, graph.actor_of_task(index)}});
    for (std::uint32_t index = 0; index < forest.parents.size(); ++index) {
      const std::uint32_t parent = forest.parents[index];
      (parent == python::AwaitForest::kRoot ? roots_ : nodes_[first + parent].children).push_back(first + index);
    }
    for (auto index = forest.order.rbegin(); index != forest.order.rend(); ++index) {
      Node& node = nodes_[first + *index];
      std::vector<std::uint32_t> awaited;
      node.has_deadlock = graph.is_deadlocked(node.member.actor);
      for (const std::uint32_t child : node.children) {
        awaited.push_back(nodes_[child].group_id);
        node.has_deadlock |= nodes_[child].has_deadlock;
      }
      node.group_id = style_.full ? first + *index : group_ids_.of_tree(node.member, std::move(awaited));
    }
  }

  // Groups in a deadlock come first, then the smallest groups.
  void push(const Nodes& siblings, const Nodes& with_cousins, std::size_t depth) {
    IntegerMap<std::size_t> index_of;
    std::vector<Group> groups;
    for (const std::uint32_t node : siblings) {
      const std::size_t index = index_of.try_emplace(nodes_[node].group_id, groups.size()).first->second;
      groups.resize(index_of.size(), {{}, {}, depth});
      groups[index].shown.push_back(node);
    }
    for (const std::uint32_t node : with_cousins) groups[index_of.at(nodes_[node].group_id)].all.push_back(node);
    const auto rank = [&](const Group& group) {
      return std::pair(!nodes_[group.shown[0]].has_deadlock, group.shown.size());
    };
    std::stable_sort(groups.begin(), groups.end(), [&](const Group& a, const Group& b) { return rank(a) < rank(b); });
    for (auto group = groups.rbegin(); group != groups.rend(); ++group) pending_.push_back(std::move(*group));
  }

  [[nodiscard]] std::string subject_of(const std::vector<Member>& members, std::size_t depth) const {
    const Member& first = members.front();
    const DumpedTask& task = *first.graph->task(first.actor);
    std::string where;
    if (depth == 0 && names_process_ && first.graph == members.back().graph)
      where = fmt::format(" of process {}", first.graph->dump().pid);
    if (members.size() == 1) {
      const bool has_thread = depth == 0 && task.thread;
      std::string name = name_of(*first.graph, first.actor);
      name[0] = task.is_greenlet ? 'G' : 'T';
      return name + (has_thread ? " on " + name_of(*first.graph, *task.thread) : "") + where;
    }
    if (task.is_greenlet) return fmt::format("{} greenlets like this{}", with_commas(members.size()), where);
    std::vector<std::string> names;
    names.reserve(members.size());
    for (const Member& member : members) names.push_back(printable(member.graph->task(member.actor)->name));
    return fmt::format("{} tasks like this{} ({})", with_commas(members.size()), where, some_names(names));
  }

  // Follows a chain of tasks that match `node`, each awaiting only the next. Returns the last task and the number of
  // tasks after `node`, or `node` and 0 if the chain is too short to fold.
  std::pair<std::uint32_t, std::size_t> chain_from(std::uint32_t node) {
    const std::uint32_t group_id = group_ids_.of(nodes_[node].member);
    std::uint32_t last = node;
    std::size_t count = 0;
    for (; !style_.full && nodes_[last].children.size() == 1; last = nodes_[last].children[0], ++count) {
      if (group_ids_.of(nodes_[nodes_[last].children[0]].member) != group_id) break;
    }
    return count < kFewestChained ? std::pair(node, std::size_t{0}) : std::pair(last, count);
  }

  void write_heading(const Nodes& group, std::size_t depth, const std::string& indent) {
    std::vector<Member> members;
    for (const std::uint32_t node : group) members.push_back(nodes_[node].member);
    const auto& [graph, actor] = members.front();
    const std::size_t others = std::max<std::size_t>(graph->task(actor)->awaiters.size(), 1) - 1;
    const bool is_deadlocked = graph->is_deadlocked(actor);
    const std::string header =
        fmt::format("{}{}, {}{}{}{}:", depth > kMaxIndent ? fmt::format("[depth {}] ", depth) : "",
                    subject_of(members, depth) + requests_of(members), predicate_of(members),
                    others > 0 && group.size() == 1 ? fmt::format(", awaited by {} more", with_commas(others)) : "",
                    is_deadlocked ? ", in a deadlock" : "", group_ids_.rarity_of(members.front()));
    out_ << (depth == 0 ? "\n" : "") << indent << (is_deadlocked ? style_.alarming(header) : style_.strong(header))
         << '\n';
  }

  void write_group(const Group& group) {
    const std::string indent(4 * std::min(group.depth, kMaxIndent), ' ');
    write_heading(group.shown, group.depth, indent);
    const auto [last, chained] = chain_from(group.shown[0]);
    std::vector<Member> members;
    Nodes children;
    for (std::uint32_t node : group.all) {
      members.push_back(nodes_[node].member);
      for (std::size_t step = 0; step < chained; ++step) {
        node = nodes_[node].children[0];
        members.push_back(nodes_[node].member);
      }
      children.insert(children.end(), nodes_[node].children.begin(), nodes_[node].children.end());
    }
    out_ << stack_text(members, indent + "  ", style_);
    if (chained > 0)
      out_ << indent << fmt::format("  [{} more like this, each awaited by the one before]\n", with_commas(chained));
    if (group.shown.size() > 1 && !nodes_[last].children.empty()) out_ << indent << "  [under each of them:]\n";
    push(nodes_[last].children, children, group.depth + 1);
  }

  bool names_process_;
  TextStyle style_;
  std::ostream& out_;
  GroupIds group_ids_;
  std::vector<Node> nodes_;
  Nodes roots_;
  std::vector<Group> pending_;  // A stack of groups to write.
};

}  // namespace

void write_task_trees(std::span<const WaitGraph> processes, TextStyle style, std::ostream& out) {
  TreeWriter(processes, style, out).write();
}

}  // namespace pystack
