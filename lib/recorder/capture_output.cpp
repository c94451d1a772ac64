#include "recorder/capture_output.hpp"

#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <utility>

#include "events/text.hpp"
#include "whyidle/error.hpp"

namespace whyidle {
namespace {

constexpr std::size_t kMostHeldBytes = std::size_t{4} << 20;

struct stat status_of(int descriptor) {
  struct stat status{};
  if (fstat(descriptor, &status) != 0) {
    throw Error(ErrorCode::io, std::strerror(errno));
  }
  return status;
}

}  // namespace

CaptureOutput::CaptureOutput(const Options& options, const Recording& recording,
                             std::optional<std::string> launched)
    : folder_(std::filesystem::absolute(options.output)),
      recording_(recording),
      launched_(std::move(launched)) {}

void CaptureOutput::write(const std::vector<capture::Write>& writes, bool worth_keeping) {
  if (failed()) {
    return;
  }
  try {
    if (capture_) {
      check_file();
      for (const auto& [offset, bytes] : writes) {
        write_at(offset, bytes);
      }
      return;
    }
    for (const auto& [offset, bytes] : writes) {
      held_.replace(offset, bytes.size(), bytes);
    }
    if (worth_keeping || held_.size() >= kMostHeldBytes) {
      capture_ = folder_.create_capture(recording_, launched_);
      inode_ = status_of(capture_->file.descriptor()).st_ino;
      write_at(0, std::exchange(held_, {}));
    }
  } catch (const Error& error) {
    fail(error.what());
  }
}

void CaptureOutput::fail(std::string_view why) {
  problem_ =
      fmt::format("cannot write the capture in {}: {}", printable(folder_.path().string()), why);
  held_ = {};
}

void CaptureOutput::check_file() const {
  const struct stat status = status_of(capture_ ? capture_->file.descriptor() : -1);
  // A job that closes all descriptors and opens its own files must not find our bytes in one.
  if (status.st_ino != inode_) {
    throw Error(ErrorCode::io, "the job closed the file");
  }
  if (status.st_nlink == 0) {
    throw Error(ErrorCode::io, "the file was deleted");
  }
}

void CaptureOutput::write_at(std::uint64_t offset, std::string_view bytes) const {
  while (capture_ && !bytes.empty()) {
    const ssize_t written =
        pwrite(capture_->file.descriptor(), bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (written < 0) {
      throw Error(ErrorCode::io, std::strerror(errno));
    }
    offset += static_cast<std::uint64_t>(written);
    bytes.remove_prefix(static_cast<std::size_t>(written));
  }
}

bool CaptureOutput::close() {
  return !capture_ || folder_.close_capture(*capture_);
}

}  // namespace whyidle
