#pragma once

#include <span>
#include <vector>

#include "base/integer_map.h"
#include "native/jit_index.h"

// The two lists in a process's own memory in which a JIT registers its code.
namespace pystack::native {

// Our cached copy of the items in one such list.
class JitRegistry {
 public:
  static constexpr std::size_t kMaxItems = 1 << 16;
  static constexpr std::size_t kMaxSize = 512 << 20;  // Bytes read and kept, for all items together.

  explicit JitRegistry(PageCache& memory) : memory_(memory) {}
  JitRegistry(const JitRegistry&) = delete;
  JitRegistry& operator=(const JitRegistry&) = delete;
  virtual ~JitRegistry() = default;

  // Reads the lists whose heads are at `roots`. Unchanged items are not parsed again. Returns whether anything changed.
  bool read(std::span<const Address> roots);

  // Makes the next `read` reload the item that holds this function.
  void invalidate(const JitFunction& function);

  [[nodiscard]] const JitIndex& functions() const { return functions_; }

 protected:
  struct Place {
    Address address;
    std::size_t size;  // 0 if the list does not say.
  };

  struct Item {
    std::vector<JitPointer> functions;
    Fingerprint fingerprint;
    std::size_t size = 0;  // What it counts towards `kMaxSize`.

    void add(JitFunction function);
  };

  // Appends the location of each item in the list at `root`, oldest first if the order is known.
  virtual void list(Address root, std::vector<Place>& places) = 0;
  virtual Item load(Place place) = 0;

  PageCache& memory_;

 private:
  IntegerMap<Item> items_;  // By their addresses.
  JitIndex functions_;
};

// GDB's interface: a root is a `__jit_debug_descriptor`, and an item an ELF image.
class GdbRegistry final : public JitRegistry {
 public:
  static constexpr std::size_t kDescriptorSize = 24;
  static constexpr std::size_t kMaxImageSize = 64 << 20;

  using JitRegistry::JitRegistry;

 private:
  void list(Address root, std::vector<Place>& places) override;
  Item load(Place place) override;
};

// The frames passed to libgcc's `__register_frame`: an item is an `.eh_frame`. Up to GCC 12 the roots are the heads of
// two lists, and from GCC 13 the root of a B-tree. A candidate root that is neither costs a read or two, and yields no
// items.
class FrameRegistry final : public JitRegistry {
 public:
  using JitRegistry::JitRegistry;

 private:
  void list(Address root, std::vector<Place>& places) override;
  Item load(Place place) override;
  bool list_tree(Address node, std::vector<Place>& places);
  Address table_of(Address object);
};

}  // namespace pystack::native
