#include "nccl/reduce.hpp"

#include <algorithm>

namespace simgpu {
namespace {

// From nccl.h.
enum Type : std::uint8_t { uint8 = 1, int32 = 2, int64 = 4, float32 = 7, float64 = 8 };
enum Reduction : std::uint8_t { sum, product, maximum, minimum, average };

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

}  // namespace

std::size_t bytes_of(std::size_t count, int type) {
  constexpr std::size_t kWidths[] = {1, 1, 4, 4, 8, 8, 2, 4, 8, 2, 1, 1};
  return count * kWidths[type];
}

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

}  // namespace simgpu
