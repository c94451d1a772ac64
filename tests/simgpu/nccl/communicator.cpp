#include "nccl/communicator.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <string>

namespace simgpu {
namespace {

void* map_shared(const char* path, std::size_t bytes) {
  const int file = open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
  void* address = MAP_FAILED;
  if (file >= 0 && ftruncate(file, static_cast<off_t>(bytes)) == 0) {
    address = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  }
  if (address == MAP_FAILED) {
    fail(std::string("NCCL's ranks cannot meet in ") + path + ": " + std::strerror(errno));
  }
  close(file);
  return address;
}

}  // namespace

UniqueId make_unique_id() {
  const std::string name =
      "/simgpu-nccl-" + std::to_string(getpid()) + "-" + std::to_string(now_ns());
  const char* folder = std::getenv("TMPDIR");
  UniqueId id{};
  if (folder == nullptr || std::strlen(folder) + name.size() >= sizeof id.path) {
    folder = "/tmp";
  }
  (folder + name).copy(id.path, sizeof id.path - 1);
  return id;
}

Communicator::Communicator(const UniqueId& id, int size, int rank)
    : size_(size),
      rank_(rank),
      hash_(std::hash<std::string_view>()(id.path)),
      rows_(static_cast<Contribution*>(map_shared(id.path, sizeof(Contribution) * 2 * size))) {
  const std::uint64_t joining = next_number();
  while (meet(joining, 0, {}).empty()) {
    sleep_for(kMillisecond);
  }
  unlink(id.path);
}

std::span<const Contribution> Communicator::meet(std::uint64_t number, Nanos arrival_ns,
                                                 std::span<const std::byte> input) {
  if (number != finished_ + 1) {
    return {};
  }
  const std::span row(rows_ + number % 2 * size_, size_);
  if (Contribution& own = row[rank_]; own.number != number) {
    std::ranges::copy(input, own.bytes);
    own.arrival_ns = arrival_ns;
    own.number = number;
  }
  if (!std::ranges::all_of(row, [&](const Contribution& one) { return one.number == number; })) {
    return {};
  }
  finished_ = number;
  return row;
}

}  // namespace simgpu
