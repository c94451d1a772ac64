#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <vector>

namespace simgpu {

/// NCCL's numbers for the layouts of its payloads.
enum class Schema : std::uint8_t {
  init_rank = 0,
  init_all = 1,
  all_gather = 4,
  all_reduce = 5,
  broadcast = 6,
  reduce_scatter = 7,
  reduce = 8,
  send = 9,
  receive = 10,
  init_rank_config = 11,
  init_rank_scalable = 12,
  split = 13,
  all_to_all = 16,
  gather = 17,
};

/// Every payload is some 64-bit fields, then some ints, then garbage up to a multiple of 8 bytes.
struct Payload {
  Payload() = default;
  Payload(Schema layout, std::initializer_list<std::uint64_t> wide,
          std::initializer_list<int> narrow);

  Schema schema{};
  std::vector<std::uint64_t> words;
};

/// The NVTX range that NCCL 2.25 and later keeps open during a call.
class NcclRange {
 public:
  /// `function` must live as long as the process.
  explicit NcclRange(const char* function, const Payload& payload = {});
  ~NcclRange();
  NcclRange(const NcclRange&) = delete;
  NcclRange& operator=(const NcclRange&) = delete;

  /// For what is known only when the call ends.
  void close_with(Payload payload) { closing_ = std::move(payload); }

 private:
  Payload closing_;
};

}  // namespace simgpu
