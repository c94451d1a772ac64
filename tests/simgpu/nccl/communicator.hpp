#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>

#include "core/memory.hpp"

namespace simgpu {

/// ncclUniqueId. It holds the path of the file in which the ranks meet.
struct UniqueId {
  char path[128];
};

UniqueId make_unique_id();

/// What one rank brings to one collective.
struct Contribution {
  std::atomic<std::uint64_t> number;  ///< Written last. Collectives count from 1.
  Nanos arrival_ns;
  alignas(8) std::byte bytes[kMaxMovedBytes];
};

/// One rank's view of a group of processes on this machine. It meets with the device locked.
class Communicator {
 public:
  /// Blocks until every rank has joined. The mapping stays for good: queued work may outlive us.
  Communicator(const UniqueId& id, int size, int rank);

  int size() const { return size_; }
  int rank() const { return rank_; }
  /// The same on all ranks.
  std::uint64_t hash() const { return hash_; }

  std::uint64_t next_number() { return ++started_; }
  /// Makes this rank's arrival known. Empty until all ranks have arrived; then their contributions,
  /// in rank order and valid until the next call.
  std::span<const Contribution> meet(std::uint64_t number, Nanos arrival_ns,
                                     std::span<const std::byte> input);

 private:
  int size_;
  int rank_;
  std::uint64_t hash_;
  /// Two rows of `size_`, used in turn: no rank can be more than one collective ahead of another.
  Contribution* rows_ = nullptr;
  std::uint64_t started_ = 0;
  std::uint64_t finished_ = 0;
};

}  // namespace simgpu
