#include "cupti_hooks/record_order.hpp"

#include <array>
#include <bit>
#include <numeric>

namespace whyidle::cupti {

RecordOrder::RecordOrder(std::span<const Record> records)
    : records_(records), entries_(records.size()) {
  constexpr int kDigitBits = 10;
  constexpr std::uint32_t kDigits = 1U << kDigitBits;
  std::uint32_t lowest = UINT32_MAX;
  for (const Record& record : records) {
    lowest = record.correlation != 0 ? std::min(lowest, record.correlation) : lowest;
  }
  std::uint32_t all_bits = 0;
  for (std::uint32_t place = 0; place < records.size(); ++place) {
    const std::uint32_t rank = std::max(records[place].correlation, lowest) - lowest;
    entries_[place] = {rank << 2U | static_cast<std::uint32_t>(records[place].type), place};
    all_bits |= entries_[place].key;
  }
  std::vector<Entry> sorted(records.size());
  for (int shift = 0; shift < static_cast<int>(std::bit_width(all_bits)); shift += kDigitBits) {
    std::array<std::uint32_t, kDigits> starts{};
    for (const Entry& entry : entries_) {
      ++starts[(entry.key >> shift) % kDigits];
    }
    std::exclusive_scan(starts.begin(), starts.end(), starts.begin(), 0U);
    for (const Entry& entry : entries_) {
      sorted[starts[(entry.key >> shift) % kDigits]++] = entry;
    }
    entries_.swap(sorted);
  }
}

}  // namespace whyidle::cupti
