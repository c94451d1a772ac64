// libnccl's collectives, sends and receives. Each opens its range before it checks its arguments.
#include <cstring>

#include "nccl/group.hpp"
#include "nccl/range.hpp"
#include "nccl/reduce.hpp"

using namespace simgpu;

namespace {

constexpr const char* kSendRecv = "SendRecv";

std::uint64_t hash_of(const Communicator* communicator) {
  return communicator != nullptr ? communicator->hash() : 0;
}

bool has_rank(const Communicator* communicator, int rank) {
  return communicator != nullptr && rank >= 0 && rank < communicator->size();
}

struct Collective {
  const char* kernel;
  const void* input;  ///< Null if this rank has none.
  void* output;
  std::size_t bytes;  ///< Of each contribution.
  std::size_t exchanged_bytes;
  std::function<void(Row)> deliver;
};

int run(Collective collective, Communicator* communicator, CUstream stream) {
  if (collective.bytes == 0) {
    return 0;
  }
  if (communicator->size() == 1) {
    return collective.input == collective.output
               ? 0
               : copy_async(collective.output, collective.input, collective.bytes, stream);
  }
  return add_to_group({collective.kernel, communicator, &communicator->collectives(), stream,
                       collective.input, collective.bytes, collective.exchanged_bytes,
                       std::move(collective.deliver)});
}

/// Puts `bytes` of each contribution, from `offset`, side by side.
std::function<void(Row)> gather_into(std::byte* output, std::size_t offset, std::size_t bytes) {
  return [=](Row row) {
    for (std::size_t rank = 0; rank < row.size(); ++rank) {
      std::memcpy(output + rank * bytes, row[rank].bytes + offset, bytes);
    }
  };
}

}  // namespace

extern "C" {

int ncclAllReduce(const void* input, void* output, std::size_t count, int type, int reduction,
                  Communicator* communicator, CUstream stream) {
  const std::size_t bytes = bytes_of(count, type);
  const NcclRange range(__func__,
                        {Schema::all_reduce, {hash_of(communicator), bytes}, {reduction}});
  if (communicator == nullptr) {
    return kInvalidArgument;
  }
  const auto deliver = [=](Row row) { reduce(row, 0, count, type, reduction, output); };
  return run({"AllReduce_Sum_f32_RING_LL", input, output, bytes, bytes, deliver}, communicator,
             stream);
}

int ncclReduce(const void* input, void* output, std::size_t count, int type, int reduction,
               int root, Communicator* communicator, CUstream stream) {
  const std::size_t bytes = bytes_of(count, type);
  const NcclRange range(__func__,
                        {Schema::reduce, {hash_of(communicator), bytes}, {root, reduction}});
  if (!has_rank(communicator, root)) {
    return kInvalidArgument;
  }
  const std::size_t received = communicator->rank() == root ? count : 0;
  const auto deliver = [=](Row row) { reduce(row, 0, received, type, reduction, output); };
  return run({"Reduce_Sum_f32_RING_LL", input, output, bytes, bytes, deliver}, communicator,
             stream);
}

int ncclReduceScatter(const void* input, void* output, std::size_t count, int type, int reduction,
                      Communicator* communicator, CUstream stream) {
  const std::size_t share = bytes_of(count, type);
  const NcclRange range(__func__,
                        {Schema::reduce_scatter, {hash_of(communicator), share}, {reduction}});
  if (communicator == nullptr) {
    return kInvalidArgument;
  }
  const std::size_t first = count * communicator->rank();
  const std::size_t bytes = share * communicator->size();
  const auto deliver = [=](Row row) { reduce(row, first, count, type, reduction, output); };
  return run({"ReduceScatter_Sum_f32_RING_LL", input, output, bytes, bytes, deliver}, communicator,
             stream);
}

int ncclAllGather(const void* input, std::byte* output, std::size_t count, int type,
                  Communicator* communicator, CUstream stream) {
  const std::size_t share = bytes_of(count, type);
  const NcclRange range(__func__, {Schema::all_gather, {hash_of(communicator), share}, {}});
  if (communicator == nullptr) {
    return kInvalidArgument;
  }
  return run({"AllGather_RING_LL", input, output, share, share * communicator->size(),
              gather_into(output, 0, share)},
             communicator, stream);
}

int ncclAlltoAll(const void* input, std::byte* output, std::size_t count, int type,
                 Communicator* communicator, CUstream stream) {
  const std::size_t share = bytes_of(count, type);
  const NcclRange range(__func__, {Schema::all_to_all, {hash_of(communicator), share}, {}});
  if (communicator == nullptr) {
    return kInvalidArgument;
  }
  const std::size_t bytes = share * communicator->size();
  return run({kSendRecv, input, output, bytes, bytes,
              gather_into(output, share * communicator->rank(), share)},
             communicator, stream);
}

int ncclGather(const void* input, std::byte* output, std::size_t count, int type, int root,
               Communicator* communicator, CUstream stream) {
  const std::size_t share = bytes_of(count, type);
  const NcclRange range(__func__, {Schema::gather, {hash_of(communicator), share}, {root}});
  if (!has_rank(communicator, root)) {
    return kInvalidArgument;
  }
  return run({kSendRecv, input, output, share, share * communicator->size(),
              communicator->rank() == root ? gather_into(output, 0, share) : nullptr},
             communicator, stream);
}

int ncclBroadcast(const void* input, void* output, std::size_t count, int type, int root,
                  Communicator* communicator, CUstream stream) {
  const std::size_t bytes = bytes_of(count, type);
  const NcclRange range(__func__, {Schema::broadcast, {hash_of(communicator), bytes}, {root}});
  if (!has_rank(communicator, root)) {
    return kInvalidArgument;
  }
  const auto deliver = [=](Row row) { std::memcpy(output, row[root].bytes, bytes); };
  return run({"Broadcast_RING_LL", communicator->rank() == root ? input : nullptr, output, bytes,
              bytes, deliver},
             communicator, stream);
}

int ncclBcast(void* buffer, std::size_t count, int type, int root, Communicator* communicator,
              CUstream stream) {
  return ncclBroadcast(buffer, buffer, count, type, root, communicator, stream);
}

int ncclSend(const void* input, std::size_t count, int type, int peer, Communicator* communicator,
             CUstream stream) {
  const std::size_t bytes = bytes_of(count, type);
  const NcclRange range(__func__, {Schema::send, {hash_of(communicator), bytes}, {peer}});
  if (!has_rank(communicator, peer)) {
    return kInvalidArgument;
  }
  return add_to_group(
      {kSendRecv, communicator, &communicator->sends_to(peer), stream, input, bytes, bytes, {}});
}

int ncclRecv(void* output, std::size_t count, int type, int peer, Communicator* communicator,
             CUstream stream) {
  const std::size_t bytes = bytes_of(count, type);
  const NcclRange range(__func__, {Schema::receive, {hash_of(communicator), bytes}, {peer}});
  if (!has_rank(communicator, peer)) {
    return kInvalidArgument;
  }
  const auto deliver = [=](Row row) { std::memcpy(output, row.front().bytes, bytes); };
  return add_to_group({kSendRecv, communicator, &communicator->receives_from(peer), stream, nullptr,
                       bytes, bytes, deliver});
}

}  // extern "C"
