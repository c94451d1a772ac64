#include "core/memory.hpp"

#include <sys/mman.h>

#include <array>
#include <cstring>
#include <map>
#include <mutex>
#include <optional>
#include <string>

#include "core/context.hpp"
#include "core/hardware.hpp"
#include "core/settings.hpp"
#include "core/streams.hpp"

namespace simgpu {
namespace {

/// A fixed time plus a time per byte. One byte per nanosecond is 1 GB/s.
struct Cost {
  Nanos fixed_ns;
  std::size_t bytes_per_ns;

  Nanos of(std::size_t bytes) const { return fixed_ns + static_cast<Nanos>(bytes / bytes_per_ns); }
};

constexpr Cost kPageableCopy{2 * kMicrosecond, 6};
constexpr Cost kPinnedCopy{2 * kMicrosecond, 24};
constexpr Cost kPeerCopy{4 * kMicrosecond, 200};
constexpr Cost kWithinDevice{2 * kMicrosecond, 700};
constexpr Cost kDeviceAllocation{150 * kMicrosecond, 500};
constexpr Cost kPinnedAllocation{300 * kMicrosecond, 4};

/// The driver takes a pageable source up to this size along with the command, and returns.
constexpr std::size_t kMaxInlineBytes = std::size_t{64} << 10;

struct Block {
  std::size_t bytes = 0;
  Place place;
  bool is_ours = true;  ///< False for the program's own memory that it has pinned.
};

class Blocks {
 public:
  bool add(const void* address, const Block& block) {
    const std::lock_guard lock(mutex_);
    if (block.place.kind == MemoryKind::device) {
      std::size_t& used = used_bytes_[block.place.device];
      if (block.bytes > kDeviceBytes - used) {
        return false;
      }
      used += block.bytes;
    }
    return blocks_.emplace(static_cast<const char*>(address), block).second;
  }

  std::optional<Block> remove(const void* address, bool is_ours) {
    const std::lock_guard lock(mutex_);
    const auto found = blocks_.find(static_cast<const char*>(address));
    if (found == blocks_.end() || found->second.is_ours != is_ours) {
      return std::nullopt;
    }
    const Block block = found->second;
    blocks_.erase(found);
    if (block.place.kind == MemoryKind::device) {
      used_bytes_[block.place.device] -= block.bytes;
    }
    return block;
  }

  Place place_of(const char* address) {
    const std::lock_guard lock(mutex_);
    const auto found = blocks_.lower_bound(address);
    const bool inside = found != blocks_.end() && address < found->first + found->second.bytes;
    return inside ? found->second.place : Place{MemoryKind::pageable};
  }

  std::size_t used_bytes(int device) {
    const std::lock_guard lock(mutex_);
    return used_bytes_[device];
  }

 private:
  std::mutex mutex_;
  std::map<const char*, Block, std::greater<>> blocks_;
  std::array<std::size_t, kMaxDevices> used_bytes_{};
};

Cost allocation_cost(MemoryKind kind) {
  return kind == MemoryKind::device ? kDeviceAllocation : kPinnedAllocation;
}

Cost copy_cost(const Operation& operation) {
  const auto involves = [&](MemoryKind kind) {
    return operation.from.kind == kind || operation.to.kind == kind;
  };
  if (involves(MemoryKind::pageable)) {
    return kPageableCopy;
  }
  if (involves(MemoryKind::pinned)) {
    return kPinnedCopy;
  }
  return operation.is_peer_copy() ? kPeerCopy : kWithinDevice;
}

std::function<Nanos(Nanos)> byte_mover(void* to, const void* from, std::size_t bytes,
                                       bool is_inline) {
  if (is_inline) {
    // The program may reuse the source as soon as the call returns.
    return [to, taken = std::string(static_cast<const char*>(from), bytes)](Nanos start_ns) {
      taken.copy(static_cast<char*>(to), taken.size());
      return start_ns;
    };
  }
  return [=](Nanos start_ns) {
    std::memmove(to, from, bytes);
    return start_ns;
  };
}

}  // namespace

CUresult allocate(void** address, std::size_t bytes, MemoryKind kind) {
  *address = nullptr;
  if (bytes == 0) {
    return CUDA_SUCCESS;
  }
  void* mapped = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (mapped == MAP_FAILED) {
    return CUDA_ERROR_OUT_OF_MEMORY;
  }
  if (!immortal<Blocks>().add(mapped, {bytes, {kind, this_thread().device()}})) {
    munmap(mapped, bytes);
    return CUDA_ERROR_OUT_OF_MEMORY;
  }
  sleep_for(allocation_cost(kind).of(bytes));
  *address = mapped;
  return CUDA_SUCCESS;
}

CUresult release(void* address) {
  if (address == nullptr) {
    return CUDA_SUCCESS;
  }
  drain_device();
  const std::optional<Block> block = immortal<Blocks>().remove(address, true);
  if (!block) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  munmap(address, block->bytes);
  sleep_for(allocation_cost(block->place.kind).of(block->bytes));
  return CUDA_SUCCESS;
}

CUresult pin(void* address, std::size_t bytes) {
  sleep_for(kPinnedAllocation.of(bytes));
  const Block block{bytes, {MemoryKind::pinned, this_thread().device()}, false};
  return immortal<Blocks>().add(address, block) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult unpin(void* address) {
  return immortal<Blocks>().remove(address, false) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

Place place_of(const void* address) {
  return immortal<Blocks>().place_of(static_cast<const char*>(address));
}

std::size_t used_device_bytes(int device) {
  return immortal<Blocks>().used_bytes(device);
}

std::size_t free_device_bytes() {
  return kDeviceBytes - used_device_bytes(this_thread().device());
}

CUresult copy_async(void* to, const void* from, std::size_t bytes, CUstream stream) {
  if (bytes == 0) {
    return CUDA_SUCCESS;
  }
  Operation operation{
      .kind = OperationKind::copy, .bytes = bytes, .from = place_of(from), .to = place_of(to)};
  if (operation.from.kind != MemoryKind::device && operation.to.kind != MemoryKind::device) {
    const CUresult result = drain_stream(stream);
    std::memmove(to, from, bytes);
    return result;
  }
  const bool from_pageable = operation.from.kind == MemoryKind::pageable;
  const bool is_inline = from_pageable && bytes <= kMaxInlineBytes;
  const bool blocks = operation.to.kind == MemoryKind::pageable || (from_pageable && !is_inline);
  operation.duration_ns = copy_cost(operation).of(bytes);
  if (bytes <= kMaxMovedBytes) {
    operation.begin = byte_mover(to, from, bytes, is_inline);
  }
  submit(stream, std::move(operation));
  return blocks ? drain_stream(stream) : CUDA_SUCCESS;
}

CUresult copy(void* to, const void* from, std::size_t bytes) {
  const CUresult result = copy_async(to, from, bytes, nullptr);
  const bool stays_on_devices =
      place_of(to).kind == MemoryKind::device && place_of(from).kind == MemoryKind::device;
  return result != CUDA_SUCCESS || stays_on_devices ? result : drain_stream(nullptr);
}

CUresult fill_async(void* address, int byte, std::size_t bytes, CUstream stream) {
  if (bytes == 0) {
    return CUDA_SUCCESS;
  }
  Operation operation{.kind = OperationKind::memset,
                      .duration_ns = kWithinDevice.of(bytes),
                      .bytes = bytes,
                      .to = place_of(address)};
  if (operation.to.kind == MemoryKind::pageable) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  if (bytes <= kMaxMovedBytes) {
    operation.begin = [=](Nanos start_ns) {
      std::memset(address, byte, bytes);
      return start_ns;
    };
  }
  submit(stream, std::move(operation));
  return CUDA_SUCCESS;
}

}  // namespace simgpu
