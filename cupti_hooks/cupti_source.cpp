#include "cupti_hooks/cupti_source.hpp"

#include <dlfcn.h>
#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <cstring>
#include <ctime>
#include <string>
#include <utility>

#include "cupti_hooks/activities.hpp"
#include "cupti_hooks/buffer_exchange.hpp"
#include "cupti_hooks/cupti_api.hpp"
#include "cupti_hooks/cupti_locator.hpp"
#include "cupti_hooks/device_watch.hpp"
#include "cupti_hooks/translator.hpp"
#include "recorder/backlog.hpp"
#include "recorder/clock.hpp"
#include "recorder/marks.hpp"
#include "recorder/message.hpp"
#include "recorder/signal.hpp"
#include "whyidle/error.hpp"

namespace whyidle::cupti {
namespace {

// Numbers, since headers before CUDA 12.2 lack the names.
constexpr auto kStateDomain = static_cast<CUpti_CallbackDomain>(6);
constexpr CUpti_CallbackId kFatalError = 1;

/// What CUPTI's callbacks use. They cannot be unregistered, so this is never destroyed.
struct Shared {
  explicit Shared(void* library) : api(library), buffers(api.version >= kVersion12dot9) {}

  const CuptiApi api;
  BufferExchange buffers;
  std::atomic<std::int64_t> undecoded_buffers{0};
  std::atomic<int> tracing_runs{0};
  std::atomic<bool> was_lent{false};  // To torch.profiler, by any recording so far.
  std::atomic<bool> is_dead{false};   // After a fatal error, CUPTI has shut itself down.
  std::atomic<CUptiResult> fatal_result{CUPTI_SUCCESS};
};

constinit std::atomic<Shared*> shared{nullptr};

void on_buffer_requested(std::uint8_t** buffer, std::size_t* size,
                         std::size_t* most_records) noexcept {
  const std::span<std::uint8_t> lent = shared.load()->buffers.lend(now_ns());
  *buffer = lent.data();
  *size = lent.size();
  *most_records = 0;
}

/// Runs on CUPTI's thread or on ours. Kernel names are only known to be valid until it returns.
void on_buffer_completed(CUcontext, std::uint32_t, std::uint8_t* buffer, std::size_t,
                         std::size_t used_bytes) noexcept {
  Shared& state = *shared.load();
  if (buffer == nullptr) {
    return;
  }
  try {
    Batch batch = decode_buffer(state.api, {buffer, used_bytes});
    batch.completed_ns = now_ns();
    state.buffers.take_back(buffer, used_bytes, std::move(batch));
  } catch (...) {
    ++state.undecoded_buffers;
  }
}

/// Puts the job's source line around a call. The driver calls inside a runtime call share its id.
void mark_call_site(const CUpti_CallbackData& call) noexcept {
  static constinit thread_local struct {
    marks::SpanId span = 0;
    std::uint32_t correlation = 0;
    int depth = 0;
  } open;
  const bool enters = call.callbackSite == CUPTI_API_ENTER;
  if (open.depth > 0 && call.correlationId == open.correlation) {
    open.depth += enters ? 1 : -1;
    if (open.depth == 0) {
      marks::end(std::exchange(open.span, 0));
    }
  } else if (enters) {
    marks::end(open.span);  // Still open only if an exit went unseen.
    open = {marks::begin_call_site(), call.correlationId, 1};
  }
}

void on_callback(void*, CUpti_CallbackDomain domain, CUpti_CallbackId id,
                 const void* data) noexcept {
  if (domain == kStateDomain && id == kFatalError) {
    // CUpti_StateData begins with the result.
    shared.load()->fatal_result = *static_cast<const CUptiResult*>(data);
    shared.load()->is_dead = true;
    collect_signal().raise();
  } else if (domain == CUPTI_CB_DOMAIN_RUNTIME_API || domain == CUPTI_CB_DOMAIN_DRIVER_API) {
    mark_call_site(*static_cast<const CUpti_CallbackData*>(data));
  }
}

std::uint64_t read_ns(clockid_t clock) noexcept {
  timespec time{};
  clock_gettime(clock, &time);
  return time.tv_sec * kSecond + time.tv_nsec;
}

/// Such as Nsight, which then holds the subscription.
bool is_under_another_tool() {
  const char* injected = std::getenv("CUDA_INJECTION64_PATH");
  return injected != nullptr && *injected != '\0' && std::strstr(injected, "libwhyidle") == nullptr;
}

class CuptiSource final : public DeviceSource {
 public:
  CuptiSource(Shared& state, void* driver)
      : state_(state),
        api_(state.api),
        devices_(driver),
        calls_(list_calls(api_)),
        activities_(api_, calls_),
        translator_(calls_, now_ns()) {}
  CuptiSource(const CuptiSource&) = delete;
  CuptiSource& operator=(const CuptiSource&) = delete;
  ~CuptiSource() override { release(); }

  void claim(bool was_lent) override {
    state_.was_lent = state_.was_lent || was_lent;
    subscribe();
    state_.is_dead = false;
    is_claimed_ = true;
    state_.buffers.reset();
    api_.check(api_.set_thread_id_type(CUPTI_ACTIVITY_THREAD_ID_TYPE_SYSTEM),
               "cuptiSetThreadIdType");
    set_buffers_zeroed(true);
    api_.check(api_.register_callbacks(on_buffer_requested, on_buffer_completed),
               "cuptiActivityRegisterCallbacks");
    restore_clock();
    first_reading_ = read_clock();
  }

  void trace(bool on) override {
    if (!is_usable() || on == std::exchange(is_tracing_, on)) {
      return;
    }
    if (on) {
      constexpr std::uint32_t kFirstWithSoundGraphIds = 130101;
      doubts_graphs_ = state_.tracing_runs++ > 0 && api_.version < kFirstWithSoundGraphIds;
      activities_.enable();
    } else {
      activities_.disable();
    }
    watch_call_sites(on, CUPTI_CB_DOMAIN_RUNTIME_API, calls_.runtime);
    watch_call_sites(on, CUPTI_CB_DOMAIN_DRIVER_API, calls_.driver);
  }

  Progress collect(Recording& recording, EventSink& sink) override {
    if (!is_tracing_) {
      translator_.skip_to(now_ns());
    }
    const Progress progress = flush(0, Backlog::kPortion, recording, sink);
    translator_.lose_hidden_graphs(false, now_ns(), recording, sink);
    devices_.sample(now_ns(), sink);
    return progress;
  }

  void stop(Recording& recording, EventSink& sink) override {
    if (!is_claimed_) {
      return;
    }
    // A forced flush gives unfinished work no times, so the device gets a moment to finish.
    constexpr int kTries = 50;
    const Nanos stopped_ns = now_ns();
    for (int i = 0; i < kTries && !state_.is_dead; ++i) {
      if (flush(0, SIZE_MAX, recording, sink).delivered_ns > stopped_ns) {
        break;
      }
      Signal().wait(20 * kMillisecond);
    }
    // First, so that no record made after the last flush takes a buffer into the next recording.
    trace(false);
    const Progress last = flush(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED, SIZE_MAX, recording, sink);
    if (state_.is_dead) {
      const std::string text = fmt::format("CUPTI failed with {}, so the recording ends there.",
                                           api_.describe(state_.fatal_result));
      say(text);
      recording.warn("cupti_failed", text);
      recording.partial = true;
      translator_.lose(0, now_ns(), recording, sink);
    } else if (last.delivered_ns < stopped_ns) {
      recording.warn("undelivered_buffers",
                     "CUPTI never returned some records; another profiler may have taken it over.");
      translator_.lose(0, now_ns(), recording, sink);
    }
    translator_.lose_hidden_graphs(true, now_ns(), recording, sink);
    translator_.close_loss(now_ns(), sink);
    translator_.skip_to(now_ns());
    state_.buffers.reset();
    release();
  }

 private:
  struct ClockReading {
    std::uint64_t value = 0;
    Interval when;
  };

  /// If not, CUPTI is another tool's, or has shut itself down.
  [[nodiscard]] bool is_usable() const { return is_claimed_ && !state_.is_dead; }

  void subscribe() {
    CUpti_SubscriberHandle subscriber = nullptr;
    const CUptiResult result = api_.subscribe(&subscriber, on_callback, nullptr);
    if (result == CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED) {
      // Some versions of PyTorch never unsubscribe. Activity records need no subscription.
      if (state_.was_lent && !is_under_another_tool()) {
        return;
      }
      throw Error(ErrorCode::unavailable, "another profiler or debugger holds CUPTI",
                  "Run without Nsight, cuda-gdb or torch.profiler.");
    }
    if (result != CUPTI_SUCCESS) {
      throw Error(ErrorCode::unavailable,
                  fmt::format("cuptiSubscribe failed with {}", api_.describe(result)),
                  "If this CUPTI is newer than the driver, set WHYIDLE_CUPTI to an older one.");
    }
    subscriber_ = subscriber;
    api_.enable_callback(1, subscriber_, kStateDomain, kFatalError);
  }

  void release() {
    if (is_usable()) {
      activities_.disable();
      set_buffers_zeroed(false);  // The next tool's buffers may not be.
      if (subscriber_ != nullptr) {
        api_.unsubscribe(subscriber_);
      }
    }
    subscriber_ = nullptr;
    is_claimed_ = is_tracing_ = false;
  }

  void set_buffers_zeroed(bool zeroed) {
    std::uint8_t value = zeroed ? 1 : 0;
    std::size_t size = sizeof value;
    api_.set_attribute(CUPTI_ACTIVITY_ATTR_ZEROED_OUT_ACTIVITY_BUFFER, &size, &value);
  }

  /// torch.profiler leaves CUPTI counting processor cycles, and there is no call that undoes it.
  void restore_clock() const {
    const std::uint64_t reading = read_clock().value;
    const auto agrees_with = [&](clockid_t clock) {
      return std::abs(static_cast<Nanos>(reading - read_ns(clock))) < 600 * kSecond;
    };
    // The second is CUPTI's own choice under WSL.
    if (!agrees_with(CLOCK_REALTIME) && !agrees_with(CLOCK_MONOTONIC_RAW)) {
      api_.register_clock([] { return read_ns(CLOCK_REALTIME); });
    }
  }

  /// Only for the calls that can block. Launches are too many to pay for a callback each.
  void watch_call_sites(bool on, CUpti_CallbackDomain domain,
                        const std::map<std::uint32_t, Call>& calls) {
    for (const auto& [id, call] : calls) {
      const bool can_block = call.kind == EventKind::call_sync ||
                             call.kind == EventKind::call_copy ||
                             call.kind == EventKind::call_allocator;
      if (can_block && subscriber_ != nullptr) {
        api_.enable_callback(on ? 1 : 0, subscriber_, domain, id);
      }
    }
  }

  /// Of a few readings, the one that was interrupted least.
  [[nodiscard]] ClockReading read_clock() const {
    ClockReading best{.when = {0, kNever}};
    for (int attempt = 0; attempt < 3; ++attempt) {
      ClockReading reading{.when = {.start_ns = now_ns()}};
      api_.get_timestamp(&reading.value);
      reading.when.end_ns = now_ns();
      if (reading.when.end_ns - reading.when.start_ns < best.when.end_ns - best.when.start_ns) {
        best = reading;
      }
    }
    return best;
  }

  Progress flush(std::uint32_t flags, std::size_t enough_records, Recording& recording,
                 EventSink& sink) {
    const Nanos flushed_ns = now_ns();
    std::size_t dropped = 0;
    // Flushing before the first buffer was requested has been seen to deadlock.
    if (is_usable() && state_.buffers.has_lent()) {
      api_.flush_all(flags);
      api_.get_dropped_count(nullptr, 0, &dropped);
    }
    BufferExchange::Delivery delivery = state_.buffers.collect(enough_records);
    // After the collection, so that a jump is known before any record that follows it is read.
    if (is_usable()) {
      for (const ClockReading& reading : {std::exchange(first_reading_, {}), read_clock()}) {
        translator_.observe_clock(reading.value, reading.when, recording, sink);
      }
    }
    const auto lost = static_cast<std::int64_t>(dropped) + state_.undecoded_buffers.exchange(0);
    if (lost > 0) {
      translator_.lose(lost, now_ns(), recording, sink);
    }
    for (Batch& queued : delivery.batches) {
      const Batch batch = std::move(queued);  // Freed as soon as it is done with.
      translator_.translate(batch, recording, sink);
      for (const int device : batch.devices) {
        devices_.describe(device, recording);
      }
      if (doubts_graphs_ && translator_.saw_graph_launch() &&
          !std::exchange(has_warned_of_graphs_, true)) {
        recording.warn("graph_ids",
                       "Before CUDA 13.1 Update 1, CUPTI can tie a graph's kernels to the wrong "
                       "launch once tracing has been off and on again.");
      }
    }
    const auto& loans = delivery.on_loan_since_ns;
    const Watermark::Position position =
        translator_.advance(std::min(flushed_ns, delivery.cut_ns), loans, sink);
    return {.watermark_ns = position.watermark_ns,
            .settled_ns = position.settled_ns,
            .delivered_ns = loans.empty() ? kNever : std::ranges::min(loans),
            .cut_ns = delivery.cut_ns,
            .ended = is_claimed_ && state_.is_dead};
  }

  Shared& state_;
  const CuptiApi& api_;
  DeviceWatch devices_;
  CUpti_SubscriberHandle subscriber_ = nullptr;
  CallTable calls_;
  Activities activities_;
  Translator translator_;
  ClockReading first_reading_;
  bool is_claimed_ = false;
  bool is_tracing_ = false;
  bool doubts_graphs_ = false;
  bool has_warned_of_graphs_ = false;
};

}  // namespace

std::unique_ptr<DeviceSource> start_source() {
  void* driver = loaded_driver();
  if (driver == nullptr) {
    throw Error(ErrorCode::unavailable, "no NVIDIA driver is loaded");
  }
  if (shared.load() == nullptr) {
    shared = new Shared(open_cupti());
  }
  return std::make_unique<CuptiSource>(*shared.load(), driver);
}

}  // namespace whyidle::cupti
