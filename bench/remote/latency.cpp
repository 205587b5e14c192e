// Usage: latency PORT. Times `demap` through the server beside a local call, the two taking turns.
#include <cstdio>

#include "examples/remote/client.hpp"

namespace {

using Clock = remote::Demapper::Clock;
constexpr int warm_calls = 50;
constexpr int timed_calls = 500;

template <class Call>
double microseconds(Call call) {
  const Clock::time_point start = Clock::now();
  call();
  return std::chrono::duration<double, std::micro>(Clock::now() - start).count();
}

double percentile(std::vector<double> times, std::size_t percent) {
  std::sort(times.begin() + warm_calls, times.end());
  return times[warm_calls + timed_calls * percent / 100];
}

}  // namespace

int main(int count, char** arguments) try {
  if (count != 2) throw std::runtime_error("usage: latency PORT");
  remote::Demapper client(remote::parse_address(arguments[1]), std::chrono::seconds(1));
  demapper::Session local;
  std::puts("symbols  local p50  remote p50  remote p99  added (us)");
  for (const std::size_t size : {12, 512, 3276}) {
    std::vector<std::int16_t> symbols(2 * size);
    for (std::size_t position = 0; position < symbols.size(); ++position)
      symbols[position] = static_cast<std::int16_t>(static_cast<int>(position * 37 % 1200) - 600);
    const std::vector<std::int16_t> magnitudes(2 * size, 300);
    std::vector<std::int16_t> llrs(size * remote::Demapper::bits_per_symbol);
    std::vector<double> here;
    std::vector<double> there;
    for (int call = 0; call < warm_calls + timed_calls; ++call) {
      here.push_back(
          microseconds([&] { local.demap(size, symbols.data(), magnitudes.data(), llrs.data()); }));
      there.push_back(microseconds([&] {
        if (!client.demap(size, symbols.data(), magnitudes.data(), llrs.data()))
          throw std::runtime_error(client.trouble());
      }));
    }
    std::printf("%7zu %10.1f %11.1f %11.1f %11.1f\n", size, percentile(here, 50), percentile(there, 50),
                percentile(there, 99), percentile(there, 50) - percentile(here, 50));
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
