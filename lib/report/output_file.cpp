#include "report/output_file.hpp"

#include <fmt/format.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <fstream>
#include <iostream>
#include <system_error>

#include "events/text.hpp"
#include "whyidle/error.hpp"

namespace whyidle {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void fail(const fs::path& path, int error_number) {
  throw Error(ErrorCode::io, fmt::format("cannot write {}: {}", printable(path.string()),
                                         std::generic_category().message(error_number)));
}

void fill(const fs::path& file, const fs::path& shown_as,
          const std::function<void(std::ostream&)>& write) {
  std::ofstream out(file, std::ios::binary);
  if (out) {
    out.imbue(std::locale::classic());
    write(out);
    out.close();
  }
  if (!out) {
    fail(shown_as, errno);
  }
}

}  // namespace

void write_output(const fs::path& path, const std::function<void(std::ostream&)>& write) {
  if (path == "-") {
    write(std::cout);
    if (!std::cout.flush()) {
      fail("to standard output", errno);
    }
    return;
  }
  std::error_code error;
  const fs::file_status status = fs::symlink_status(path, error);
  if (fs::exists(status) && !fs::is_regular_file(status)) {
    fill(path, path, write);  // A pipe, a device or a link must stay what it is.
    return;
  }
  const fs::path draft = fmt::format("{}.{}.tmp", path.string(), syscall(SYS_gettid));
  try {
    fill(draft, path, write);
    fs::rename(draft, path, error);
    if (error) {
      fail(path, error.value());
    }
  } catch (...) {
    fs::remove(draft, error);
    throw;
  }
}

}  // namespace whyidle
