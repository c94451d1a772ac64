#pragma once

#include <cstddef>
#include <cstdint>

namespace simgpu {

/// The NVTX range that NCCL 2.25 and later keeps open during a call, with its payload.
class NcclRange {
 public:
  /// The values are NCCL's schema numbers.
  enum class Call : std::uint8_t {
    all_gather = 4,
    all_reduce = 5,
    broadcast = 6,
    reduce_scatter = 7,
  };

  /// `bytes` is per rank. `argument` is the reduction or the root.
  NcclRange(Call call, std::uint64_t communicator_hash, std::size_t bytes, int argument);
  ~NcclRange();
  NcclRange(const NcclRange&) = delete;
  NcclRange& operator=(const NcclRange&) = delete;
};

}  // namespace simgpu
