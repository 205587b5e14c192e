// Models that are one kernel over rows.
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <memory>
#include <thread>

#include "demapper.hxx"
#include "demapper_half.hxx"
#include "shifted.hxx"
#include "tests/cuda/cases.cuh"
#include "tests/cuda/exact_demapper.hpp"

namespace {

using demapper::gpu::Launch;
using demapper::gpu::Options;
using demapper::gpu::Session;
using Clock = std::chrono::steady_clock;
using Llrs = std::vector<std::int16_t>;

constexpr std::size_t bits = Session::bits_per_symbol;
constexpr std::int16_t untouched = -32768;

struct Sample {
  explicit Sample(std::size_t count, bool has_extremes = true) : symbols(exact::random_symbols(count, 1)) {
    const std::int16_t extremes[][2] = {{32767, 0},      {-32768, -5}, {0, 1},
                                        {-32768, 32767}, {7, -32768},  {32767, 1}};
    for (std::size_t index = 0; has_extremes && index < 6; ++index) {
      symbols.values[5 * index] = extremes[index][0];
      symbols.magnitudes[5 * index] = extremes[index][1];
    }
    llrs = exact::Demapper("demapper.layers").demap(symbols);
  }

  /// Demaps some of the symbols into `output`, whose next value must stay as it is.
  template <class AnySession>
  bool matches(AnySession& session, std::size_t first, std::size_t count, std::int16_t* output,
               int slack = 1) const {
    std::fill(output, output + count * bits + 1, untouched);
    session.demap(count, &symbols.values[2 * first], &symbols.magnitudes[2 * first], output, 256);
    return exact::largest_difference(output, &llrs[first * bits], count * bits) <= slack &&
           output[count * bits] == untouched;
  }

  exact::Symbols symbols;
  Llrs llrs;
};

template <class Function>
void in_threads(unsigned count, Function function) {
  std::vector<std::thread> threads;
  for (unsigned thread = 0; thread < count; ++thread) threads.emplace_back(function, thread);
  for (std::thread& thread : threads) thread.join();
}

/// y[r, c] = x[r, c] + shift[c], on bytes. The shift isn't read by rows.
void check_shifted(shifted::gpu::Session& session, std::size_t rows) {
  std::vector<std::uint8_t> values(3 * rows + 1);
  for (std::size_t index = 0; index < values.size(); ++index)
    values[index] = static_cast<std::uint8_t>(index * 7);
  const std::uint8_t shift[] = {static_cast<std::uint8_t>(rows), 2, 3};
  session.run(rows, values.data(), shift, values.data());
  for (std::size_t index = 0; index < values.size(); ++index) {
    EXPECT(values[index] == static_cast<std::uint8_t>(index * 7 + (index < 3 * rows ? shift[index % 3] : 0)));
  }
}

long resident_kilobytes() {
  long size = 0;
  long pages = 0;
  std::ifstream("/proc/self/statm") >> size >> pages;
  return pages * (sysconf(_SC_PAGESIZE) / 1024);
}

/// Blocks that each need a whole multiprocessor wait for each other.
__global__ void meet(unsigned* arrived) {
  atomicAdd(arrived, 1);
  while (atomicAdd(arrived, 0) < gridDim.x) {
  }
}

int attribute(cudaDeviceAttr which) {
  int value = 0;
  on_gpu::must(cudaDeviceGetAttribute(&value, which, 0));
  return value;
}

}  // namespace

GPU_CASE(without_gpu_a_session_is_refused) {
  demapper::gpu::Options options;
  options.device = 99;
  EXPECT(cases::throws("no GPU", [&] { Session session(options); }));
}

GPU_CASE(demap_is_right_in_every_mode) {
  const Sample sample(100'000);
  Llrs output(sample.llrs.size() + 2);
  for (const auto& options : cases::all_modes<Options>()) {
    Session session(options);
    EXPECT(session.launch() == options.launch);
    for (const std::size_t count : {0, 1, 7, 64, 513, 512, 3276, 45864, 100'000, 65, 1}) {
      EXPECT(sample.matches(session, 0, count, &output[count % 2]));
    }
  }
}

GPU_CASE(half_precision_stays_close) {
  const Sample sample(45864, false);
  Llrs output(sample.llrs.size() + 1);
  const int largest = *std::max_element(sample.llrs.begin(), sample.llrs.end());
  for (const auto& options : cases::all_modes<Options>()) {
    demapper_half::gpu::Session session(options);
    for (const std::size_t count : {1, 33, 45864})
      EXPECT(sample.matches(session, 0, count, output.data(), 2 + largest / 300));
  }
}

GPU_CASE(an_output_may_be_an_input) {
  for (const auto& options : cases::all_modes<Options>()) {
    shifted::gpu::Session session(options);
    EXPECT(session.launch() == options.launch);
    for (const std::size_t rows : {1, 5, 1000, 300'000, 0}) check_shifted(session, rows);
  }
}

GPU_CASE(registered_buffers_work_at_any_alignment) {
  const Sample sample(50'000);
  Llrs output(sample.llrs.size() + 16);
  for (const auto& options : cases::all_modes<Options>()) {
    Session session(options);
    const auto values = session.register_buffer(sample.symbols.values.data(), 4 * 50'000);
    const auto head = session.register_buffer(output.data(), 2 * 9001);
    const auto tail = session.register_buffer(&output[9001], 2 * (output.size() - 9001));
    for (std::size_t skew = 1; skew < 9; ++skew) {
      EXPECT(sample.matches(session, skew, 2240 + skew, &output[skew]));
      EXPECT(sample.matches(session, skew, 45864, &output[9000 + skew]));
    }
  }
}

GPU_CASE(registrations_may_overlap_and_end_in_any_order) {
  const Sample sample(3276);
  Llrs output(sample.llrs.size() + 2);
  for (const auto& options : cases::all_modes<Options>()) {
    Session first(options);
    Session second(options);
    auto head = first.register_buffer(output.data(), 2 * 9001);
    const auto overlapping = second.register_buffer(&output[1], 2 * (output.size() - 1));
    for (int round = 0; round < 2; ++round, head = {}) {
      EXPECT(sample.matches(first, 0, 2000, output.data()));
      EXPECT(sample.matches(second, 0, 3276, &output[1]));
    }
  }
}

GPU_CASE(warm_calls_do_not_allocate) {
  const Sample sample(4000);
  Llrs output(sample.llrs.size() + 1);
  for (const auto& options : cases::all_modes<Options>()) {
    Session session(options);
    session.reserve(4000);
    const std::size_t before = cases::allocations();
    for (const std::size_t count : {3276, 1, 4000, 64})
      EXPECT(sample.matches(session, 0, count, output.data()));
    session.demap(9, sample.symbols.values.data(), sample.symbols.magnitudes.data(), output.data(), 16);
    EXPECT(cases::allocations() == before);
    EXPECT(exact::largest_difference(output.data(),
                                     exact::Demapper("demapper.layers").demap(sample.symbols, 16).data(),
                                     9 * bits) <= 1);
  }
}

GPU_CASE(enqueued_demap_is_one_kernel_in_a_capture) {
  const Sample sample(3276);
  const on_gpu::Array<std::int16_t> values(sample.symbols.values);
  const on_gpu::Array<std::int16_t> magnitudes(sample.symbols.magnitudes);
  const on_gpu::Array<std::int16_t> llrs(Llrs(sample.llrs.size() + 2, untouched));
  const on_gpu::Stream stream;
  Session session;
  const on_gpu::Graph graph(stream, [&] {
    session.enqueue_demap(stream, 3276, values.data(), magnitudes.data(), llrs.data() + 1, 256);
  });
  graph.run();
  const Llrs output = llrs.read();
  EXPECT(graph.nodes() == 1 && output.front() == untouched && output.back() == untouched);
  EXPECT(exact::largest_difference(&output[1], sample.llrs.data(), sample.llrs.size()) <= 1);
}

/// ONNX2CPP_SOAK_CALLS sets the number of calls.
GPU_CASE(eight_threads_call_two_resident_models) {
  const char* setting = std::getenv("ONNX2CPP_SOAK_CALLS");
  const long calls = (setting == nullptr ? 80'000 : std::atol(setting)) / 8;
  const Sample sample(8000);
  std::atomic<int> warm{0};
  std::atomic<long> warm_kilobytes{0};
  in_threads(8, [&](unsigned thread) {
    Session session(Options{Launch::resident});
    shifted::gpu::Session other(Options{Launch::resident});
    session.reserve(4000);
    other.reserve(4000);
    Llrs output(4000 * bits + 8);
    const auto registration = session.register_buffer(output.data(), thread % 2 * output.size() * 2);
    std::mt19937 random(thread);
    for (long call = 0; call < calls; ++call) {
      const std::size_t count = random() % (random() % 4 == 0 ? 4000 : 600);
      EXPECT(sample.matches(session, random() % 4000, count, &output[random() % 7]));
      if (call % 64 == 0) check_shifted(other, count);
      if (random() % 2000 == 0) std::this_thread::sleep_for(std::chrono::microseconds(random() % 20'000));
      if (call == calls / 4 && ++warm == 8) warm_kilobytes = resident_kilobytes();
    }
    const long growth = warm_kilobytes == 0 ? 0 : resident_kilobytes() - warm_kilobytes;
    std::printf("%ld calls; memory grew by %ld KB\n", calls, growth);
    EXPECT(growth < 1024);
  });
}

GPU_CASE(resident_sessions_leave_half_of_the_gpu_free) {
  const int whole = attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin);
  const int half = attribute(cudaDevAttrMultiProcessorCount) / 2;
  on_gpu::must(cudaFuncSetAttribute(meet, cudaFuncAttributeMaxDynamicSharedMemorySize, whole));
  on_gpu::Array<unsigned> arrived(1);
  const on_gpu::Stream stream;
  const Sample sample(4000);
  std::vector<Session> sessions;
  for (int session = 0; session < 6; ++session)
    sessions.emplace_back(Options{Launch::resident}).reserve(4000);
  Llrs output(sample.llrs.size() + 1);
  int prompt_rounds = 0;
  for (int round = 0; round < 10; ++round) {
    arrived.write({0});
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
    for (Session& session : sessions) EXPECT(sample.matches(session, 0, 4000, output.data()));
    const Clock::time_point start = Clock::now();
    meet<<<half, 1, whole, stream>>>(arrived.data());
    stream.wait();
    prompt_rounds += Clock::now() - start < std::chrono::milliseconds(5) ? 1 : 0;
    EXPECT(arrived.read()[0] == static_cast<unsigned>(half));
  }
  std::printf("%d of 10 launches found room at once\n", prompt_rounds);
  EXPECT(prompt_rounds >= 8);
}

GPU_CASE(more_resident_sessions_than_the_budget_has_blocks_are_served) {
  const Sample sample(600);
  std::vector<Session> sessions;
  for (int left = attribute(cudaDevAttrMultiProcessorCount) / 2 + 4; left > 0; --left)
    sessions.emplace_back(Options{Launch::resident}).reserve(600);
  Llrs output(sample.llrs.size() + 1);
  for (const std::size_t count : {600, 1, 300, 600}) {
    for (Session& session : sessions) EXPECT(sample.matches(session, 0, count, output.data()));
  }
}

GPU_CASE(a_second_thread_gets_an_error) {
  const Sample sample(4000);
  for (const auto& options : cases::all_modes<Options>()) {
    Session session(options);
    std::atomic<int> refusals{0};
    in_threads(2, [&](unsigned thread) {
      Llrs output(2000 * bits + 1);
      while (refusals < 20) {
        const auto call = [&] { EXPECT(sample.matches(session, 2000 * thread, 2000, output.data())); };
        if (cases::throws("another thread", call)) ++refusals;
      }
    });
  }
}

GPU_CASE(a_session_works_in_a_pushed_context_and_on_the_last_gpu) {
  const Sample sample(600);
  int devices = 0;
  on_gpu::must(cudaGetDeviceCount(&devices));
  // With one GPU a session never switches by itself.
  for (const bool is_pushed : {true, false}) {
    in_threads(1, [&](unsigned) {
      Llrs output(sample.llrs.size() + 1);
      for (Options options : cases::all_modes<Options>()) {
        options.device = devices - 1;
        demapper::detail::gpu_code::cuda::ContextSwitch context;
        if (is_pushed) EXPECT(context.enter(options.device) == 0);
        Session session(options);
        EXPECT(sample.matches(session, 0, 600, output.data()));
      }
      int device = -1;
      EXPECT(cudaGetDevice(&device) == cudaSuccess && device == 0);
    });
  }
}

GPU_CASE(sessions_come_and_go_during_a_capture) {
  const Sample sample(600);
  const on_gpu::Array<std::int16_t> cleared(Llrs(4, 1));
  const on_gpu::Stream stream;
  const on_gpu::Graph graph(stream, [&] {
    on_gpu::must(cudaMemsetAsync(cleared.data(), 0, 8, stream));
    in_threads(3, [&](unsigned) {
      Llrs output(600 * bits + 1);
      for (const auto& options : cases::all_modes<Options>()) {
        Session session(options);
        const auto registration = session.register_buffer(output.data(), 2 * output.size());
        for (const std::size_t count : {5, 600}) EXPECT(sample.matches(session, 0, count, output.data()));
      }
    });
  });
  graph.run();
  EXPECT(cleared.read() == Llrs(4, 0));
}

GPU_CASE(a_busy_resident_kernel_lets_others_synchronize) {
  const Sample sample(512);
  std::atomic<int> synchronized{0};
  in_threads(2, [&](unsigned thread) {
    Session session(Options{Launch::resident});
    Llrs output(512 * bits + 1);
    while (synchronized < 20) {
      if (thread == 0) {
        EXPECT(sample.matches(session, 0, 512, output.data()));
      } else {
        std::this_thread::sleep_for(std::chrono::milliseconds(1));
        on_gpu::must(cudaDeviceSynchronize());
        ++synchronized;
      }
    }
  });
}

GPU_CASE(the_process_ends_with_live_sessions) {
  static std::unique_ptr<Session> destroyed_after_cuda;
  static Llrs output(64 * bits + 1);
  static demapper::gpu::Registration registration;
  const Sample sample(64);
  destroyed_after_cuda = std::make_unique<Session>(Options{Launch::resident});
  registration = destroyed_after_cuda->register_buffer(output.data(), 2 * output.size());
  EXPECT(sample.matches(*destroyed_after_cuda, 0, 64, output.data()));
  EXPECT(sample.matches(*new Session(Options{Launch::resident}), 0, 64, output.data()));
}

GPU_CASE(a_fault_throws) {
  const Sample sample(64);
  Llrs output(64 * bits + 1);
  Session resident(Options{Launch::resident});
  Session faulty;
  EXPECT(sample.matches(resident, 0, 64, output.data()));
  const on_gpu::Stream stream;
  faulty.enqueue_demap(stream, 64, nullptr, nullptr, nullptr);
  EXPECT(cudaStreamSynchronize(stream) != cudaSuccess);
  EXPECT(cases::throws("illegal", [&] { faulty.check(); }));
  EXPECT(cases::throws("illegal", [&] { sample.matches(resident, 0, 64, output.data()); }));
}
