#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "analysis/fixes.hpp"
#include "events/device.hpp"

namespace whyidle {

enum class Count : std::uint8_t {
  kernels,
  kernel_ns,
  sized_kernel_ns,  ///< Of kernels whose geometry is known. The next two are parts of it.
  filled_ns,
  occupied_ns,
  tensor_ns,
  plain_matmul_ns,
  half_matmul_ns,
  graph_launches,
  compiled_kernels,
  fused_optimizer_kernels,
  pageable_copies,
  pageable_bytes,
  pageable_ns,
  pinned_copies,
  pinned_bytes,
  pinned_ns,
  outward_copies,
  outward_bytes,
  outward_ns,
  collectives,
  collective_ns,
  syncs,
  input_syncs,  ///< Those that only complete a blocking copy to the device.
  allocator_calls,
  collections,
  compilations,
  checkpoints,
  optimizer_steps,
  batches,
  // Host time, whether or not the GPU's queue hid it.
  fetch_ns,
  silence_ns,
  worker_stalls,
  worker_stall_ns,
  loader_cpu_percent,  ///< A sum over the next one.
  loader_cpu_samples,
};

inline constexpr std::size_t kCounts = static_cast<std::size_t>(Count::loader_cpu_samples) + 1;

struct GaugeReadings {
  std::int64_t sum = 0;
  std::int64_t count = 0;
  std::int64_t peak = 0;
};

/// Of several things with names, the one that took longest at one go.
struct Longest {
  NameId name = 0;
  Nanos duration_ns = -1;

  void offer(const Longest& other) { *this = other.duration_ns > duration_ns ? other : *this; }
};

/// The evidence for findings and predictions. It adds up over pieces, steps and devices.
struct Tally {
  PerFix replayed;
  std::array<std::int64_t, kCounts> counts{};
  std::array<GaugeReadings, kGauges> gauges{};
  Longest loader;
  Longest optimizer;
  Longest checkpoint;

  std::int64_t& operator[](Count count) { return counts[static_cast<std::size_t>(count)]; }
  std::int64_t operator[](Count count) const { return counts[static_cast<std::size_t>(count)]; }

  Tally& operator+=(const Tally& other) {
    replayed = replayed + other.replayed;
    for (std::size_t i = 0; i < kCounts; ++i) {
      counts[i] += other.counts[i];
    }
    for (std::size_t i = 0; i < kGauges; ++i) {
      gauges[i] = {gauges[i].sum + other.gauges[i].sum, gauges[i].count + other.gauges[i].count,
                   std::max(gauges[i].peak, other.gauges[i].peak)};
    }
    loader.offer(other.loader);
    optimizer.offer(other.optimizer);
    checkpoint.offer(other.checkpoint);
    return *this;
  }
};

}  // namespace whyidle
