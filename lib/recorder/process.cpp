#include "recorder/process.hpp"

#include <sys/syscall.h>
#include <unistd.h>

#include <charconv>
#include <cstdlib>
#include <fstream>
#include <string_view>

namespace whyidle {

std::optional<int> rank_from_environment() {
  // The innermost launcher first: torchrun's workers also inherit their node's Slurm task id.
  for (const char* variable :
       {"RANK", "OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "SLURM_PROCID"}) {
    const char* value = std::getenv(variable);
    const std::string_view text = value != nullptr ? value : "";
    int rank = 0;
    const auto [end, error] = std::from_chars(text.begin(), text.end(), rank);
    if (error == std::errc() && end == text.end() && rank >= 0) {
      return rank;
    }
  }
  return std::nullopt;
}

ThreadId current_thread() noexcept {
  return static_cast<ThreadId>(syscall(SYS_gettid));  // glibc has gettid() only from 2.30.
}

std::string thread_name(ThreadId thread) {
  std::ifstream file("/proc/self/task/" + std::to_string(thread) + "/comm");
  std::string name;
  std::getline(file, name);
  return name;
}

}  // namespace whyidle
