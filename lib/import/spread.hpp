#pragma once

#include <atomic>
#include <cstdint>
#include <filesystem>
#include <vector>

#include "import/import.hpp"
#include "import/progress.hpp"

namespace whyidle {

/// The work on one file, which needs no other.
struct FileTask {
  std::filesystem::path path;
  std::filesystem::path shown_path;  ///< What messages call it.
  std::size_t timeline_limit = 0;
  std::size_t files = 1;  ///< In the whole job. The more there are, the less is kept of each.
};

/// Adds to `bytes_read` as it goes.
FileOutcome run_task(const FileTask& task, const Options& options,
                     std::atomic<std::uint64_t>* bytes_read = nullptr);

/// Runs the tasks on all the cores that this process may use, or on as many as its memory allows.
/// The outcomes are in the order of the tasks. Only the calling thread uses `progress`.
std::vector<FileOutcome> spread_over_cores(const std::vector<FileTask>& tasks,
                                           const Options& options, Progress& progress);

}  // namespace whyidle
