#pragma once

#include "cli/generate/outline.h"

// Each gives a script that can be sourced, or put where the shell looks for it.
namespace pystack::cli {

std::string bash_completions(const Outline& outline);
std::string zsh_completions(const Outline& outline);
std::string fish_completions(const Outline& outline);

}  // namespace pystack::cli
