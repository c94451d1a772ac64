#include "recorder/run_folder.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cerrno>
#include <chrono>
#include <cstdlib>
#include <cstring>
#include <ctime>
#include <set>
#include <string_view>
#include <utility>

#include "capture_file/format.hpp"
#include "recorder/run_report.hpp"
#include "whyidle/error.hpp"

namespace whyidle {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kRunPrefix = "run-";
constexpr std::string_view kEarlierFolder = "earlier";

/// A capture that the recorder named: RUN_rankN_HOST-PID.whyidle, or RUN_HOST-PID.whyidle.
struct Entry {
  fs::path path;
  std::string run;
  std::string rank;  // "rankN", or empty.
};

std::vector<Entry> list_captures(const fs::path& folder) {
  std::vector<Entry> entries;
  std::error_code ignored;
  for (const fs::directory_entry& file : fs::directory_iterator(folder, ignored)) {
    const std::string name = file.path().filename();
    const std::size_t first = name.find('_');
    const std::size_t last = name.rfind('_');
    if (name.starts_with(kRunPrefix) && name.ends_with(capture::kExtension) &&
        first != std::string::npos) {
      entries.push_back({file.path(), name.substr(0, first),
                         last > first ? name.substr(first + 1, last - first - 1) : ""});
    }
  }
  return entries;
}

/// Never ask this of a capture that this process has open: closing it again would drop the lock.
bool is_being_written(const fs::path& path) {
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) {
    return false;
  }
  struct flock lock{.l_type = F_RDLCK, .l_whence = SEEK_SET};
  const bool has_locks = fcntl(descriptor, F_GETLK, &lock) == 0;
  close(descriptor);
  if (has_locks) {
    return lock.l_type != F_UNLCK;
  }
  // Some cluster file systems have no locks. A recorder writes several times a second.
  std::error_code ignored;
  return fs::last_write_time(path, ignored) >
         fs::file_time_type::clock::now() - std::chrono::seconds(2);
}

/// Keeps what cannot upset a file's name or the parsing of it.
std::string plain(std::string text) {
  std::erase_if(text, [](unsigned char c) { return std::isalnum(c) == 0 && c != '-'; });
  return text;
}

std::string host_name() {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  return plain(std::string(name.data(), std::strcspn(name.data(), ".")));
}

std::string group_suffix() {
  return fmt::format("-{}", getpgrp());
}

std::string choose_run(const std::vector<Entry>& live, const std::string& rank) {
  for (const Entry& other : live) {
    const bool rank_is_free = std::ranges::none_of(
        live, [&](const Entry& entry) { return entry.run == other.run && entry.rank == rank; });
    if (other.run.ends_with(group_suffix()) ||
        (!rank.empty() && !other.rank.empty() && rank_is_free)) {
      return other.run;
    }
  }
  return new_run_id();
}

/// A failure leaves the file where it was, which loses nothing.
void move_into(const fs::path& file, const fs::path& folder) {
  std::error_code ignored;
  fs::create_directories(folder, ignored);
  fs::rename(file, folder / file.filename(), ignored);
}

void set_finished_runs_aside(const fs::path& folder, const std::vector<Entry>& entries,
                             const std::set<std::string>& going) {
  std::string latest;
  for (const Entry& entry : entries) {
    if (!going.contains(entry.run)) {
      move_into(entry.path, folder / kEarlierFolder / entry.run);
      latest = std::max(latest, entry.run);
    }
  }
  if (!latest.empty()) {
    move_into(folder / kReportFile, folder / kEarlierFolder / latest);
    move_into(folder / kPageFile, folder / kEarlierFolder / latest);
    move_into(folder / kTraceFile, folder / kEarlierFolder / latest);
  }
}

/// Held while a process joins or leaves, so that exactly one is first and one is last.
LockedFile lock_folder(const fs::path& folder) {
  try {
    return {folder / ".lock", O_WRONLY | O_CREAT};
  } catch (const Error&) {
    return {};  // Another user's lock file must not keep us from recording.
  }
}

}  // namespace

void tell_launcher(std::string_view problem) noexcept {
  const char* path = std::getenv(kProblemsVariable);
  const int descriptor = path != nullptr ? open(path, O_WRONLY | O_APPEND | O_CLOEXEC) : -1;
  if (descriptor >= 0) {
    char newline = '\n';
    const std::array line{iovec{const_cast<char*>(problem.data()), problem.size()},
                          iovec{&newline, 1}};
    // The problem has been printed too.
    [[maybe_unused]] const ssize_t written = writev(descriptor, line.data(), line.size());
    close(descriptor);
  }
}

std::string new_run_id() {
  timespec now{};
  clock_gettime(CLOCK_REALTIME, &now);
  std::tm utc{};
  gmtime_r(&now.tv_sec, &utc);
  return fmt::format("{}{:04}{:02}{:02}-{:02}{:02}{:02}-{:06}{}", kRunPrefix, utc.tm_year + 1900,
                     utc.tm_mon + 1, utc.tm_mday, utc.tm_hour, utc.tm_min, utc.tm_sec,
                     now.tv_nsec / 1000, group_suffix());
}

std::optional<std::string> launched_run() {
  const char* run = std::getenv(kRunVariable);
  if (run == nullptr || !std::string_view(run).starts_with(kRunPrefix)) {
    return std::nullopt;
  }
  return plain(run);
}

LockedFile::LockedFile(const fs::path& path, int flags)
    : descriptor_(open(path.c_str(), flags | O_CLOEXEC, 0666)) {
  if (descriptor_ < 0) {
    throw Error(ErrorCode::io, std::strerror(errno));
  }
  const struct flock lock{.l_type = F_WRLCK, .l_whence = SEEK_SET};
  fcntl(descriptor_, F_SETLKW, &lock);  // Where there are no locks, go on without.
}

LockedFile::LockedFile(LockedFile&& other) noexcept
    : descriptor_(std::exchange(other.descriptor_, -1)) {}

LockedFile& LockedFile::operator=(LockedFile&& other) noexcept {
  const LockedFile old(std::move(*this));
  descriptor_ = std::exchange(other.descriptor_, -1);
  return *this;
}

LockedFile::~LockedFile() {
  if (descriptor_ >= 0) {
    close(descriptor_);
  }
}

RunFolder::Capture RunFolder::create_capture(std::optional<int> rank,
                                             const std::optional<std::string>& launched) const {
  std::error_code error;
  fs::create_directories(path_, error);
  if (error) {
    throw Error(ErrorCode::io, error.message());
  }
  const LockedFile lock = lock_folder(path_);
  const std::vector<Entry> entries = list_captures(path_);
  std::vector<Entry> live;
  std::set<std::string> going;
  for (const Entry& entry : entries) {
    if (is_being_written(entry.path)) {
      live.push_back(entry);
      going.insert(entry.run);
    }
  }
  const std::string rank_name = rank ? fmt::format("rank{}", *rank) : "";
  const std::string run = launched ? *launched : choose_run(live, rank_name);
  going.insert(run);
  set_finished_runs_aside(path_, entries, going);

  // The same name comes up again when containers share a process id, or a process records twice.
  const std::string stem =
      fmt::format("{}_{}{}{}-{}", run, rank_name, rank ? "_" : "", host_name(), getpid());
  fs::path path = path_ / fmt::format("{}{}", stem, capture::kExtension);
  for (int copy = 2; fs::exists(path, error); ++copy) {
    path = path_ / fmt::format("{}-{}{}", stem, copy, capture::kExtension);
  }
  return {run, path, LockedFile(path, O_WRONLY | O_CREAT | O_EXCL)};
}

bool RunFolder::close_capture(Capture& capture) const {
  const LockedFile lock = lock_folder(path_);
  capture.file = {};
  return std::ranges::none_of(list_captures(path_), [&](const Entry& entry) {
    return entry.run == capture.run && entry.path != capture.path && is_being_written(entry.path);
  });
}

std::vector<fs::path> RunFolder::captures_of(const std::string& run) const {
  std::vector<fs::path> paths;
  // A run that starts just as this one ends may already have set it aside.
  for (const fs::path& folder : {path_, path_ / kEarlierFolder / run}) {
    for (const Entry& entry : list_captures(folder)) {
      if (entry.run == run) {
        paths.push_back(entry.path);
      }
    }
  }
  std::ranges::sort(paths);
  return paths;
}

}  // namespace whyidle
