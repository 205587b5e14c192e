// Usage: simulate [SYMBOLS]
// Sends 16-QAM over a noisy channel, and prints the generated demapper's bit error rate, the information in
// its LLRs, and its latency.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <vector>

#include "channel.hpp"
#include "demapper.hxx"
#include "information.hpp"

static_assert(demapper::Session::bits_per_symbol == channel::bits_per_symbol,
              "This example sends 16-QAM, and needs a model with 4 outputs");

namespace {

constexpr std::size_t largest_call = 3276;  // One OFDM symbol of 273 resource blocks.

template <class Session>
void print_error_rates(Session& session, const char* device, std::size_t symbols_per_point) {
  std::printf("Bit error rate on the %s, %zu symbols a line\n", device, symbols_per_point);
  std::printf("%8s %12s %14s %12s\n", "SNR, dB", "generated", "exact log-MAP", "OAI max-log");
  std::mt19937 random(1);
  std::vector<std::int16_t> llrs(symbols_per_point * channel::bits_per_symbol);
  for (int snr_db = 0; snr_db <= 18; snr_db += 2) {
    const channel::Transmission sent =
        channel::transmit(symbols_per_point, snr_db, channel::Fading::none, random);
    session.demap(sent.size(), sent.symbols.data(), sent.magnitudes.data(), llrs.data());
    std::printf("%8d %12.3e %14.3e %12.3e\n", snr_db, channel::bit_error_rate(sent, llrs),
                channel::bit_error_rate(sent, channel::log_map(sent)),
                channel::bit_error_rate(sent, channel::max_log(sent)));
  }
}

// Bit errors show only the signs. A decoder needs the sizes too, which a constant scale gets wrong in a fade.
template <class Session>
void print_information(Session& session, const char* device, std::size_t symbols_per_point,
                       channel::Fading fading) {
  const bool fades = fading == channel::Fading::rayleigh;
  std::printf("\nGeneralized mutual information per coded bit after int8 clipping, in %s, on the %s\n",
              fades ? "Rayleigh fading" : "white noise", device);
  std::printf("%8s %12s %14s %14s\n", "SNR, dB", "generated", "OAI max-log", "scale of 256");
  std::mt19937 random(3);
  std::vector<std::int16_t> weighted(symbols_per_point * channel::bits_per_symbol);
  std::vector<std::int16_t> scaled(weighted.size());
  for (int snr_db = 0; snr_db <= (fades ? 24 : 15); snr_db += fades ? 4 : 3) {
    const channel::Transmission sent = channel::transmit(symbols_per_point, snr_db, fading, random);
    session.demap(sent.size(), sent.symbols.data(), sent.magnitudes.data(), weighted.data());
    session.demap(sent.size(), sent.symbols.data(), sent.magnitudes.data(), scaled.data(), 256);
    std::printf("%8d %12.4f %14.4f %14.4f\n", snr_db, channel::information(sent, weighted),
                channel::information(sent, channel::max_log(sent)), channel::information(sent, scaled));
  }
}

template <class Session>
void print_latency(Session& session, const char* device, std::size_t repeats) {
  using Clock = std::chrono::steady_clock;
  std::printf("\nLatency on the %s, int16 to int16\n%8s %10s %10s\n", device, "symbols", "p50, us",
              "p99, us");
  std::mt19937 random(2);
  const channel::Transmission sent = channel::transmit(largest_call, 10, channel::Fading::none, random);
  std::vector<std::int16_t> llrs(sent.bits.size());
  session.reserve(largest_call);
  for (const std::size_t count : {std::size_t{64}, std::size_t{512}, largest_call}) {
    std::vector<double> times(repeats);
    for (double& time : times) {
      const Clock::time_point start = Clock::now();
      session.demap(count, sent.symbols.data(), sent.magnitudes.data(), llrs.data());
      asm volatile(""
                   :
                   : "r"(llrs.data())
                   : "memory");  // Or the compiler may drop a result that nobody reads.
      time = std::chrono::duration<double, std::micro>(Clock::now() - start).count();
    }
    std::sort(times.begin(), times.end());
    std::printf("%8zu %10.2f %10.2f\n", count, times[times.size() / 2], times[times.size() * 99 / 100]);
  }
}

}  // namespace

int main(int argc, char** argv) {
  const long symbols = argc > 1 ? std::atol(argv[1]) : 250000;
  if (argc > 2 || symbols < 1000 || symbols > 100000000) {
    std::fprintf(stderr, "usage: simulate [SYMBOLS], from 1000 to 100000000 at each noise level\n");
    return 2;
  }
  const auto simulate = [&](auto&& session, const char* device) {
    print_error_rates(session, device, symbols);
    print_information(session, device, symbols, channel::Fading::none);
    print_information(session, device, symbols, channel::Fading::rayleigh);
    print_latency(session, device, std::min(symbols / 500, 2000L));
  };
  try {
    simulate(demapper::Session(), "CPU");
#if defined(__CUDACC__)
    std::printf("\n");
    simulate(demapper::gpu::Session(), "GPU");
#endif
  } catch (const demapper::Error& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
