#pragma once

#include <span>
#include <string>

#include "dump/diagnosis/wait_network.h"

// Phrases that describe threads, tasks, waits and places. All are safe to print on a terminal. A group must not be
// empty, and what a phrase says about a group is true of each member.
namespace pystack {

// "worker-1", "thread 4243" or "task request-7".
std::string name_of(const WaitGraph& graph, Actor actor);

// One name, or "40 tasks".
std::string name_or_count(std::span<const Member> group);

// "waits for a lock held by worker-2", or "wait for I/O (9 threads in recv on …; worker-1 in send on …)".
std::string predicate_of(std::span<const Member> group);

// What a group works on: " in GET /orders", or " in GET /orders (3), POST /pay (2)". Empty if that is not known.
std::string requests_of(std::span<const Member> group);

// "12", or "12 on web-3".
std::string id_of(const WaitNetwork& network, const Dump& dump);

// "Process 12", "Processes 12, 13, 14 and 5 more" or "Rank 5 (process 77 on gpu-5)".
std::string processes_of(const WaitNetwork& network, std::span<const Member> group);

// "0.6 s", "14 min" or "3.2 h".
std::string age_text(Duration age);

// A key that is equal for threads or tasks that do the same thing at the same place, even with different objects.
std::string activity_key(Member member);

// The frame that best explains a stack: the innermost in the program's own code, else in an installed package, else
// any. Null if there is none. Frames that a forked worker inherited are skipped.
const DumpedFrame* most_relevant_frame(const Frames& frames);

// The frame's source line without its indentation. Empty if it is not known.
std::string source_of(const Dump& dump, const DumpedFrame& frame);

// ", at app.py:17 in move: with target:", or empty. For a group it may also be ", 3 of them at app.py:17 …".
std::string place_of(const Dump& dump, const DumpedFrame* frame);
std::string place_of(std::span<const Member> group);

}  // namespace pystack
