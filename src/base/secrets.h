#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

// What counts as a secret, for every output. Text from the target is masked before it is cut or stored.
namespace pystack {

enum class Secrets : std::uint8_t { Masked, Shown };

constexpr std::string_view kMask = "<masked>";

// Whether this character can be part of a setting's name, such as `spark.s3.secret-key`.
bool is_in_setting_name(char next);

// Whether a variable, option or setting with this name is likely to hold a secret.
bool names_secret(std::string_view name);

// Returns the text with `kMask` in place of passwords in URLs, values that follow a secret's name or option, and API
// keys of well-known forms. Line breaks are preserved.
std::string masked(std::string_view text);

// Like `masked`, for a string literal in source code. Placeholders such as "%s" and "{password}" are left alone.
std::string masked_template(std::string_view text);

// Replaces each non-empty line of the text with `kMask`.
std::string wholly_masked(std::string_view text);

// The arguments of a command on one line, cut to `kMaxCommandLine` bytes.
constexpr std::size_t kMaxCommandLine = 200;
std::string command_text(std::span<const std::string> arguments, Secrets secrets);

}  // namespace pystack
