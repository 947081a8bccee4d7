#pragma once

#include <string_view>

#include "base/address.h"
#include "image/symbol_table.h"
#include "target/page_cache.h"

namespace pystack::elf {

template <class T>
Read<T> read_struct(PageCache& memory, Address address) {
  return get(memory, address, Field<T>{0});
}

// Looks a symbol up in the target's memory, as the dynamic linker does. `dynamic` is the address of the image's
// PT_DYNAMIC segment, and `bias` its load bias. Returns 0 if the image does not define the symbol.
Read<Address> find_dynamic_symbol(PageCache& memory, Address dynamic, Address bias, std::string_view name);

// Adds the functions that the image exports, by their link-time addresses. This needs no file.
Read<void> add_dynamic_functions(PageCache& memory, Address dynamic, Address bias, SymbolTable& table);

}  // namespace pystack::elf
