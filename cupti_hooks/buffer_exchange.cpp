#include "cupti_hooks/buffer_exchange.hpp"

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstdlib>
#include <cstring>
#include <iterator>
#include <new>
#include <utility>

#include "recorder/signal.hpp"

namespace whyidle::cupti {
namespace {

std::size_t number_of_this_thread() {
  static constinit std::atomic<std::size_t> count{0};
  static thread_local const std::size_t number = count++;
  return number;
}

}  // namespace

std::size_t BufferExchange::Appetite::next_bytes(Nanos now_ns) const {
  if (bytes == 0) {
    return kFirstBytes;
  }
  const auto wanted = static_cast<std::size_t>(static_cast<Nanos>(used_bytes) * kTimeToFill /
                                               std::max<Nanos>(now_ns - since_ns, 1));
  // Launches come in bursts, so it grows by steps.
  return std::clamp(std::bit_ceil(wanted), kSmallestBytes, std::min(2 * bytes, kLargestBytes));
}

BufferExchange::BufferExchange(bool may_decline, std::size_t most_queued_records)
    : may_decline_(may_decline), most_queued_records_(most_queued_records) {}

BufferExchange::~BufferExchange() {
  for (const std::span<std::uint8_t> buffer : free_) {
    std::free(buffer.data());
  }
}

std::span<std::uint8_t> BufferExchange::lend(Nanos now_ns) noexcept {
  try {
    const std::lock_guard lock(mutex_);
    const std::size_t thread = number_of_this_thread();
    Appetite& appetite = appetites_[thread % appetites_.size()];
    // Where threads come and go, as in DataParallel, most never need a second buffer.
    const bool is_newcomer = thread > newest_thread_ && appetite.bytes != 0;
    newest_thread_ = std::max(newest_thread_, thread);
    std::size_t bytes = is_newcomer ? kSmallestBytes : appetite.next_bytes(now_ns);
    bytes = lent_bytes_ + bytes > kMostBytes / 2 ? std::min(bytes, kLargestBytes / 16) : bytes;
    if (may_decline_ && lent_bytes_ + bytes > kMostBytes) {
      return {};
    }
    if (lent_bytes_ <= kMostBytes / 4 && lent_bytes_ + bytes > kMostBytes / 4) {
      collect_signal().raise();
    }
    const std::span<std::uint8_t> buffer = take_free(bytes);
    loans_.push_back({buffer, now_ns});
    lent_bytes_ += bytes;
    if (!is_newcomer) {
      appetite = {buffer.data(), now_ns, bytes, bytes};
    }
    has_lent_ = true;
    return buffer;
  } catch (...) {
    return {};
  }
}

/// The one used last, so that few are ever resident.
std::span<std::uint8_t> BufferExchange::take_free(std::size_t bytes) {
  const auto found = std::find_if(free_.rbegin(), free_.rend(),
                                  [&](const auto& buffer) { return buffer.size() == bytes; });
  if (found != free_.rend()) {
    const std::span<std::uint8_t> buffer = *found;
    free_.erase(std::next(found).base());
    free_bytes_ -= bytes;
    return buffer;
  }
  while (!free_.empty() && lent_bytes_ + free_bytes_ + bytes > kMostBytes / 2) {
    free_bytes_ -= free_.front().size();
    std::free(free_.front().data());
    free_.erase(free_.begin());
  }
  // From calloc, since a tool that takes CUPTI over from us may free the buffers that it is handed.
  auto* fresh = static_cast<std::uint8_t*>(std::calloc(1, bytes));
  if (fresh == nullptr) {
    throw std::bad_alloc();
  }
  return {fresh, bytes};
}

void BufferExchange::take_back(std::uint8_t* buffer, std::size_t used_bytes, Batch batch) {
  const auto find_loan = [&] {
    return std::ranges::find(loans_, buffer, [](const Loan& loan) { return loan.buffer.data(); });
  };
  std::unique_lock lock(mutex_);
  if (find_loan() == loans_.end()) {
    return;
  }
  const std::span<std::uint8_t> whole = find_loan()->buffer;
  lock.unlock();
  // A forced flush may leave part of a record beyond the valid bytes.
  constexpr std::size_t kMarginBytes = 4096;
  std::memset(buffer, 0, std::min(used_bytes + kMarginBytes, whole.size()));
  lock.lock();

  const auto loan = find_loan();
  if (loan == loans_.end()) {
    return;
  }
  batch.requested_ns = loan->since_ns;
  loans_.erase(loan);
  lent_bytes_ -= whole.size();
  free_.push_back(whole);
  free_bytes_ += whole.size();
  for (Appetite& appetite : appetites_) {
    if (appetite.buffer == buffer) {
      appetite = {nullptr, appetite.since_ns, appetite.bytes, used_bytes};
    }
  }
  if (queued_records_ >= most_queued_records_) {
    Batch& last = queue_.back();
    last.lost += batch.lost + static_cast<std::int64_t>(batch.records.size());
    last.requested_ns = std::min(last.requested_ns, batch.requested_ns);
    last.completed_ns = std::max(last.completed_ns, batch.completed_ns);
    return;
  }
  queued_records_ += batch.records.size();
  queue_.push_back(std::move(batch));
  if (queued_records_ > most_queued_records_ / 8) {
    collect_signal().raise();
  }
}

BufferExchange::Delivery BufferExchange::collect(std::size_t enough_records) {
  const std::lock_guard lock(mutex_);
  if (queued_records_ > enough_records) {
    // A quiet thread's buffer comes back last, with the oldest records.
    std::ranges::sort(queue_, {}, &Batch::requested_ns);
  }
  auto cut = queue_.begin();
  std::size_t records = 0;
  for (; cut != queue_.end() && records < enough_records; ++cut) {
    records += cut->records.size();
  }
  Delivery delivery{.batches = {std::move_iterator(queue_.begin()), std::move_iterator(cut)}};
  queue_.erase(queue_.begin(), cut);
  queued_records_ -= records;
  if (!queue_.empty()) {
    collect_signal().raise();
  }
  for (const Batch& left : queue_) {
    delivery.cut_ns = std::min(delivery.cut_ns, left.requested_ns);
    delivery.on_loan_since_ns.push_back(left.requested_ns);
  }
  for (const Loan& loan : loans_) {
    delivery.on_loan_since_ns.push_back(loan.since_ns);
  }
  return delivery;
}

bool BufferExchange::has_lent() const {
  const std::lock_guard lock(mutex_);
  return has_lent_;
}

void BufferExchange::reset() {
  const std::lock_guard lock(mutex_);
  loans_.clear();
  lent_bytes_ = 0;
  has_lent_ = false;
  queue_.clear();
  queued_records_ = 0;
}

}  // namespace whyidle::cupti
