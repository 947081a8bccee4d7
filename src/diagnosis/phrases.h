#pragma once

#include <span>
#include <string>

#include "diagnosis/wait_graph.h"

// The words of a report for threads, tasks, waits and places. All are safe for a terminal.
namespace pystack {

// "worker-1", "thread 4243" or "task request-7".
std::string name_of(const WaitGraph& graph, Actor actor);

// One name, or "40 tasks".
std::string name_or_count(const WaitGraph& graph, std::span<const Actor> actors);

// "waits for a lock held by worker-2", or with `plural` "wait for …".
std::string predicate_of(const WaitGraph& graph, Actor actor, bool plural = false);

// The frame that says most: the innermost of the program's own, else of a package, else any. Null if there is none.
const DumpedFrame* telling_frame(const Frames& frames);

// Empty if it is not known.
std::string source_of(const Dump& dump, const DumpedFrame& frame);

// ", at app.py:17 in move: with target:", or nothing.
std::string place_of(const Dump& dump, const DumpedFrame* frame);
std::string place_of(const WaitGraph& graph, Actor actor);

}  // namespace pystack
