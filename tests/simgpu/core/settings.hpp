#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "core/process.hpp"

namespace simgpu {

inline constexpr int kMaxDevices = 16;

/// If the fault is asked for, how many device operations (for wrap_ids, calls) precede it.
using FaultOnset = std::optional<std::uint64_t>;

struct Faults {
  FaultOnset drop;
  FaultOnset zero_timestamps;
  FaultOnset wrap_ids;
  FaultOnset late;
  FaultOnset clock_jump;
  FaultOnset fatal;
  FaultOnset busy;
  FaultOnset slow;
  FaultOnset hidden_graphs;
};

/// The SIMGPU_* variables, read at first use so that a program may still set them.
struct Settings {
  Settings();

  Nanos kernel_ns;
  int installed_devices;
  int visible_devices;  ///< After CUDA_VISIBLE_DEVICES.
  std::string log_path;
  Faults faults;
};

const Settings& settings();

}  // namespace simgpu
