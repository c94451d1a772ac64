// libnccl, for ranks on one machine. A collective's kernel starts when its own stream reaches it,
// and ends on all ranks together, one exchange time after the last has arrived.
#include <algorithm>
#include <cstring>
#include <functional>
#include <string>

#include "core/kernels.hpp"
#include "nccl/communicator.hpp"
#include "nccl/range.hpp"

using namespace simgpu;

namespace {

using Row = std::span<const Contribution>;

constexpr int kVersion = 23203;
constexpr int kInvalidArgument = 4;
constexpr Nanos kLatencyNs = 15 * kMicrosecond;
constexpr std::size_t kBytesPerNs = 50;

// From nccl.h.
enum Type : std::uint8_t { uint8 = 1, int32 = 2, int64 = 4, float32 = 7, float64 = 8 };
enum Reduction : std::uint8_t { sum, product, maximum, minimum, average };

std::size_t bytes_of(std::size_t count, int type) {
  constexpr std::size_t kWidths[] = {1, 1, 4, 4, 8, 8, 2, 4, 8, 2, 1, 1};
  return count * kWidths[type];
}

template <class T>
T combine(T left, T right, int reduction) {
  switch (reduction) {
    case product:
      return static_cast<T>(left * right);
    case maximum:
      return std::max(left, right);
    case minimum:
      return std::min(left, right);
    default:
      return static_cast<T>(left + right);
  }
}

template <class T>
void reduce_as(Row row, std::size_t first, std::size_t count, int reduction, void* output) {
  for (std::size_t index = 0; index < count; ++index) {
    const auto value = [&](const Contribution& one) {
      return reinterpret_cast<const T*>(one.bytes)[first + index];
    };
    T result = value(row.front());
    for (const Contribution& other : row.subspan(1)) {
      result = combine(result, value(other), reduction);
    }
    static_cast<T*>(output)[index] =
        reduction == average ? static_cast<T>(result / static_cast<T>(row.size())) : result;
  }
}

/// Programs branch only on these types. With any other, the output is left as it is.
void reduce(Row row, std::size_t first, std::size_t count, int type, int reduction, void* output) {
  switch (type) {
    case uint8:
      return reduce_as<std::uint8_t>(row, first, count, reduction, output);
    case int32:
      return reduce_as<std::int32_t>(row, first, count, reduction, output);
    case int64:
      return reduce_as<std::int64_t>(row, first, count, reduction, output);
    case float32:
      return reduce_as<float>(row, first, count, reduction, output);
    case float64:
      return reduce_as<double>(row, first, count, reduction, output);
    default:
      return;
  }
}

std::uint64_t hash_of(const Communicator* communicator) {
  return communicator != nullptr ? communicator->hash() : 0;
}

Kernel& kernel_of(const char* collective) {
  const std::string name = std::string("ncclDevKernel_") + collective + "_RING_LL";
  return kernel_named("_Z" + std::to_string(name.size()) + name +
                      "24ncclDevKernelArgsStorageILm4096EE");
}

struct Collective {
  const char* name;
  const void* input;  ///< Null if this rank has none.
  std::size_t bytes;
  std::function<void(Row)> deliver;
};

int run(const Collective& collective, Communicator* communicator, CUstream stream) {
  // Each launch of a graph copies this closure while `number` is still 0.
  auto begin = [collective, communicator, number = std::uint64_t{0}](Nanos start_ns) mutable {
    if (number == 0) {
      number = communicator->next_number();
    }
    const bool moves = collective.bytes <= kMaxMovedBytes;
    const Row row =
        communicator->meet(number, start_ns,
                           {static_cast<const std::byte*>(collective.input),
                            moves && collective.input != nullptr ? collective.bytes : 0});
    if (row.empty()) {
      return kUnknown;
    }
    if (moves) {
      collective.deliver(row);
    }
    return std::ranges::max_element(row, {}, &Contribution::arrival_ns)->arrival_ns;
  };
  return launch_for_library(
      Api::driver, kernel_of(collective.name), stream,
      {.duration_ns = kLatencyNs + static_cast<Nanos>(collective.bytes / kBytesPerNs),
       .shape = {{8, 1, 1}, {512, 1, 1}},
       .bytes = collective.bytes,
       .begin = std::move(begin)});
}

}  // namespace

// Each entry point names only the leading arguments that it reads. All return 0 for success.
#define ACCEPTED(entry_point) \
  int entry_point() {         \
    return 0;                 \
  }

extern "C" {

int ncclGetVersion(int* version) {
  *version = kVersion;
  return 0;
}

const char* ncclGetErrorString() {
  return "simulated NCCL error";
}

const char* ncclGetLastError() {
  return "";
}

int ncclGetUniqueId(UniqueId* id) {
  *id = make_unique_id();
  return 0;
}

int ncclCommInitRank(Communicator** communicator, int size, UniqueId id, int rank) {
  if (rank < 0 || rank >= size) {
    return kInvalidArgument;
  }
  *communicator = new Communicator(id, size, rank);
  return 0;
}

int ncclCommInitRankConfig(Communicator** communicator, int size, UniqueId id, int rank) {
  return ncclCommInitRank(communicator, size, id, rank);
}

int ncclCommCount(const Communicator* communicator, int* size) {
  *size = communicator->size();
  return 0;
}

int ncclCommUserRank(const Communicator* communicator, int* rank) {
  *rank = communicator->rank();
  return 0;
}

int ncclCommGetAsyncError(const Communicator* /*communicator*/, int* error) {
  *error = 0;
  return 0;
}

ACCEPTED(ncclGroupStart)
ACCEPTED(ncclGroupEnd)
ACCEPTED(ncclCommFinalize)
ACCEPTED(ncclCommDestroy)
ACCEPTED(ncclCommAbort)

int ncclAllReduce(const void* input, void* output, std::size_t count, int type, int reduction,
                  Communicator* communicator, CUstream stream) {
  const std::size_t bytes = bytes_of(count, type);
  const NcclRange range(NcclRange::Call::all_reduce, hash_of(communicator), bytes, reduction);
  if (communicator == nullptr) {
    return kInvalidArgument;
  }
  const auto deliver = [=](Row row) { reduce(row, 0, count, type, reduction, output); };
  return run({"AllReduce_Sum_f32", input, bytes, deliver}, communicator, stream);
}

int ncclReduceScatter(const void* input, void* output, std::size_t count, int type, int reduction,
                      Communicator* communicator, CUstream stream) {
  const std::size_t bytes = bytes_of(count, type);
  const NcclRange range(NcclRange::Call::reduce_scatter, hash_of(communicator), bytes, reduction);
  if (communicator == nullptr) {
    return kInvalidArgument;
  }
  const std::size_t first = count * communicator->rank();
  const auto deliver = [=](Row row) { reduce(row, first, count, type, reduction, output); };
  return run({"ReduceScatter_Sum_f32", input, bytes * communicator->size(), deliver}, communicator,
             stream);
}

int ncclAllGather(const void* input, std::byte* output, std::size_t count, int type,
                  Communicator* communicator, CUstream stream) {
  const std::size_t bytes = bytes_of(count, type);
  const NcclRange range(NcclRange::Call::all_gather, hash_of(communicator), bytes, 0);
  if (communicator == nullptr) {
    return kInvalidArgument;
  }
  const auto deliver = [=](Row row) {
    for (std::size_t rank = 0; rank < row.size(); ++rank) {
      std::memcpy(output + rank * bytes, row[rank].bytes, bytes);
    }
  };
  return run({"AllGather", input, bytes, deliver}, communicator, stream);
}

int ncclBroadcast(const void* input, void* output, std::size_t count, int type, int root,
                  Communicator* communicator, CUstream stream) {
  const std::size_t bytes = bytes_of(count, type);
  const NcclRange range(NcclRange::Call::broadcast, hash_of(communicator), bytes, root);
  if (communicator == nullptr || root < 0 || root >= communicator->size()) {
    return kInvalidArgument;
  }
  const auto deliver = [=](Row row) { std::memcpy(output, row[root].bytes, bytes); };
  return run({"Broadcast", communicator->rank() == root ? input : nullptr, bytes, deliver},
             communicator, stream);
}

int ncclBcast(void* buffer, std::size_t count, int type, int root, Communicator* communicator,
              CUstream stream) {
  return ncclBroadcast(buffer, buffer, count, type, root, communicator, stream);
}

}  // extern "C"
