#pragma once

#include <cstdint>
#include <mutex>

#include "core/process.hpp"

namespace simgpu {

using ClockFunction = std::uint64_t (*)();

/// A straight line from the device's time to the client's timestamps.
struct Conversion {
  Nanos origin_ns = 0;
  std::uint64_t origin_timestamp = 0;
  double ticks_per_ns = 1;
  Nanos jump_at_ns = kUnknown;

  std::uint64_t operator()(Nanos time_ns) const;
};

/// The clock of the records: CLOCK_REALTIME, or the client's, which may count in any unit.
class RecordClock {
 public:
  RecordClock() { use(nullptr); }

  /// Null means the default.
  void use(ClockFunction function);
  /// The clock_jump fault: from now on, timestamps are a minute ahead.
  void jump();
  /// Reads the client's clock anew.
  Conversion conversion();

 private:
  std::mutex mutex_;
  ClockFunction function_ = nullptr;
  Conversion line_;
};

}  // namespace simgpu
