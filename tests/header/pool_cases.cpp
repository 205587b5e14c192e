// Usage: pool_cases CASE
// Runs net.hxx, which takes [n, 14, 32] and [n, 1], and gives [n, 256]. Prints what it finds.
#include <sched.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cfenv>
#include <cmath>
#include <cstdio>
#include <cstring>
#include <ctime>
#include <string>
#include <thread>
#include <vector>

#include "net.hxx"
#include "tests/support/allocations.h"

namespace {

constexpr std::size_t largest = 300;

struct Call {
  explicit Call(std::size_t size) : n(size), x(n * 14 * 32), rows(n), y(n * 256) {
    for (std::size_t at = 0; at < x.size(); ++at) x[at] = std::sin(static_cast<float>(at));
    for (std::size_t at = 0; at < n; ++at) rows[at] = static_cast<std::int64_t>(at * 7 % n);
  }
  const std::vector<float>& on(net::Session& session) {
    session.run(n, x.data(), rows.data(), y.data());
    return y;
  }

  std::size_t n;
  std::vector<float> x;
  std::vector<std::int64_t> rows;
  std::vector<float> y;
};

net::Session session_with(int threads, const char* cores = "") {
  net::Options options;
  options.threads = threads;
  options.cores = cores;
  return net::Session(options);
}

double seconds_of(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return static_cast<double>(time.tv_sec) + 1e-9 * static_cast<double>(time.tv_nsec);
}

int differences(int threads, int repeats, int rounding = FE_TONEAREST) {
  net::Session alone;
  net::Session shared = session_with(threads);
  std::fesetround(rounding);
  int count = 0;
  for (const std::size_t n : {std::size_t{1}, std::size_t{7}, std::size_t{41}, largest}) {
    Call call(n);
    const std::vector<float> wanted = call.on(alone);
    for (int turn = 0; turn < repeats; ++turn)
      count += std::memcmp(call.on(shared).data(), wanted.data(), wanted.size() * sizeof(float)) != 0 ? 1 : 0;
  }
  return count;
}

void same_bits() {
  std::printf("%d %d %d", differences(2, 2), differences(3, 2), differences(7, 2));
  std::printf(" %d\n", differences(2, 2, FE_UPWARD));
}

void costs() {
  net::Session session = session_with(3);
  session.reserve(largest);
  Call call(largest);
  const std::size_t allocations = allocation_count();
  const auto others = [] {
    return seconds_of(CLOCK_PROCESS_CPUTIME_ID) - seconds_of(CLOCK_THREAD_CPUTIME_ID);
  };
  for (int turn = 0; turn < 10000 && others() < 0.05; ++turn) call.on(session);
  const std::size_t allocated = allocation_count() - allocations;
  std::this_thread::sleep_for(std::chrono::milliseconds(200));
  const double worked = others();
  std::this_thread::sleep_for(std::chrono::milliseconds(500));
  std::printf("%zu allocations, %s, %s\n", allocated, worked >= 0.05 ? "helped" : "not helped",
              others() - worked < 0.005 ? "idle" : "busy");
}

// New threads inherit the one core, and the priority.
void crowded(bool is_real_time) {
  cpu_set_t core;
  CPU_ZERO(&core);
  CPU_SET(sched_getcpu(), &core);
  const sched_param priority{1};
  if (sched_setaffinity(0, sizeof core, &core) != 0 ||
      (is_real_time && sched_setscheduler(0, SCHED_FIFO, &priority) != 0)) {
    std::puts("not permitted");
  } else {
    std::printf("%d\n", differences(16, 5));
  }
}

void forked() {
  Call call(largest);
  int status = 0;
  {
    net::Session session = session_with(3);
    const std::vector<float> wanted = call.on(session);
    if (fork() == 0) {
      const bool is_same = call.on(session) == wanted;
      { const net::Session ended = std::move(session); }
      _exit(is_same ? 0 : 1);
    }
    wait(&status);
  }
  std::printf("%d\n", status);
}

template <class Action>
void print_failure(const Action& action) {
  try {
    action();
    std::puts("no failure");
  } catch (const net::Error& error) {
    std::puts(error.what());
  }
}

void failures() {
  const std::string own = std::to_string(sched_getcpu());
  print_failure([&] { session_with(3, (own + ", " + own + "-" + own).c_str()); });
  for (const char* cores : {"0,0", "zero", "0,", "3-1", "1023"})
    print_failure([&] { session_with(2, cores); });
  print_failure([] { session_with(0); });
  net::Session session = session_with(2);
  Call call(largest);
  call.rows.back() = largest;
  print_failure([&] { call.on(session); });
  print_failure([&] { Call(largest).on(session); });
}

}  // namespace

int main(int /*argc*/, char** argv) {
  const std::string name = argv[1];
  if (name == "same_bits") same_bits();
  if (name == "costs") costs();
  if (name == "crowded" || name == "real_time") crowded(name == "real_time");
  if (name == "forked") forked();
  if (name == "failures") failures();
}
