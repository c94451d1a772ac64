// libnccl, for ranks on one machine: communicators and groups.
#include "core/context.hpp"
#include "nccl/communicator.hpp"
#include "nccl/group.hpp"
#include "nccl/range.hpp"

using namespace simgpu;

namespace {

constexpr int kVersion = 23203;

int init_rank(const char* function, Schema schema, Communicator** communicator, int size,
              const UniqueId& id, int rank) {
  NcclRange range(function);
  if (rank < 0 || rank >= size) {
    return kInvalidArgument;
  }
  *communicator = new Communicator(id, size, rank);
  range.close_with({schema, {(*communicator)->hash()}, {size, rank, this_thread().device()}});
  return add_to_group(*communicator);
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
  return init_rank(__func__, Schema::init_rank, communicator, size, id, rank);
}

int ncclCommInitRankConfig(Communicator** communicator, int size, UniqueId id, int rank) {
  return init_rank(__func__, Schema::init_rank_config, communicator, size, id, rank);
}

int ncclCommInitRankScalable(Communicator** communicator, int size, int rank, int /*id_count*/,
                             const UniqueId* ids) {
  return init_rank(__func__, Schema::init_rank_scalable, communicator, size, ids[0], rank);
}

int ncclCommInitAll(Communicator** communicators, int size) {
  NcclRange range(__func__);
  if (size < 1) {
    return kInvalidArgument;
  }
  const UniqueId id = make_unique_id();
  start_group();
  for (int rank = 0; rank < size; ++rank) {
    communicators[rank] = new Communicator(id, size, rank);
    add_to_group(communicators[rank]);
  }
  range.close_with({Schema::init_all, {communicators[0]->hash()}, {size}});
  return end_group();
}

int ncclCommSplit(Communicator* parent, int colour, int key, Communicator** child) {
  NcclRange range(__func__);
  *child = parent->split(colour, key);
  if (*child == nullptr) {
    return 0;
  }
  // The real library too gives the parent's size and rank, and not the child's.
  range.close_with({Schema::split,
                    {(*child)->hash(), parent->hash()},
                    {parent->size(), parent->rank(), this_thread().device(), colour, key}});
  return add_to_group(*child);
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

int ncclCommAbort(Communicator* communicator) {
  if (communicator != nullptr) {
    communicator->is_aborted = true;
  }
  return 0;
}

ACCEPTED(ncclCommFinalize)
ACCEPTED(ncclCommDestroy)
ACCEPTED(ncclCommDeregister)

int ncclCommRegister(const Communicator* /*communicator*/, void* buffer, std::size_t /*bytes*/,
                     void** handle) {
  *handle = buffer;
  return 0;
}

int ncclGroupStart() {
  const NcclRange range(__func__);
  start_group();
  return 0;
}

int ncclGroupEnd() {
  const NcclRange range(__func__);
  return end_group();
}

}  // extern "C"
