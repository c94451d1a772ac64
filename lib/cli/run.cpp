// `whyidle run`: starts a job with the preload library, then reports on what it recorded.
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "cli/job.hpp"
#include "cli/option_flags.hpp"
#include "cli/preload_path.hpp"
#include "cli/verb.hpp"
#include "events/text.hpp"
#include "import/whole_job.hpp"
#include "recorder/launcher.hpp"
#include "recorder/options.hpp"
#include "recorder/run_folder.hpp"
#include "recorder/run_report.hpp"

namespace whyidle {
namespace {

namespace fs = std::filesystem;

struct RunArguments {
  OptionFlags flags;
  std::vector<std::string> command;
};

/// A temporary file that the job's processes add lines to. `variable` tells them where it is.
class Mailbox {
 public:
  explicit Mailbox(const char* variable) {
    std::error_code ignored;
    path_ = fs::temp_directory_path(ignored) / "whyidle-XXXXXX";
    if (const int descriptor = mkstemp(path_.data()); descriptor >= 0) {
      close(descriptor);
      setenv(variable, fs::absolute(path_).c_str(), 1);
    } else {
      path_.clear();
      unsetenv(variable);
    }
  }
  Mailbox(const Mailbox&) = delete;
  Mailbox& operator=(const Mailbox&) = delete;
  ~Mailbox() { unlink(path_.c_str()); }

  [[nodiscard]] std::string first_line() const {
    std::ifstream file(path_);
    std::string line;
    std::getline(file, line);
    return line;
  }

 private:
  std::string path_;
};

void prepend(const char* variable, const std::string& entry) {
  const char* rest = std::getenv(variable);
  const std::string value = rest != nullptr && *rest != '\0' ? entry + ":" + rest : entry;
  setenv(variable, value.c_str(), 1);
}

void prepare_environment(Options options, const std::string& run) {
  for (const auto& [variable, entry] : preload_entries(find_preload_library())) {
    prepend(variable.c_str(), entry);
  }
  options.output = fs::absolute(options.output);  // The job may change its folder.
  for (const OptionInfo& option : all_options()) {
    setenv(option.variable().c_str(), option.get(options).c_str(), 1);
  }
  setenv(kRunVariable, run.c_str(), 1);
}

bool can_write_in(const fs::path& folder) {
  std::error_code ignored;
  fs::path existing = fs::absolute(folder);
  while (!fs::exists(existing, ignored) && existing.has_relative_path()) {
    existing = existing.parent_path();
  }
  return fs::is_directory(existing, ignored) && access(existing.c_str(), W_OK | X_OK) == 0;
}

std::string why_nothing_was_recorded() {
  const char* injection = std::getenv("CUDA_INJECTION64_PATH");
  if (injection != nullptr && *injection != '\0' &&
      fs::path(injection).filename() != "libwhyidle.so") {
    return fmt::format("CUDA_INJECTION64_PATH names another tool, {}. Unset it.", injection);
  }
  return "The job ran nothing on a GPU, or started CUDA where "
         "LD_PRELOAD does not reach: in a container, on another host, or under sudo.";
}

/// Where the run has ranks that other nodes launched, the last node to finish writes its report.
void report_on_captures(Options options, const std::string& run, std::vector<fs::path> captures,
                        bool may_leave) {
  // The captures have the steps and phases as the job's processes were told to name them.
  options.step_range.clear();
  options.phase.clear();
  const bool kept_all = std::exchange(options.keep, "some") == "all";  // The live report's steps.
  const fs::path folder = captures.back().parent_path();
  const std::vector<std::string> own = launched_captures();
  const auto is_foreign = [&](const std::string& name) {
    return !own.empty() && std::ranges::count(own, name) == 0;
  };
  const std::vector<std::string> unfinished = RunFolder(options.output).unfinished_of(run);
  const auto analyze = [&](std::size_t events) {
    Progress progress(true);
    return analyze_job(captures, options, {.timeline_limit = events}, progress);
  };
  if (may_leave && std::ranges::any_of(unfinished, is_foreign)) {
    std::erase_if(captures, [&](const fs::path& path) {
      return std::ranges::count(unfinished, path.filename().string()) > 0;
    });
    std::cerr << leave_run_report(folder, analyze(0).report,
                                  "Other ranks are still recording. The last to finish writes the "
                                  "report.");
    return;
  }
  const WholeJob job = analyze(kept_all ? kKeepAllTimelineLimit : kRunTimelineLimit);
  std::cerr << write_run_report(folder, job.report, job.ranks);
}

void report_on(const Options& options, const std::string& run, int status,
               const std::string& problem) {
  const fs::path& output = options.output;
  std::vector<fs::path> captures = RunFolder(output).captures_of(run);
  if (!captures.empty()) {
    // After a failure, captures on other nodes may only look alive.
    report_on_captures(options, run, std::move(captures), status == 0);
  } else if (!problem.empty()) {
    std::cerr << "whyidle: nothing was recorded: " << printable(problem) << '\n';
  } else if (can_write_in(output)) {  // Otherwise the job has said so, and printed its summary.
    std::cerr << "whyidle: nothing was recorded. " << printable(why_nothing_was_recorded()) << '\n';
  }
}

int run(const RunArguments& arguments) {
  const Options options = arguments.flags.choose();
  const std::string run_id = new_run_id();
  prepare_environment(options, run_id);
  const Mailbox problems(kProblemsVariable);
  const Mailbox captures(kCapturesVariable);
  const JobResult job = run_job(arguments.command);
  if (!job.problem.empty()) {
    std::cerr << "whyidle: " << printable(job.problem) << '\n';
  }
  try {
    if (job.started) {
      report_on(options, joined_run().value_or(run_id), job.status, problems.first_line());
    }
  } catch (const std::exception& error) {
    // Not rethrown: the exit status is the job's, whatever becomes of the report.
    std::cerr << "whyidle: no report: " << printable(error.what()) << '\n';
  }
  return job.status;
}

}  // namespace

Verb run_verb() {
  const auto arguments = std::make_shared<RunArguments>();
  Verb verb{.name = "run",
            .help = "Run a job, then say why its GPU waited: whyidle run -- python train.py",
            .run = [arguments] { return run(*arguments); }};
  arguments->flags.declare(verb, false);
  verb.arguments.push_back(
      {"command", "", "The job and its arguments, after --", &arguments->command});
  return verb;
}

}  // namespace whyidle
