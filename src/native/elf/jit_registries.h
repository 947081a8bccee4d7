#pragma once

#include <span>
#include <vector>

#include "base/integer_map.h"
#include "native/jit_index.h"

// The two lists in a process's own memory in which a JIT announces its code.
namespace pystack::native {

// What has been read of the items of one such list.
class JitRegistry {
 public:
  static constexpr std::size_t kMaxItems = 1 << 16;
  static constexpr std::size_t kMaxSize = 512 << 20;  // Of all that is read and kept for them.

  explicit JitRegistry(PageCache& memory) : memory_(memory) {}
  JitRegistry(const JitRegistry&) = delete;
  JitRegistry& operator=(const JitRegistry&) = delete;
  virtual ~JitRegistry() = default;

  // Reads the lists that these variables lead to. An item that has not changed keeps its functions. True if any has.
  bool read(std::span<const Address> roots);

  // Has the next `read` load the item of this function anew.
  void distrust(const JitFunction& function);

  [[nodiscard]] const JitIndex& functions() const { return functions_; }

 protected:
  struct Place {
    Address address;
    std::size_t size;  // 0 if the list does not say.
  };

  struct Item {
    std::vector<JitPointer> functions;
    Fingerprint fingerprint;
    std::size_t size = 0;  // As `kMaxSize` counts.

    void add(JitFunction function);
  };

  // Oldest first, where that is known.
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

// What `__register_frame` has given to libgcc: an item is an `.eh_frame`. Up to GCC 12 the roots are the heads of two
// lists, and from 13 of a B-tree. A word that is neither costs a read or two, and gives nothing.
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
