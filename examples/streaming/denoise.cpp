// Denoises a recording at the pace at which it would be heard. Halfway through, it switches to weights that
// another thread has prepared. It prints each frame's latency.
#include <algorithm>
#include <chrono>
#include <cinttypes>
#include <cstdio>
#include <future>
#include <sndfile.hh>
#include <stdexcept>
#include <thread>
#include <vector>

#include "denoiser.hxx"

namespace {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

constexpr std::size_t hop = denoiser::Session::input_size<0>();

struct Record {
  Seconds latency;
  std::uint64_t weights;
};

/// In place. The result lags by one hop.
std::vector<Record> denoise(std::vector<float>& sound, Seconds period, const char* first,
                            const char* second) {
  denoiser::Options options;
  options.weights = first;
  denoiser::Session session(options);
  std::vector<Record> records(sound.size() / hop);
  auto loader = std::async(std::launch::async, [&] { session.prepare_weights(second); });

  const Clock::time_point start = Clock::now();
  for (std::size_t frame = 0; frame < records.size(); ++frame) {
    std::this_thread::sleep_until(start + period * frame);
    const Clock::time_point before = Clock::now();
    if (frame >= records.size() / 2) session.switch_weights();
    session.run(&sound[frame * hop], &sound[frame * hop]);
    records[frame] = {Clock::now() - before, session.weights_id()};
  }
  loader.get();
  return records;
}

void denoise_file(const char* source, const char* target, const char* first, const char* second) {
  SndfileHandle input(source);
  if (input.error() != 0 || input.channels() != 1)
    throw std::runtime_error(std::string(source) + ": " +
                             (input.error() != 0 ? input.strError() : "it must have one channel"));
  std::vector<float> sound((static_cast<std::size_t>(input.frames()) / hop + 2) * hop);
  const sf_count_t length = input.read(sound.data(), input.frames());
  const Seconds period(static_cast<double>(hop) / input.samplerate());
  const std::vector<Record> records = denoise(sound, period, first, second);

  SndfileHandle output(target, SFM_WRITE, SF_FORMAT_WAV | SF_FORMAT_FLOAT, 1, input.samplerate());
  if (output.write(&sound[hop], length) != length)
    throw std::runtime_error(std::string(target) + ": " + output.strError());
  std::puts("seconds microseconds weights");
  for (std::size_t frame = 0; frame < records.size(); ++frame) {
    std::printf("%.4f %.2f %016" PRIx64 "\n", (period * frame).count(), 1e6 * records[frame].latency.count(),
                records[frame].weights);
  }
}

}  // namespace

int main(int count, char** arguments) {
  try {
    if (count != 5)
      throw std::runtime_error("usage: denoise NOISY.wav DENOISED.wav FIRST.weights SECOND.weights");
    denoise_file(arguments[1], arguments[2], arguments[3], arguments[4]);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
