// A million calls of `run` at random sizes. Among them are calls that allocate, calls that throw, and
// sessions that come and go.
#include <malloc.h>

#include <cstdio>
#include <random>

#include "net.hxx"
#include "tests/support/allocations.h"

namespace {

constexpr std::size_t largest = 9;

class Caller {
 public:
  Caller() {
    session_.reserve(largest, largest);
    for (float& value : x_) value = static_cast<float>(random_() % 3);
  }

  void call_a_thousand_times() {
    const std::size_t before = allocation_count();
    for (int call = 0; call < 1000; ++call) run(session_, 0);
    allocations += allocation_count() - before;

    const std::int64_t row = 0;
    session_.infer(any_size(), any_size(), x_, &row);
    net::Session passing;
    run(passing, 0);
    try {
      run(session_, largest);
    } catch (const net::Error&) {
      ++errors;
    }
  }

  std::size_t allocations = 0;
  int errors = 0;

 private:
  std::size_t any_size() { return 1 + random_() % largest; }

  void run(net::Session& session, std::int64_t row) {
    std::size_t count = 0;
    session.run(any_size(), any_size(), x_, &row, y_, places_, count);
  }

  net::Session session_;
  std::minstd_rand random_;
  float x_[largest * largest] = {};
  float y_[largest] = {};
  std::int64_t places_[2 * largest * largest] = {};
};

std::size_t bytes_held() {
  const auto heap = mallinfo2();
  return heap.uordblks + heap.hblkhd;
}

}  // namespace

int main() {
  Caller caller;
  caller.call_a_thousand_times();
  const std::size_t before = bytes_held();
  for (int round = 1; round < 1000; ++round) caller.call_a_thousand_times();
  std::printf("%zu allocations by run, %d errors, %td more bytes held\n", caller.allocations, caller.errors,
              static_cast<std::ptrdiff_t>(bytes_held() - before));
}
