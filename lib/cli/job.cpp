#include "cli/job.hpp"

#include <fmt/core.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstring>

namespace whyidle {
namespace {

constexpr int kCannotExecute = 126;
constexpr int kNotFound = 127;
constexpr int kKilledBySignal = 128;

int spawn(pid_t& job, std::vector<std::string>& command, const sigset_t& mask) {
  std::vector<char*> words;
  words.reserve(command.size() + 1);
  for (std::string& word : command) {
    words.push_back(word.data());
  }
  words.push_back(nullptr);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigmask(&attributes, &mask);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
  const int error = posix_spawnp(&job, words[0], nullptr, &attributes, words.data(), environ);
  posix_spawnattr_destroy(&attributes);
  return error;
}

int wait_and_forward(pid_t job, const sigset_t& watched) {
  int status = 0;
  while (waitpid(job, &status, WNOHANG) == 0) {
    siginfo_t info{};
    const int signal = sigwaitinfo(&watched, &info);
    // A key such as Ctrl-C has already reached the job, which is in our process group.
    const bool from_keyboard = info.si_code == SI_KERNEL && (signal == SIGINT || signal == SIGQUIT);
    if (signal > 0 && signal != SIGCHLD && !from_keyboard && info.si_pid != job) {
      kill(job, signal);
    }
  }
  return status;
}

}  // namespace

JobResult run_job(std::vector<std::string> command) {
  std::signal(SIGCHLD, SIG_DFL);  // If it was inherited as ignored, the status would be lost.
  sigset_t watched;
  sigemptyset(&watched);
  for (const int signal : {SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2}) {
    sigaddset(&watched, signal);
  }
  sigset_t original;
  sigprocmask(SIG_BLOCK, &watched, &original);
  pid_t job = 0;
  const int error = spawn(job, command, original);
  const int status = error == 0 ? wait_and_forward(job, watched) : 0;

  // A signal sent to the whole group may have ended the job; it must not cost the report too.
  const timespec no_wait{};
  while (sigtimedwait(&watched, nullptr, &no_wait) > 0) {
  }
  std::signal(SIGPIPE, SIG_IGN);  // Nor may a closed pipe replace the job's status.
  sigprocmask(SIG_SETMASK, &original, nullptr);

  if (error != 0) {
    return {.status = error == ENOENT ? kNotFound : kCannotExecute,
            .problem = fmt::format("cannot run {}: {}", command.front(), std::strerror(error))};
  }
  if (WIFSIGNALED(status)) {
    return {.started = true,
            .status = kKilledBySignal + WTERMSIG(status),
            .problem = fmt::format("the job was ended by signal {} ({})", WTERMSIG(status),
                                   strsignal(WTERMSIG(status)))};
  }
  return {.started = true, .status = WEXITSTATUS(status)};
}

}  // namespace whyidle
