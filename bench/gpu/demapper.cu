// The demapper beside the reference pipeline: from host to host, among other threads, and on device data.
#include <atomic>
#include <thread>

#include "bench/gpu/race.cuh"
#include "bench/gpu/reference_pipeline.cuh"
#include "demapper.hxx"
#include "demapper_half.hxx"

namespace {

using bench::Contender;
using bench::Samples;
using demapper::gpu::Launch;
using demapper::gpu::Memory;
using demapper::gpu::Session;
using Llrs = std::vector<std::int16_t>;
using std::chrono::milliseconds;

constexpr std::size_t bits = Session::bits_per_symbol;
constexpr float kit_scale = 256;

Session session_for(Launch launch, Memory memory = Memory::automatic) {
  demapper::gpu::Options options;
  options.launch = launch;
  options.memory = memory;
  return Session(options);
}

/// Half precision is allowed a few steps, and the rest one.
void require_close(const std::string& name, const Llrs& actual, const Llrs& expected) {
  const int error = exact::largest_difference(actual.data(), expected.data(), expected.size());
  const bool is_half = name.find("fp16") != std::string::npos;
  if (is_half) std::printf("  %s is within %d of float64\n", name.c_str(), error);
  if (error > (is_half ? 4 : 1)) throw std::runtime_error(name + " is off by " + std::to_string(error));
}

void host_to_host(const exact::Demapper& model, std::size_t count) {
  std::printf("%zu symbols, host to host\n", count);
  const exact::Symbols symbols = exact::random_symbols(count, 1);
  const exact::Symbols pinned = symbols;
  Llrs llrs(count * bits);
  Llrs pinned_llrs(count * bits);

  bench::HostPipeline reference(model, std::min<std::size_t>(count, 512));
  bench::HostPipeline single_block(model, count);
  demapper::Session cpu;
  Session sessions[] = {session_for(Launch::stream), session_for(Launch::graph, Memory::copy),
                        session_for(Launch::graph), session_for(Launch::resident)};
  std::vector<demapper::gpu::Registration> registrations;
  for (Session& session : sessions) {
    session.reserve(count);
    registrations.push_back(session.register_buffer(pinned.values.data(), 4 * count));
    registrations.push_back(session.register_buffer(pinned.magnitudes.data(), 4 * count));
    registrations.push_back(session.register_buffer(pinned_llrs.data(), 2 * bits * count));
  }

  std::vector<Contender> contenders;
  const auto enter = [&](const std::string& name, auto& demapper, const exact::Symbols& input, Llrs& output) {
    contenders.push_back({name, [&] {
                            demapper.demap(count, input.values.data(), input.magnitudes.data(), output.data(),
                                           kit_scale);
                          }});
    std::fill(output.begin(), output.end(), -32768);
    contenders.back().call();
    require_close(name, output, model.demap(input));
  };
  enter("reference pipeline, fp16", reference, symbols, llrs);
  enter("the same in one block, fp16", single_block, symbols, llrs);
  enter("one CPU core", cpu, symbols, llrs);
  enter("stream", sessions[0], symbols, llrs);
  enter("graph, Memory::copy", sessions[1], symbols, llrs);
  enter("graph", sessions[2], symbols, llrs);
  enter("graph, registered", sessions[2], pinned, pinned_llrs);
  enter("resident", sessions[3], symbols, llrs);
  enter("resident, after a pause", sessions[3], symbols, llrs);
  contenders.back().pauses = true;
  enter("resident, registered", sessions[3], pinned, pinned_llrs);
  contenders.push_back({"graph, a new size each call", [&, fewer = 0]() mutable {
                          fewer ^= 1;
                          sessions[2].demap(count - fewer, symbols.values.data(), symbols.magnitudes.data(),
                                            llrs.data());
                        }});
  bench::race(contenders);
}

/// Resident workers on 512 symbols each, while this thread does something else.
template <class Meanwhile>
Samples with_workers(int count, Meanwhile meanwhile) {
  std::vector<Samples> samples(count);
  std::vector<std::thread> workers;
  std::atomic<int> ready{0};
  std::atomic<int> finished{0};
  for (Samples& own : samples) {
    workers.emplace_back([&] {
      const exact::Symbols symbols = exact::random_symbols(512, 1);
      Llrs llrs(512 * bits);
      Session session = session_for(Launch::resident);
      session.reserve(512);
      for (++ready; ready < count;) std::this_thread::yield();
      bench::sample_for(milliseconds(700), own, [&] {
        session.demap(512, symbols.values.data(), symbols.magnitudes.data(), llrs.data());
      });
      for (++finished; finished < count;) std::this_thread::yield();
    });
  }
  while (ready < count) std::this_thread::yield();
  while (finished == 0) meanwhile();
  Samples all;
  for (int worker = 0; worker < count; ++worker) {
    workers[worker].join();
    all.add(samples[worker]);
  }
  return all;
}

void among_threads() {
  std::printf("512 symbols, resident, among threads\n");
  const auto rest = [] { std::this_thread::sleep_for(milliseconds(1)); };
  Samples alone = with_workers(1, rest);
  alone.print("one worker");
  // What interrupts the thread makes a tail by itself.
  Samples spins;
  const std::chrono::duration<double, std::micro> median(alone.quantile(0.5));
  bench::sample_for(milliseconds(700), spins, [&] {
    for (const auto end = std::chrono::steady_clock::now() + median;
         std::chrono::steady_clock::now() < end;) {
    }
  });
  spins.print("  a spin of that median, with no GPU");
  with_workers(8, rest).print("eight workers");
  for (const int workers : {1, 8}) {
    Samples waits;
    with_workers(workers, [&] {
      void* memory = nullptr;
      waits.take([&] { on_gpu::must(cudaMalloc(&memory, 1 << 20)); });
      waits.take([&] { on_gpu::must(cudaFree(memory)); });
      waits.take([] { on_gpu::must(cudaDeviceSynchronize()); });
    }).print(std::to_string(workers) + " beside malloc, free and sync");
    waits.print("  those calls");
  }
}

void on_device(const exact::Demapper& model) {
  constexpr std::size_t period = 1 << 16;
  constexpr std::size_t count = 1 << 24;
  std::printf("%zu symbols on the device\n", count);
  const exact::Symbols symbols = exact::random_symbols(period, 2);
  on_gpu::Array<std::int16_t> values(2 * count);
  on_gpu::Array<std::int16_t> magnitudes(2 * count);
  on_gpu::Array<std::int16_t> llrs(bits * count);
  for (std::size_t first = 0; first < count; first += period) {
    values.write(symbols.values, 2 * first);
    magnitudes.write(symbols.magnitudes, 2 * first);
  }
  const bench::Pipeline pipeline(model, count, values.data(), magnitudes.data(), llrs.data());
  const on_gpu::Stream stream;
  Session single;
  demapper_half::gpu::Session half;
  const auto enqueue = [&](auto& session) {
    session.enqueue_demap(stream, count, values.data(), magnitudes.data(), llrs.data(), kit_scale);
    stream.wait();
  };
  std::vector<Contender> contenders{{"cuBLASLt pipeline, fp16", [&] { pipeline.run(); }},
                                    {"enqueue_demap, fp32", [&] { enqueue(single); }},
                                    {"enqueue_demap, fp16", [&] { enqueue(half); }}};
  for (const Contender& contender : contenders) {
    llrs.write(Llrs(bits * period, -32768), bits * (count - period));
    contender.call();
    require_close(contender.name, llrs.read(bits * (count - period), bits * period), model.demap(symbols));
  }
  bench::race(contenders);
}

}  // namespace

int main() {
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  const exact::Demapper model("demapper.layers");
  for (const std::size_t count : {64, 512, 3276, 45864}) host_to_host(model, count);
  among_threads();
  on_device(model);
}
