#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// What `whyidle run` and the processes of its job tell each other.
namespace whyidle {

/// What to put at the front of which of the dynamic loader's variables, to preload `library`.
std::map<std::string, std::string> preload_entries(const std::filesystem::path& library);

/// Set by `whyidle run`: the run that the job's processes belong to, and that it will report on.
inline constexpr const char* kRunVariable = "WHYIDLE_RUN_ID";

/// Set by `whyidle run`: a file in which the job's processes say why they recorded nothing.
inline constexpr const char* kProblemsVariable = "WHYIDLE_RUN_PROBLEMS";

/// Adds a line to that file, if there is one.
void tell_launcher(std::string_view problem) noexcept;

/// Set by `whyidle run`: a file in which the job's processes list the names of their captures.
inline constexpr const char* kCapturesVariable = "WHYIDLE_RUN_CAPTURES";

/// Whether this process could add to that file. Under srun it is on another node.
bool can_announce_capture();

/// Adds a name to that file, if there is one.
void announce_capture(std::string_view name) noexcept;

/// The names in that file, if there is one.
std::vector<std::string> launched_captures();

/// The run that the first of them belongs to. That is another node's if its ranks came first.
std::optional<std::string> joined_run();

/// The run that `whyidle run` named, if it launched this process.
std::optional<std::string> launched_run();

}  // namespace whyidle
