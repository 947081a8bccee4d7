#pragma once

// The parts of RapidJSON that we use. Include them only through this header, so that the fix below always applies.
#include <rapidjson/allocators.h>
#include <rapidjson/internal/stack.h>

#include <cstddef>
#include <new>

// RapidJSON 1.1.0 tests for room by adding to a pointer that is null until the first push. That is undefined behaviour,
// at which Clang's UBSan stops the program. This is the same test, made on sizes. It also notices a failed realloc.
template <>
template <class Item>
inline void rapidjson::internal::Stack<rapidjson::CrtAllocator>::Reserve(std::size_t count) {
  if (sizeof(Item) * count <= static_cast<std::size_t>(stackEnd_ - stackTop_)) return;
  if (stack_ == nullptr) stackTop_ = stackEnd_ = nullptr;  // They are null already, but Clang's analyzer cannot tell.
  Expand<Item>(count);
  if (stack_ == nullptr) throw std::bad_alloc();
}

#include <rapidjson/error/en.h>
#include <rapidjson/memorystream.h>
#include <rapidjson/reader.h>
#include <rapidjson/stringbuffer.h>
#include <rapidjson/writer.h>
