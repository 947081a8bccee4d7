#pragma once

#include "cli/generate/outline.h"

// Each function returns a script that can be sourced, or installed in the shell's completion folder.
namespace pystack::cli {

std::string bash_completions(const Outline& outline);
std::string zsh_completions(const Outline& outline);
std::string fish_completions(const Outline& outline);

}  // namespace pystack::cli
