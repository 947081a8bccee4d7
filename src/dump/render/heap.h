#pragma once

#include <ostream>

#include "base/json_writer.h"
#include "dump/render/dump_text.h"
#include "python/heap/census.h"

namespace pystack {

// One sentence on what holds most of it.
std::string describe_heap(const python::Census& heap, const std::string& process);

void write_heap_text(const python::Census& heap, const std::string& process, TextStyle style, std::ostream& out);

// As the member `heap` of the present object.
void write_heap_json(const python::Census& heap, JsonWriter& json);

}  // namespace pystack
