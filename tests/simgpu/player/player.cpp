// simgpu_player SCRIPT: plays a recorded run to whatever profiler is injected, through the
// simulated CUPTI's buffers and through NVTX, with the run's own times, threads, ids and names.
//
// A script (see script.py) has one action a line, in time order: TIME THREAD VERB ARGUMENT...
//   push NAME | pop
//   call START CORRELATION NAME
//   delay START function_load|queue_full|buffer_request
//   work START END CORRELATION DEVICE STREAM BYTES KIND NAME
//   end
#include <cupti_callbacks.h>
#include <nvtx3/nvToolsExt.h>

#include <atomic>
#include <ctime>
#include <fstream>
#include <functional>
#include <map>
#include <sstream>
#include <string>
#include <thread>
#include <vector>

#include "core/kernels.hpp"

using namespace simgpu;

namespace {

constexpr Nanos kScriptOriginNs = 1000 * kSecond;
constexpr Nanos kRealTimeOffsetNs = 1'700'000'000 * kSecond;

constinit std::atomic<Nanos> virtual_now_ns = kScriptOriginNs - kMillisecond;

struct Action {
  Nanos time_ns = 0;
  int thread = 0;
  std::function<void()> perform;
};

template <class T>
T read(std::istream& line) {
  T value{};
  if (!(line >> value)) {
    fail("a line of the script is incomplete");
  }
  return value;
}

Nanos read_time(std::istream& line) {
  return kScriptOriginNs + read<Nanos>(line);
}

std::string read_name(std::istream& line) {
  std::string name;
  std::getline(line >> std::ws, name);
  return name;
}

template <class Value>
Value look_up(const std::map<std::string, Value>& table, const std::string& key) {
  const auto found = table.find(key);
  if (found == table.end()) {
    fail("the player does not know '" + key + "'");
  }
  return found->second;
}

/// Traces name a runtime call without the version that CUPTI appends.
std::map<std::string, Call> list_calls() {
  std::map<std::string, Call> calls;
  for (const Api api : {Api::runtime, Api::driver}) {
    const bool is_runtime = api == Api::runtime;
    const auto domain = is_runtime ? CUPTI_CB_DOMAIN_RUNTIME_API : CUPTI_CB_DOMAIN_DRIVER_API;
    const char* text = nullptr;
    for (std::uint32_t id = 1; cuptiGetCallbackName(domain, id, &text) == CUPTI_SUCCESS; ++id) {
      const std::string name = text;
      calls.emplace(is_runtime ? name.substr(0, name.rfind("_v")) : name, Call{api, id});
    }
  }
  return calls;
}

std::function<void()> parse_call(std::istream& line) {
  static const std::map<std::string, Call> calls = list_calls();
  const Nanos start_ns = read_time(line);
  const auto correlation = read<std::uint32_t>(line);
  Call call = look_up(calls, read_name(line));
  call.start_ns = start_ns;
  call.correlation = correlation;
  return [call]() mutable {
    call.end_ns = now_ns();
    observer()->call_left(call);
  };
}

std::function<void()> parse_delay(std::istream& line) {
  static const std::map<std::string, Delay> delays{{"function_load", Delay::function_load},
                                                   {"queue_full", Delay::queue_full},
                                                   {"buffer_request", Delay::buffer_request}};
  const Nanos start_ns = read_time(line);
  const Delay delay = look_up(delays, read_name(line));
  return [=] { observer()->delayed(delay, start_ns); };
}

std::function<void()> parse_work(std::istream& line) {
  using enum OperationKind;
  static const std::map<std::string, Operation> kinds{
      {"kernel", {.kind = kernel}},
      {"memset", {.kind = OperationKind::memset}},
      {"h2d_pageable", {.kind = copy, .from = {MemoryKind::pageable}}},
      {"h2d_pinned", {.kind = copy, .from = {MemoryKind::pinned}}},
      {"d2h", {.kind = copy, .to = {MemoryKind::pinned}}},
      {"d2d", {.kind = copy}},
      {"peer", {.kind = copy, .to = {MemoryKind::device, 1}}},
  };
  const Nanos start_ns = read_time(line);
  const Nanos end_ns = read_time(line);
  const auto correlation = read<std::uint32_t>(line);
  const int device = read<int>(line);
  const auto stream = read<std::uint32_t>(line);
  const auto bytes = read<std::size_t>(line);
  Operation operation = look_up(kinds, read<std::string>(line));
  operation.name = kernel_named(read_name(line)).name;
  operation.correlation = correlation;
  operation.device = device;
  operation.stream = stream;
  operation.bytes = bytes;
  return [=] {
    observer()->operation_timed(observer()->operation_queued(operation), start_ns, end_ns);
  };
}

std::function<void()> parse_verb(std::istream& line) {
  using Parser = std::function<std::function<void()>(std::istream&)>;
  static const std::map<std::string, Parser> parsers{
      {"push",
       [](std::istream& rest) {
         return [name = read_name(rest)] { nvtxRangePushA(name.c_str()); };
       }},
      {"pop", [](std::istream&) { return [] { nvtxRangePop(); }; }},
      {"end", [](std::istream&) { return [] {}; }},
      {"call", parse_call},
      {"delay", parse_delay},
      {"work", parse_work},
  };
  return look_up(parsers, read<std::string>(line))(line);
}

std::vector<Action> read_script(const char* path) {
  std::ifstream file(path);
  if (!file) {
    fail(std::string("cannot read ") + path);
  }
  std::vector<Action> actions;
  for (std::string text; std::getline(file, text);) {
    std::istringstream line(text);
    actions.push_back({read_time(line), read<int>(line), parse_verb(line)});
  }
  return actions;
}

/// Each recorded thread gets a real one, and they take turns.
void play(const std::vector<Action>& actions) {
  std::atomic<std::size_t> next = 0;
  const auto play_part = [&](int thread) {
    for (std::size_t index = next; index < actions.size(); index = next) {
      if (actions[index].thread != thread) {
        next.wait(index);
        continue;
      }
      for (; index < actions.size() && actions[index].thread == thread; ++index) {
        virtual_now_ns = actions[index].time_ns;
        actions[index].perform();
      }
      next = index;
      next.notify_all();
    }
  };
  std::map<int, std::jthread> threads;
  for (const Action& action : actions) {
    threads.try_emplace(action.thread, play_part, action.thread);
  }
}

}  // namespace

/// Takes the place of libc's in the whole process, so that a profiler which stamps NVTX ranges
/// itself reads the script's time too.
int clock_gettime(clockid_t clock, timespec* time) noexcept {
  const Nanos time_ns = virtual_now_ns + (clock == CLOCK_REALTIME ? kRealTimeOffsetNs : 0);
  *time = {time_ns / kSecond, time_ns % kSecond};
  return 0;
}

int main(int argc, char** argv) {
  if (argc != 2) {
    fail("usage: simgpu_player SCRIPT");
  }
  const std::vector<Action> actions = read_script(argv[1]);
  if (cuInit(0) != CUDA_SUCCESS || observer() == nullptr) {
    fail("no injected profiler is using CUPTI");
  }
  play(actions);
}
