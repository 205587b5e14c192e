// What sessions allocate, and calls whose outputs are their inputs. Prints a line for each.
#include <cstdio>
#include <numeric>
#include <vector>

#include "falling.hxx"
#include "pairs.hxx"
#include "spread.hxx"
#include "tests/support/allocations.h"

namespace {

void call_every_smaller_size() {
  constexpr std::size_t largest = 60;
  const std::vector<float> x(largest);
  float y = 0;
  falling::Session session;
  session.reserve(largest);
  const std::size_t before = allocation_count();
  for (std::size_t n = 0; n <= largest; ++n) session.run(n, x.data(), &y);
  std::printf("%zu allocations after reserve\n", allocation_count() - before);
}

void call_within_a_large_bound() {
  const std::size_t before = allocated_bytes();
  spread::Session session;
  float y = 0;
  for (const std::int64_t count : {30, 0, 300, 100}) {
    session.run(&count, &y);
    std::printf("%.0f ", static_cast<double>(y));
  }
  std::printf("in %s 1 MB\n", allocated_bytes() - before < 1 << 20 ? "under" : "over");

  session.reserve();
  const std::size_t allocations = allocation_count();
  const std::int64_t most = 2000;
  session.run(&most, &y);
  std::printf("%.0f with %zu allocations\n", static_cast<double>(y), allocation_count() - allocations);
}

void rotate_in_place() {
  constexpr std::size_t count = pairs::Session::inputs.size();
  float values[count];
  std::iota(values, values + count, 1.0F);
  const void* inputs[count];
  void* outputs[count];
  for (std::size_t position = 0; position < count; ++position) {
    inputs[position] = values + position;
    outputs[position] = values + (position + 1) % count;
  }
  pairs::Session().run_untyped(nullptr, inputs, outputs);
  for (const float value : values) std::printf("%.0f ", static_cast<double>(value));
}

}  // namespace

int main() {
  call_every_smaller_size();
  call_within_a_large_bound();
  rotate_in_place();
}
