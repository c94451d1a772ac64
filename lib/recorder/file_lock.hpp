#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <filesystem>
#include <optional>

namespace whyidle {

/// Whether another process has the file as a LockedFile. Nothing if its file system has no locks.
/// Never ask this of a file that this process has locked: closing it again would drop the lock.
inline std::optional<bool> is_locked(const std::filesystem::path& path) {
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) {
    return false;
  }
  struct flock lock{.l_type = F_RDLCK, .l_whence = SEEK_SET};
  const bool has_locks = fcntl(descriptor, F_GETLK, &lock) == 0;
  close(descriptor);
  return has_locks ? std::optional(lock.l_type != F_UNLCK) : std::nullopt;
}

}  // namespace whyidle
