#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

// What counts as a secret, for every output. Text from the target is masked before it is cut or stored.
namespace pystack {

enum class Secrets : std::uint8_t { Masked, Shown };

constexpr std::string_view kMask = "<masked>";

// Whether a name such as `spark.s3.secret-key` may hold this.
bool is_in_setting_name(char next);

// Whether what stands under this name is likely a secret.
bool names_secret(std::string_view name);

// The text with `kMask` for the password of a URL, for the value after a secret's name or option, and for the
// well-known forms of keys. It keeps its line ends.
std::string masked(std::string_view text);

// The same for a string in source code, where "%s" and "{password}" only stand for a value.
std::string masked_template(std::string_view text);

// `kMask` in place of each line of the text.
std::string wholly_masked(std::string_view text);

// The arguments of a command on one line, cut to `kMaxCommandLine` bytes.
constexpr std::size_t kMaxCommandLine = 200;
std::string command_text(std::span<const std::string> arguments, Secrets secrets);

}  // namespace pystack
