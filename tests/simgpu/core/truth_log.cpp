#include "core/truth_log.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <string>

#include "core/context.hpp"
#include "core/settings.hpp"
#include "core/timeline.hpp"

namespace simgpu {
namespace {

constexpr std::size_t kFlushBytes = 65536;

[[noreturn]] void fail_to_write() {
  fail("cannot write SIMGPU_LOG " + settings().log_path + ": " + std::strerror(errno));
}

void flush_at_exit() {
  // A forked child holds a copy of its parent's lines, and perhaps of a locked mutex.
  if (driver_status() == CUDA_SUCCESS) {
    const std::lock_guard lock(device_mutex());
    flush_log();
  }
}

/// Processes share the file: each appends whole lines in single writes.
struct Log {
  Log() : file(open(settings().log_path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0644)) {
    if (file < 0) {
      fail_to_write();
    }
    std::atexit(flush_at_exit);
  }

  int file;
  pid_t process = getpid();
  std::string lines;
};

const char* kind_name(const Operation& operation) {
  if (operation.kind != OperationKind::copy) {
    return operation.kind == OperationKind::kernel ? "kernel" : "memset";
  }
  if (operation.from.kind != MemoryKind::device) {
    return operation.from.kind == MemoryKind::pinned ? "h2d_pinned" : "h2d_pageable";
  }
  if (operation.to.kind != MemoryKind::device) {
    return operation.to.kind == MemoryKind::pinned ? "d2h_pinned" : "d2h_pageable";
  }
  return operation.is_peer_copy() ? "peer" : "d2d";
}

}  // namespace

void log_operation(const Operation& operation, Nanos start_ns, Nanos end_ns) {
  if (settings().log_path.empty()) {
    return;
  }
  auto& log = immortal<Log>();
  const auto add_number = [&](auto number) { (log.lines += std::to_string(number)) += '\t'; };
  add_number(log.process);
  (log.lines += kind_name(operation)) += '\t';
  add_number(operation.device);
  add_number(operation.stream);
  add_number(operation.correlation);
  add_number(start_ns);
  add_number(end_ns);
  add_number(operation.bytes);
  for (const char letter : std::string_view(operation.name)) {
    log.lines += letter == '\t' || letter == '\n' ? ' ' : letter;
  }
  log.lines += '\n';
  if (log.lines.size() >= kFlushBytes) {
    flush_log();
  }
}

void flush_log() {
  if (settings().log_path.empty()) {
    return;
  }
  auto& log = immortal<Log>();
  if (!log.lines.empty() && write(log.file, log.lines.data(), log.lines.size()) < 0) {
    fail_to_write();
  }
  log.lines.clear();
}

}  // namespace simgpu
