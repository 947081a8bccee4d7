#pragma once

#include <span>
#include <string>

#include "dump/diagnosis/wait_graph.h"

// The words of a report for threads, tasks, waits and places. All are safe for a terminal. What they say of a group,
// which must not be empty, holds for each of its members.
namespace pystack {

// "worker-1", "thread 4243" or "task request-7".
std::string name_of(const WaitGraph& graph, Actor actor);

// One name, or "40 tasks".
std::string name_or_count(std::span<const Member> group);

// "waits for a lock held by worker-2", or "wait for I/O (9 threads in recv on …; worker-1 in send on …)".
std::string predicate_of(std::span<const Member> group);

// The frame that says most: the innermost of the program's own, else of a package, else any. Null if there is none.
// It is never one that a forked worker has inherited.
const DumpedFrame* telling_frame(const Frames& frames);

// Without its indentation. Empty if it is not known.
std::string source_of(const Dump& dump, const DumpedFrame& frame);

// ", at app.py:17 in move: with target:", or nothing. Of a group also ", 3 of them at app.py:17 …".
std::string place_of(const Dump& dump, const DumpedFrame* frame);
std::string place_of(std::span<const Member> group);

}  // namespace pystack
