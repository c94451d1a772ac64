#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "events/recording.hpp"

namespace whyidle {

/// Set by `whyidle run`: the run that the job's processes belong to, and that it will report on.
inline constexpr const char* kRunVariable = "WHYIDLE_RUN_ID";

/// Set by `whyidle run`: a file in which the job's processes say why they recorded nothing.
inline constexpr const char* kProblemsVariable = "WHYIDLE_RUN_PROBLEMS";

/// Adds a line to that file, if there is one.
void tell_launcher(std::string_view problem) noexcept;

/// Set by `whyidle run`: a file in which the job's processes list the names of their captures.
inline constexpr const char* kCapturesVariable = "WHYIDLE_RUN_CAPTURES";

/// The names in that file, if there is one.
std::vector<std::string> launched_captures();

/// The run that the first of them belongs to. That is another node's if its ranks came first.
std::optional<std::string> joined_run();

/// An id for a run that starts now.
std::string new_run_id();

/// The run that `whyidle run` named, if it launched this process.
std::optional<std::string> launched_run();

/// An open file, on which this process holds the lock that marks it as in use.
/// The lock is POSIX's: a forked child does not inherit it, and it ends however the process ends.
class LockedFile {
 public:
  LockedFile() = default;
  /// Opens with `flags`. Throws Error.
  LockedFile(const std::filesystem::path& path, int flags);
  LockedFile(LockedFile&& other) noexcept;
  LockedFile& operator=(LockedFile&& other) noexcept;
  ~LockedFile();

  /// -1 if no file is open.
  [[nodiscard]] int descriptor() const { return descriptor_; }

 private:
  int descriptor_ = -1;
};

/// The output folder, which processes, nodes and successive runs share. A capture's name begins
/// with its run's id. The latest run lies at the top, and each one before it in earlier/RUN. No
/// process waits for another for more than a second.
class RunFolder {
 public:
  struct Capture {
    std::string run;
    std::filesystem::path path;
    LockedFile file;
  };

  explicit RunFolder(std::filesystem::path path) : path_(std::move(path)) {}

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }

  /// Creates the folder and this process's capture, and sets finished runs aside. Throws Error.
  /// A rank joins the run of its job's other ranks. Failing that, a process joins the run that
  /// `launched` names, or one that is still going in its process group, or starts its own.
  [[nodiscard]] Capture create_capture(const Recording& recording,
                                       const std::optional<std::string>& launched) const;

  /// Closes the capture. True if no other process of its run is still recording.
  bool close_capture(Capture& capture) const;

  /// The names of the run's captures that are still being written. Never ask this while this
  /// process has one of them open.
  [[nodiscard]] std::vector<std::string> unfinished_of(const std::string& run) const;

  /// The run's captures, by name.
  [[nodiscard]] std::vector<std::filesystem::path> captures_of(const std::string& run) const;

 private:
  std::filesystem::path path_;
};

}  // namespace whyidle
