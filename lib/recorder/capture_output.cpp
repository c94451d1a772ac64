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

CaptureOutput::CaptureOutput(const Options& options, std::optional<int> rank,
                             std::optional<std::string> launched)
    : folder_(std::filesystem::absolute(options.output)),
      rank_(rank),
      launched_(std::move(launched)),
      limit_mib_(options.max_capture_mib) {}

void CaptureOutput::append(std::string_view bytes, bool worth_keeping) {
  if (failed()) {
    return;
  }
  pending_ += bytes;
  if (!capture_ && !worth_keeping && pending_.size() < kMostHeldBytes) {
    return;
  }
  try {
    if (!capture_) {
      capture_ = folder_.create_capture(rank_, launched_);
      inode_ = status_of(capture_->file.descriptor()).st_ino;
    }
    write_pending();
  } catch (const Error& error) {
    problem_ = fmt::format("cannot write the capture in {}: {}", printable(folder_.path().string()),
                           error.what());
  }
  pending_ = {};
}

void CaptureOutput::write_pending() {
  const int descriptor = capture_ ? capture_->file.descriptor() : -1;
  const struct stat status = status_of(descriptor);
  // A job that closes all descriptors and opens its own files must not find our bytes in one.
  if (status.st_ino != inode_) {
    throw Error(ErrorCode::io, "the job closed the file");
  }
  if (status.st_nlink == 0) {
    throw Error(ErrorCode::io, "the file was deleted");
  }
  const std::uint64_t room_bytes = (limit_mib_ << 20) - written_bytes_;
  std::string_view rest = std::string_view(pending_).substr(0, room_bytes);
  written_bytes_ += rest.size();
  while (!rest.empty()) {
    const ssize_t written = write(descriptor, rest.data(), rest.size());
    if (written < 0) {
      throw Error(ErrorCode::io, std::strerror(errno));
    }
    rest.remove_prefix(static_cast<std::size_t>(written));
  }
  if (pending_.size() > room_bytes) {
    throw Error(ErrorCode::io,
                fmt::format("it has reached {} MiB (see --max-capture-mib)", limit_mib_));
  }
}

bool CaptureOutput::close() {
  return !capture_ || folder_.close_capture(*capture_);
}

}  // namespace whyidle
