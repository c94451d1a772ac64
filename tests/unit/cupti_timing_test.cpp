// Correlation ids, the timebase and the watermark: what puts CUPTI's records in their place.
#include <array>

#include "catch.hpp"
#include "cupti_hooks/correlation.hpp"
#include "cupti_hooks/timebase.hpp"
#include "cupti_hooks/watermark.hpp"

namespace whyidle::cupti {
namespace {

constexpr Nanos at(double seconds) {
  return 1'800'000'000 * kSecond + static_cast<Nanos>(seconds * 1000) * kMillisecond;
}

Event launch(std::uint64_t id, double seconds, EventKind kind = EventKind::call_launch) {
  return {.start_ns = at(seconds), .end_ns = at(seconds) + 5'000, .id = id, .kind = kind};
}

TEST_CASE("correlation ids keep their order through a wrap, however they arrive") {
  CorrelationIds ids;
  const std::uint64_t before = ids.widen(UINT32_MAX - 1);
  CHECK(ids.widen(2) == before + 4);
  CHECK(ids.widen(UINT32_MAX) == before + 1);
  CHECK(ids.widen(0) == before + 2);
  CHECK(ids.widen(1U << 30) == before + 2 + (1U << 30));
}

TEST_CASE("an id from before a wrap that preceded the first one seen stays below it") {
  CorrelationIds ids;
  const std::uint64_t first = ids.widen(3);
  CHECK(ids.widen(UINT32_MAX) == first - 4);
}

TEST_CASE("correlation ids still grow after most of a lap has passed unseen") {
  CorrelationIds ids;
  const std::uint64_t before = ids.widen(1000);
  ids.skip();
  CHECK(ids.widen(990) == before - 10);
  CHECK(ids.widen(3'000'001'000U) == before + 3'000'000'000U);
}

TEST_CASE("correlation id 0 is none away from a wrap") {
  CorrelationIds ids;
  CHECK(ids.widen(0) == 0);
  ids.widen(GENERATE(5U, 3'000'000'000U));
  CHECK(ids.widen(0) == 0);
}

TEST_CASE("a clock jump is reported once, and taken out of the records after it") {
  const Nanos jump_ns = GENERATE(3600 * kSecond, -3600 * kSecond, 5 * kSecond, -5 * kSecond);
  Timebase timebase(at(0));
  CHECK_FALSE(timebase.observe(at(10) + 40, {at(10), at(10) + 100}));
  CHECK(timebase.observe(at(11) + jump_ns, {at(11), at(11)}) == Interval{at(10), at(11)});
  CHECK_FALSE(timebase.observe(at(12) + jump_ns, {at(12), at(12)}));
  CHECK(timebase.map(at(9), at(9.5), at(12)) == Interval{at(9), at(9.5)});
  CHECK(timebase.map(at(11) + jump_ns, at(11.5) + jump_ns, at(12)) == Interval{at(11), at(11.5)});
  CHECK(timebase.map(at(9), at(11.5) + jump_ns, at(12)) == Interval{at(9), at(11.5)});
}

TEST_CASE("an interrupted reading of the clock is no jump") {
  Timebase timebase(at(0));
  timebase.observe(at(0), {at(0), at(0)});
  CHECK_FALSE(timebase.observe(at(1), {at(1), at(1.25)}));
}

TEST_CASE("impossible timestamps are refused") {
  const Timebase timebase(at(0));
  CHECK_FALSE(timebase.map(0, at(1), at(2)));
  CHECK_FALSE(timebase.map(at(1.5), at(1), at(2)));
  CHECK_FALSE(timebase.map(at(1), at(3), at(2)));
  CHECK_FALSE(timebase.map(12345, 12399, at(2)));
  CHECK_FALSE(timebase.map(at(1), UINT64_MAX, at(2)));
}

/// A call that ends at `seconds`, so that only the hold under test can keep the watermark back.
Nanos advance_to(Watermark& watermark, double seconds, std::span<const Nanos> loans = {}) {
  watermark.on_call(launch(0, seconds, EventKind::call_sync), true);
  return watermark.advance(at(seconds), loans).watermark_ns;
}

TEST_CASE("a launch holds the watermark until its operation arrives") {
  Watermark watermark(at(0));
  watermark.on_call(launch(1, 2), true);
  CHECK(advance_to(watermark, 8) <= at(2));
  watermark.on_operation(1, at(8));
  CHECK(advance_to(watermark, 9) == at(9) - Watermark::kMargin);
}

TEST_CASE("a launch does not hold the watermark") {
  Watermark watermark(at(0));
  SECTION("if its operation came first, even when the driver's call comes later still") {
    watermark.on_operation(1, at(2));
    watermark.on_call(launch(1, 2), true);
    advance_to(watermark, 2.5);
    watermark.on_call(launch(1, 2), true);
  }
  SECTION("if it failed") {
    watermark.on_call(launch(1, 2), false);
  }
  SECTION("if it went into a graph") {
    watermark.on_capture_end(at(3));
    watermark.on_call(launch(1, 2), true);
    watermark.on_capture_begin(at(1));
  }
  CHECK(advance_to(watermark, 8) == at(8) - Watermark::kMargin);
}

TEST_CASE("a launch before a stream capture is still awaited, until it times out") {
  Watermark watermark(at(0));
  watermark.on_call(launch(1, 1), true);
  watermark.on_capture_begin(at(2));
  watermark.on_capture_end(at(3));
  CHECK(advance_to(watermark, 8) <= at(1));
  CHECK(advance_to(watermark, 12) == at(12) - Watermark::kMargin);
}

TEST_CASE("a graph launch holds the watermark while its operations keep coming") {
  Watermark watermark(at(0));
  watermark.on_call(launch(1, 1, EventKind::call_graph_launch), true);
  watermark.on_operation(1, at(5));
  CHECK(advance_to(watermark, 5) <= at(1));
  CHECK(advance_to(watermark, 7) == at(7) - Watermark::kMargin);
}

TEST_CASE("a withheld buffer holds the watermark, until it times out") {
  Watermark watermark(at(0));
  const std::array loans{at(3), at(59)};
  CHECK(advance_to(watermark, 60, loans) < at(3));
  CHECK(advance_to(watermark, 320, loans) > at(58));
}

TEST_CASE("a long call, which has no record yet, holds the watermark") {
  Watermark watermark(at(0));
  advance_to(watermark, 2);
  CHECK(watermark.advance(at(20), {}).watermark_ns <= at(2) + 5'000);
  CHECK(watermark.advance(at(100), {}).watermark_ns == at(100) - Watermark::kCallTimeout);
}

TEST_CASE("no hold keeps an unbounded number of records back") {
  Watermark watermark(at(0));
  const std::array loans{at(1)};
  CHECK(advance_to(watermark, 5, loans) < at(1));
  for (std::int64_t i = 0; i <= Backlog::kMostEvents; ++i) {
    watermark.on_operation(0, at(6));
  }
  CHECK(advance_to(watermark, 7, loans) == at(5));
  // It moves into that delivery by the three records that are too many.
  CHECK(advance_to(watermark, 8, loans) ==
        at(5) + (3 * (2 * kSecond / (Backlog::kMostEvents + 2))));
}

TEST_CASE("a backlog is held to its bound, whatever the size of the deliveries") {
  constexpr Nanos kEach = 1000;
  const std::int64_t delivery = GENERATE(1'000, 30'000, 70'000, 150'000);
  Backlog backlog;
  Nanos watermark_ns = backlog.floor(0, kDawn);
  for (std::int64_t events = delivery; events <= 1'000'000; events += delivery) {
    for (std::int64_t i = 0; i < delivery; ++i) {
      backlog.count();
    }
    watermark_ns = std::max(watermark_ns, backlog.floor(events * kEach, watermark_ns));
    const std::int64_t held = std::max(Backlog::kMostEvents, delivery);
    REQUIRE(watermark_ns == (events > Backlog::kMostEvents ? (events - held) * kEach : kDawn));
  }
}

}  // namespace
}  // namespace whyidle::cupti
