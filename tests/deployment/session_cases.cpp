// A swappable session with state, as C++ uses it. In the folder, GAIN.weights make stream.py's model multiply
// by GAIN squared. Under nvcc the sessions are the GPU's.
#include <algorithm>
#include <array>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <thread>
#include <vector>

#include "stream.hxx"
#include "tests/support/allocations.h"

#define REQUIRE(condition) \
  ((condition) ? void() : (std::fprintf(stderr, "line %d: %s\n", __LINE__, #condition), std::abort()))

namespace {

#if defined(__CUDACC__)
using Session = stream::gpu::Session;
using Options = stream::gpu::Options;
constexpr bool counts_allocations = false;  // The driver makes its own.
#else
using Session = stream::Session;
using Options = stream::Options;
constexpr bool counts_allocations = true;
#endif
using Row = std::array<float, Session::input_size<0>()>;

float factor_of(Session& session) {
  Row x;
  Row y;
  x.fill(1);
  session.run(x.data(), y.data());
  REQUIRE(std::all_of(y.begin(), y.end(), [&](float value) { return value == y[0]; }));
  return y[0];
}

float sum_of(Session& session) {
  Row sum;
  session.read_state(0, sum.data());
  return sum.back();
}

void switches_under_calls() {
  std::atomic<bool> is_done{false};
  std::atomic<int> changes{0};
  std::atomic<int> started{0};
  const auto call = [&] {
    Session session;
    float last = factor_of(session);
    float calls = 1;
    ++started;
    const std::size_t allocations = allocation_count();
    for (; !is_done && calls < 1e7F; ++calls) {
      const float factor = factor_of(session);
      REQUIRE(factor == 4 || factor == 9);  // A mix would be 6.
      changes += factor != last ? 1 : 0;
      last = factor;
      std::this_thread::yield();
    }
    REQUIRE(!counts_allocations || allocation_count() == allocations);
    REQUIRE(sum_of(session) == calls);
    while (!is_done) std::this_thread::yield();
    REQUIRE(factor_of(session) == 9);
  };
  std::array<std::thread, 8> threads;
  for (std::thread& thread : threads) thread = std::thread(call);
  while (started < 4) std::this_thread::yield();  // The others join during the switches.
  for (int load = 0; load < 1000; ++load) {
    stream::load_weights_for_all(load % 2 == 0 ? "2.weights" : "3.weights");
    std::this_thread::yield();
  }
  is_done = true;
  for (std::thread& thread : threads) thread.join();
  REQUIRE(changes > 0);
}

void two_halves() {
  Session session;
  Session other;
  REQUIRE(!session.switch_weights());
  session.load_weights("3.weights");
  std::thread([&] { session.prepare_weights("5.weights"); }).join();
  REQUIRE(factor_of(session) == 9);
  const std::uint64_t id = session.weights_id();
  REQUIRE(id != other.weights_id());
  const std::size_t allocations = allocation_count();
  REQUIRE(session.switch_weights() && !session.switch_weights());
  REQUIRE(factor_of(session) == 25);
  REQUIRE(!counts_allocations || allocation_count() == allocations);
  REQUIRE(factor_of(other) == 4);

  stream::load_weights_for_all("3.weights");
  Options options;
  options.weights = "5.weights";
  Session named(options);
  Session later;
  REQUIRE(factor_of(named) == 25 && factor_of(later) == 9 && factor_of(other) == 9 &&
          later.weights_id() == id);
  other = std::move(session);
  stream::load_weights_for_all("2.weights");
  REQUIRE(factor_of(other) == 4 && sum_of(other) == 3);
  other.reset();
  REQUIRE(sum_of(other) == 0 && factor_of(other) == 4 && sum_of(other) == 1);
}

void refusals(const std::vector<std::string>& paths) {
  Session session;
  session.load_weights("3.weights");
  for (const std::string& path : paths) {
    for (const bool is_for_all : {true, false}) {
      try {
        is_for_all ? stream::load_weights_for_all(path) : session.load_weights(path);
        std::puts("taken");
      } catch (const stream::Error& error) {
        if (is_for_all) std::puts(error.what());
      }
      REQUIRE(factor_of(session) == 9);
    }
  }
}

}  // namespace

int main(int count, char** arguments) {  // NOLINT(bugprone-exception-escape): it fails the test
  const std::string name = count > 1 ? arguments[1] : "";
  if (name == "refusals") {
    refusals({arguments + 2, arguments + count});
  } else {
    REQUIRE(name == "switches_under_calls" || name == "two_halves");
    name == "two_halves" ? two_halves() : switches_under_calls();
  }
}
