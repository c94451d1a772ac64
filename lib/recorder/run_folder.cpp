#include "recorder/run_folder.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <cstdlib>
#include <ctime>
#include <map>
#include <string_view>
#include <thread>
#include <utility>

#include "capture_file/chunk_stream.hpp"
#include "events/report_files.hpp"
#include "recorder/capture_name.hpp"
#include "recorder/launcher.hpp"
#include "whyidle/error.hpp"

namespace whyidle {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kEarlierFolder = "earlier";

/// A recorder writes at least every two seconds, and a file server may be slow to show it.
constexpr std::chrono::seconds kLongestSilence{10};
/// How long after a run's last write a rank that it lacks still joins it, if nothing but the look
/// of the job says that they belong together.
constexpr std::chrono::seconds kLatestArrival{60};

enum class Activity : std::uint8_t { ended, recent, locked };

bool was_written_within(const fs::path& path, std::chrono::seconds time) {
  std::error_code absent;
  return fs::last_write_time(path, absent) > fs::file_time_type::clock::now() - time;
}

/// Never ask this of a capture that this process has open: closing it again would drop the lock.
Activity activity_of(const CaptureName& name) {
  const std::optional<bool> locked = is_locked(name.path);
  if (locked == true) {
    return Activity::locked;
  }
  // Some cluster file systems have no locks, and some only within each node.
  const bool is_recent = !(locked.has_value() && name.is_of_this_host()) &&
                         was_written_within(name.path, kLongestSilence) &&
                         !capture::has_trailer(name.path);
  return is_recent ? Activity::recent : Activity::ended;
}

std::string group_suffix() {
  return fmt::format("-{}", getpgrp());
}

/// The captures at the top of the folder, as a process that is about to add its own sees them.
class Survey {
 public:
  Survey(const fs::path& folder, const CaptureName& own) : folder_(folder), own_(own) {
    for (CaptureName& name : list_captures(folder)) {
      runs_[name.run].push_back(std::move(name));
    }
  }

  /// The latest run that has other ranks of this job, and lacks this one.
  [[nodiscard]] std::optional<std::string> run_of_job() const {
    for (auto run = runs_.rbegin(); run != runs_.rend() && !own_.job.empty(); ++run) {
      const auto is_open_to_us = [&](const CaptureName& other) {
        return other.job == own_.job &&
               (own_.job.starts_with('j') || was_written_within(other.path, kLatestArrival) ||
                activity_of(other) != Activity::ended);
      };
      std::error_code ignored;
      if (!has_own_rank(run->second) && std::ranges::any_of(run->second, is_open_to_us) &&
          !fs::exists(folder_ / kEarlierFolder / run->first, ignored)) {
        return run->first;
      }
    }
    return std::nullopt;
  }

  /// For a process that no launcher speaks for.
  [[nodiscard]] std::optional<std::string> run_of_neighbours() const {
    for (const auto& [run, names] : runs_) {
      const bool lacks_rank = !own_.rank.empty() && !names.front().rank.empty() &&
                              names.front().job == own_.job && !has_own_rank(names);
      if ((run.ends_with(group_suffix()) || lacks_rank) && is_going(names)) {
        return run;
      }
    }
    return std::nullopt;
  }

  [[nodiscard]] bool has(const std::string& run) const { return runs_.contains(run); }

  [[nodiscard]] std::vector<CaptureName> of_ended_runs() const {
    std::vector<CaptureName> ended;
    for (const auto& [run, names] : runs_) {
      if (!is_going(names)) {
        ended.insert(ended.end(), names.begin(), names.end());
      }
    }
    return ended;
  }

 private:
  [[nodiscard]] bool has_own_rank(const std::vector<CaptureName>& names) const {
    return std::ranges::count(names, own_.rank, &CaptureName::rank) > 0;
  }

  [[nodiscard]] bool is_going(const std::vector<CaptureName>& names) const {
    // A job that is restarted at once has left captures on other nodes that only look alive.
    const bool is_restarted =
        !own_.job.empty() && std::ranges::any_of(names, [&](const auto& name) {
          return name.job == own_.job && name.rank == own_.rank &&
                 activity_of(name) == Activity::ended;
        });
    return std::ranges::any_of(names, [&](const CaptureName& name) {
      return activity_of(name) >= (is_restarted ? Activity::locked : Activity::recent);
    });
  }

  const fs::path& folder_;
  const CaptureName& own_;
  std::map<std::string, std::vector<CaptureName>> runs_;
};

/// Whether other nodes may have ranks of this job.
bool may_span_nodes(const Recording& recording) {
  const char* local_size = std::getenv("LOCAL_WORLD_SIZE");
  return local_size == nullptr || local_size != std::to_string(recording.world_size.value_or(0));
}

std::optional<std::string> run_to_join(const Survey& survey, const Recording& recording,
                                       const std::optional<std::string>& launched) {
  if (!launched) {
    const auto run = survey.run_of_job();
    return run ? run : survey.run_of_neighbours();
  }
  if (auto run = joined_run()) {
    return run;
  }
  if (survey.has(*launched)) {
    return launched;
  }
  // The launcher must be able to learn where the capture went.
  return can_announce_capture() && may_span_nodes(recording) ? survey.run_of_job() : std::nullopt;
}

/// A failure leaves the file where it was, which loses nothing.
void move_into(const fs::path& file, const fs::path& folder) {
  std::error_code ignored;
  fs::create_directories(folder, ignored);
  fs::rename(file, folder / file.filename(), ignored);
}

void set_aside(const fs::path& folder, const std::vector<CaptureName>& names) {
  std::string latest;
  for (const CaptureName& name : names) {
    move_into(name.path, folder / kEarlierFolder / name.run);
    latest = std::max(latest, name.run);
  }
  if (!latest.empty()) {
    move_into(folder / kReportFile, folder / kEarlierFolder / latest);
    move_into(folder / kPageFile, folder / kEarlierFolder / latest);
    move_into(folder / kTraceFile, folder / kEarlierFolder / latest);
  }
}

/// Held while a process starts a run or leaves one, so that one is first and one is last. It is a
/// folder, which every file system makes atomically. A process that cannot get it soon goes on
/// without: at worst, ranks then differ in their run's id, or two write the same report.
class Turn {
 public:
  explicit Turn(const fs::path& folder) : path_(folder / ".turn") {
    constexpr std::chrono::milliseconds kPause{5};
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(1);
    while (!(is_held_ = mkdir(path_.c_str(), 0777) == 0) && errno == EEXIST) {
      if (std::chrono::steady_clock::now() >= deadline) {
        is_held_ = !was_written_within(path_, kLongestSilence);  // Its holder was killed.
        return;
      }
      std::this_thread::sleep_for(kPause);
    }
  }
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;
  ~Turn() {
    if (is_held_) {
      rmdir(path_.c_str());
    }
  }

 private:
  fs::path path_;
  bool is_held_ = false;
};

}  // namespace

std::string new_run_id() {
  timespec now{};
  clock_gettime(CLOCK_REALTIME, &now);
  std::tm utc{};
  gmtime_r(&now.tv_sec, &utc);
  return fmt::format("{}{:04}{:02}{:02}-{:02}{:02}{:02}-{:06}{}", kRunPrefix, utc.tm_year + 1900,
                     utc.tm_mon + 1, utc.tm_mday, utc.tm_hour, utc.tm_min, utc.tm_sec,
                     now.tv_nsec / 1000, group_suffix());
}

RunFolder::Capture RunFolder::create_capture(const Recording& recording,
                                             const std::optional<std::string>& launched) const {
  std::error_code error;
  fs::create_directories(path_, error);
  if (error) {
    throw Error(ErrorCode::io, error.message());
  }
  CaptureName own = CaptureName::own(recording);
  std::optional<Turn> turn;
  std::optional<std::string> run = run_to_join(Survey(path_, own), recording, launched);
  if (!run) {
    turn.emplace(path_);
    const Survey survey(path_, own);
    run = run_to_join(survey, recording, launched);
    if (!run) {
      set_aside(path_, survey.of_ended_runs());
    }
  }
  own.run = run ? *run : launched.value_or(new_run_id());
  own.place_in(path_);
  Capture capture{own.run, own.path, LockedFile(own.path, O_WRONLY | O_CREAT | O_EXCL)};
  if (launched) {
    announce_capture(own.path.filename().string());
  }
  return capture;
}

bool RunFolder::close_capture(Capture& capture) const {
  if (launched_run() == capture.run) {  // Then no process of the job writes the report.
    capture.file = {};
    return false;
  }
  const Turn turn(path_);
  capture.file = {};
  return std::ranges::none_of(list_captures(path_), [&](const CaptureName& name) {
    return name.run == capture.run && name.path != capture.path &&
           activity_of(name) != Activity::ended;
  });
}

std::vector<std::string> RunFolder::unfinished_of(const std::string& run) const {
  std::vector<std::string> names;
  for (const CaptureName& name : list_captures(path_)) {
    if (name.run == run && activity_of(name) != Activity::ended) {
      names.push_back(name.path.filename());
    }
  }
  return names;
}

std::vector<fs::path> RunFolder::captures_of(const std::string& run) const {
  std::vector<fs::path> paths;
  // A run that starts just as this one ends may already have set it aside.
  for (const fs::path& folder : {path_, path_ / kEarlierFolder / run}) {
    for (const CaptureName& entry : list_captures(folder)) {
      if (entry.run == run) {
        paths.push_back(entry.path);
      }
    }
  }
  std::ranges::sort(paths);
  return paths;
}

}  // namespace whyidle
