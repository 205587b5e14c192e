// A second thread comes in while a call is held up inside a custom operator.
#include <atomic>
#include <cstdio>
#include <cstring>
#include <thread>

#include "net.hxx"

namespace {

template <class Action>
const char* outcome_of(const Action& action) {
  try {
    action();
    return "ran";
  } catch (const net::Error& error) {
    return std::strstr(error.what(), "another thread") != nullptr ? "busy" : "failed";
  }
}

}  // namespace

int main() {
  net::Session session;
  const float x[] = {1, 2};
  float held[2] = {};
  float y[2] = {};
  std::int16_t pair[2] = {1, 1};
  std::int16_t llrs[2] = {};
  std::thread first([&] { session.run(1, x, held); });
  while (stage != 1) std::this_thread::yield();
  std::puts(outcome_of([&] { session.run(1, x, y); }));
  std::puts(outcome_of([&] { session.demap(1, pair, pair, llrs, 1); }));
  std::puts(outcome_of([&] { session.reserve(1000); }));
  stage = 2;
  first.join();
  std::printf("%g %g, %g %g\n", held[0], held[1], y[0], y[1]);
  std::puts(outcome_of([&] { session.run(SIZE_MAX, x, y); }));
  std::puts(outcome_of([&] { session.run(1, x, y); }));
}
