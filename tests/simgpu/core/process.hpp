#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

namespace simgpu {

/// Nanoseconds on CLOCK_MONOTONIC, which all processes of a machine share.
using Nanos = std::int64_t;
inline constexpr Nanos kMicrosecond = 1'000;
inline constexpr Nanos kMillisecond = 1'000'000;
inline constexpr Nanos kSecond = 1'000'000'000;
/// A time that depends on something yet to happen. It is later than any other.
inline constexpr Nanos kUnknown = INT64_MAX;

Nanos now_ns();
void sleep_until(Nanos time_ns);
void sleep_for(Nanos duration_ns);

/// The kernel's id of the calling thread.
std::uint32_t system_thread_id();

/// Starts a thread that receives no signals and is never joined.
void start_thread(const char* name, std::function<void()> body);

/// Prints "simgpu: PROBLEM" and aborts.
[[noreturn]] void fail(std::string_view problem);
[[noreturn]] void fail_unsimulated(const char* entry_point);

/// The process's one T. It is never destroyed, because programs call CUDA while they exit.
template <class T>
T& immortal() {
  static T* const instance = new T;
  return *instance;
}

}  // namespace simgpu
