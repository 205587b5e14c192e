// Models of several kernels. models.py says what each computes.
#include <algorithm>
#include <chrono>
#include <numeric>
#include <random>
#include <thread>

#include "branch.hxx"
#include "countdown.hxx"
#include "draws.hxx"
#include "extended.hxx"
#include "library_branch.hxx"
#include "lookup.hxx"
#include "policy.hxx"
#include "positives.hxx"
#include "reversed.hxx"
#include "tenfold.hxx"
#include "tests/cuda/cases.cuh"
#include "wide.hxx"

namespace {

using reversed::gpu::Launch;
using reversed::gpu::Options;
using std::chrono::microseconds;
using Floats = std::vector<float>;
using Integers = std::vector<std::int64_t>;

Floats ramp(std::size_t count) {
  Floats values(count);
  for (std::size_t index = 0; index < count; ++index) values[index] = static_cast<float>(index % 11) - 5;
  return values;
}

Floats reversed_less_sum(const Floats& values) {
  const float sum = std::accumulate(values.begin(), values.end(), 0.0F);
  Floats result(values.rbegin(), values.rend());
  for (float& value : result) value -= sum;
  return result;
}

/// What the CPU draws for a model's first node.
Floats drawn_on_host(std::uint64_t seed, std::uint64_t call, std::size_t count) {
  const std::uint64_t state[] = {seed, call};
  const std::int64_t site = 0;
  Floats values(count + 3);
  for (std::size_t first = 0; first < count; first += 4)
    draws::detail::draw_uniform(static_cast<std::int64_t>(first / 4), state, &site, values.data(), 1);
  values.resize(count);
  return values;
}

}  // namespace

GPU_CASE(calls_and_replays_continue_the_stream_of_the_cpu) {
  constexpr std::size_t count = 1001;
  const Floats values = ramp(count);
  const on_gpu::Array<float> input(values);
  const on_gpu::Array<float> result(count);
  const on_gpu::Stream stream;
  for (auto options : cases::all_modes<Options>()) {
    options.seed = 77;
    draws::gpu::Session session(options);
    session.reserve(count);
    const on_gpu::Graph graph(stream, [&] { session.enqueue(stream, count, input.data(), result.data()); });
    for (std::uint64_t call = 1; call < 9; call += 3) {
      EXPECT(session.infer(count, values.data()) == drawn_on_host(77, call, count));
      for (const std::uint64_t replay : {call + 1, call + 2}) {
        graph.run();
        EXPECT(result.read() == drawn_on_host(77, replay, count));
      }
    }
  }
}

GPU_CASE(a_null_pointer_is_an_absent_input) {
  const Floats values = {1, 2};
  const Floats past = {7, 8, 9};
  for (const auto& options : cases::all_modes<Options>()) {
    extended::gpu::Session session(options);
    session.reserve(2, 3);
    for (int round = 0; round < 3; ++round) {
      EXPECT(session.infer(2, 3, values.data(), nullptr) == (Floats{-1, -2}));
      EXPECT(session.infer(2, 3, values.data(), past.data()) == (Floats{7, 8, 9, 1, 2}));
    }
  }
}

GPU_CASE(several_kernels_run_in_every_mode) {
  for (const auto& options : cases::all_modes<Options>()) {
    reversed::gpu::Session session(options);
    const char* reason = "";
    EXPECT(session.launch(&reason) == options.launch && reason == nullptr);
    for (const std::size_t count : {1000, 0, 3, 700'001, 999}) {
      Floats values = ramp(count);
      const Floats expected = reversed_less_sum(values);
      EXPECT(session.infer(count, values.data()) == expected);
      const auto registration = session.register_buffer(values.data(), 4 * count);
      session.run(count, values.data(), values.data());
      EXPECT(values == expected);
    }
  }
}

// A call that has been launched in vain would draw numbers too.
GPU_CASE(waiting_calls_that_expire_or_change_leave_no_trace) {
  std::vector<std::thread> threads;
  for (unsigned thread = 0; thread < 12; ++thread) {
    threads.emplace_back([thread] {
      Options options{Launch::resident};
      options.seed = thread;
      draws::gpu::Session drawing(options);
      reversed::gpu::Session reversing(options);
      std::mt19937 random(thread);
      std::size_t count = 1;
      for (std::uint64_t call = 1; call < 600; ++call) {
        if (random() % 8 == 0) count = random() % 50'000;
        Floats values = ramp(count);
        if (count > 0) values[random() % count] = static_cast<float>(call);
        EXPECT(reversing.infer(count, values.data()) == reversed_less_sum(values));
        const std::size_t few = count % 100;
        EXPECT(drawing.infer(few, values.data()) == drawn_on_host(thread, call, few));
        if (random() % 16 == 0) std::this_thread::sleep_for(microseconds(17'700 + random() % 500));
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
}

GPU_CASE(several_threads_stage_a_large_input) {
  for (const int threads : {0, 1, 3}) {
    Options options{Launch::resident};
    options.staging_threads = threads;
    reversed::gpu::Session session(options);
    for (std::size_t call = 0; call < 60; ++call) {
      const std::size_t count = call / 10 % 3 == 2 ? 90'001 : 400'003 + call / 10 * 70'000;
      Floats values = ramp(count + call);
      values.erase(values.begin(), values.begin() + static_cast<std::ptrdiff_t>(call));
      EXPECT(session.infer(count, values.data()) == reversed_less_sum(values));
      if (call % 7 == 0) std::this_thread::sleep_for(microseconds(16'000 + 50 * call));
    }
  }
  Options options;
  options.staging_threads = -1;
  EXPECT(cases::throws("staging_threads", [&] { reversed::gpu::Session session(options); }));
}

GPU_CASE(more_ports_than_one_copy_takes) {
  for (const auto& options : cases::all_modes<Options>()) {
    tenfold::gpu::Session session(options);
    for (std::size_t call = 0; call < 8; ++call) {
      const std::size_t count = call < 4 ? 9001 : 3;
      Floats values(10 * count);
      std::iota(values.begin(), values.end(), static_cast<float>(call));
      Floats result(10 * count);
      const void* inputs[10];
      void* outputs[10];
      for (std::size_t port = 0; port < 10; ++port) {
        inputs[port] = &values[port * count];
        outputs[port] = &result[port * count];
      }
      session.run_untyped(&count, inputs, outputs);
      EXPECT(result == Floats(values.rbegin(), values.rend()));
    }
  }
}

GPU_CASE(a_cluster_serves_one_row_in_every_mode) {
  for (const auto& options : cases::all_modes<Options>()) {
    policy::gpu::Session session(options);
    std::mt19937 random(1);
    const auto end = std::chrono::steady_clock::now() + microseconds(100'000);
    while (std::chrono::steady_clock::now() < end) {
      Floats values(256);
      for (float& value : values) value = static_cast<float>(random() % 5) - 2;
      const Floats result = session.infer(values.data());
      std::partial_sum(values.begin(), values.end(), values.begin());
      for (float& value : values) value = std::max(value, 0.0F);
      std::partial_sum(values.begin(), values.end(), values.begin());
      EXPECT(result == values);
      if (random() % 3000 == 0) std::this_thread::sleep_for(microseconds(40'000));
    }
  }
}

GPU_CASE(smaller_sizes_keep_the_graph) {
  reversed::gpu::Session session;
  session.reserve(5000);
  const Floats values = ramp(5000);
  Floats output(5000);
  const on_gpu::Array<float> input(values);
  const on_gpu::Array<float> result(5000);
  const on_gpu::Stream stream;
  for (const std::size_t count : {4000, 17, 0, 5000}) {
    const std::size_t before = cases::allocations();
    session.run(count, values.data(), output.data());
    session.enqueue(stream, count, input.data(), result.data());
    stream.wait();
    EXPECT(cases::allocations() == before);
    const Floats expected = reversed_less_sum(ramp(count));
    EXPECT(std::equal(expected.begin(), expected.end(), output.begin()) && result.read(0, count) == expected);
  }
}

GPU_CASE(calls_on_different_streams_take_turns) {
  constexpr std::size_t count = 20'000;
  constexpr std::int64_t trips = 200;
  countdown::gpu::Session session;
  session.reserve(count);
  const Floats first = ramp(count);
  const Floats second(count, 7);
  const on_gpu::Array<float> inputs[] = {on_gpu::Array<float>(first), on_gpu::Array<float>(second)};
  const on_gpu::Array<float> outputs[] = {on_gpu::Array<float>(count), on_gpu::Array<float>(count)};
  const on_gpu::Array<std::int64_t> device_trips(Integers{trips});
  const auto counted_down = [](Floats values) {
    for (float& value : values) value -= trips;
    return values;
  };
  for (int round = 0; round < 5; ++round) {
    const on_gpu::Stream streams[2];
    for (int call = 0; call < 2; ++call)
      session.enqueue(streams[call], count, inputs[call].data(), device_trips.data(), outputs[call].data());
    EXPECT(session.infer(count, first.data(), &trips) == counted_down(first));
    for (const on_gpu::Stream& stream : streams) stream.wait();
    EXPECT(outputs[0].read() == counted_down(first) && outputs[1].read() == counted_down(second));
  }
}

GPU_CASE(a_capture_outlives_growth) {
  reversed::gpu::Session session;
  on_gpu::Array<float> values(ramp(100));
  const on_gpu::Stream stream;
  const on_gpu::Graph graph(stream, [&] { session.enqueue(stream, 100, values.data(), values.data()); });
  session.reserve(10'000'000);
  reversed::gpu::Session moved(std::move(session));
  graph.run();
  EXPECT(values.read() == reversed_less_sum(ramp(100)));
}

GPU_CASE(an_index_out_of_range_throws) {
  const Integers good{2, -1};
  const Integers bad{1, 3};
  for (const auto& options : cases::all_modes<Options>()) {
    lookup::gpu::Session session(options);
    EXPECT(cases::throws("range", [&] { session.infer(2, bad.data()); }));
    EXPECT(cases::throws("range", [&] { session.infer(2, bad.data()); }));
    EXPECT(session.infer(2, good.data()) == Floats{30, 30});

    const on_gpu::Array<std::int64_t> indices(bad);
    const on_gpu::Array<float> output(2);
    const on_gpu::Stream stream;
    session.enqueue(stream, 2, indices.data(), output.data());
    stream.wait();
    EXPECT(cases::throws("range", [&] { session.check(); }));
    session.check();
  }
}

GPU_CASE(sizes_from_data_come_back) {
  const Floats values{1, -1, 0, 2, 3};
  for (const auto& options : cases::all_modes<Options>()) {
    positives::gpu::Session session(options);
    Floats output(5, 9);
    std::size_t count = 0;
    session.run(5, values.data(), output.data(), count);
    EXPECT(count == 3 && output == Floats{1, 2, 3, 9, 9});

    const on_gpu::Array<float> input(values);
    const on_gpu::Array<float> result(5);
    const on_gpu::Array<std::size_t> counts(1);
    const on_gpu::Stream stream;
    on_gpu::Graph(stream, [&] {
      session.enqueue(stream, 4, input.data(), result.data(), counts.data());
    }).run();
    EXPECT(counts.read()[0] == 2 && result.read(0, 2) == Floats{1, 2});
  }
}

GPU_CASE(the_gpu_decides_a_branch_on_data) {
  for (const Launch launch : {Launch::stream, Launch::graph, Launch::resident}) {
    branch::gpu::Session session(Options{launch});
    EXPECT(session.launch() == launch);
    const auto infer = [&](const Floats& values) { return session.infer(values.size(), values.data()); };
    for (int round = 0; round < 3; ++round) {
      EXPECT(infer({1, 2, 3, 4}) == Floats{3, 4, 1, 2});
      EXPECT(infer({1, 2, 3, -5}) == Floats{25, 9, 4, 1});
      EXPECT(infer({1, 2, 3, -7}) == Floats{7, -3, -2, -1});
      // An odd size fails only on the side that makes pairs.
      EXPECT(infer({1, 2, -2}) == Floats{4, 4, 1});
      EXPECT(cases::throws("as many elements", [&] { infer({1, 2, 3}); }));
      EXPECT(infer({1, 2, -4}) == Floats{4, -2, -1});
    }
  }

  branch::gpu::Session session;
  session.reserve(2);
  const on_gpu::Array<float> values(Floats{1, -3});
  const on_gpu::Stream stream;
  const on_gpu::Graph graph(stream, [&] { session.enqueue(stream, 2, values.data(), values.data()); });
  graph.run();
  EXPECT(values.read() == Floats{3, -1});
  graph.run();
  EXPECT(values.read() == Floats{3, -1});
}

GPU_CASE(a_branch_with_cublas_is_followed_but_not_captured) {
  library_branch::gpu::Session session(Options{Launch::resident});
  EXPECT(session.launch() == Launch::graph);
  Floats sums(40);
  std::iota(sums.begin(), sums.end(), 1.0F);
  EXPECT(session.infer(1, Floats(40, 1).data()) == sums);

  const on_gpu::Array<float> values(Floats(40, -2));
  const on_gpu::Stream stream;
  session.enqueue(stream, 1, values.data(), values.data());
  stream.wait();
  EXPECT(values.read() == Floats(40, 2));
  const on_gpu::Graph graph(stream, [&] {
    EXPECT(
        cases::throws("branch on data", [&] { session.enqueue(stream, 1, values.data(), values.data()); }));
  });
}

GPU_CASE(a_loop_runs_on_many_blocks) {
  countdown::gpu::Session session;
  const std::int64_t trips = 7;
  for (const std::size_t count : {3, 100'000, 50}) {
    Floats expected = ramp(count);
    std::reverse(expected.begin(), expected.end());
    for (float& value : expected) value -= trips;
    EXPECT(session.infer(count, ramp(count).data(), &trips) == expected);
  }
}

GPU_CASE(a_stalled_kernel_times_out) {
  countdown::gpu::Options options;
  options.timeout_ms = 50;
  countdown::gpu::Session session(options);
  const float value = 0;
  const std::int64_t trips = 1'000'000;
  EXPECT(cases::throws("no answer within 50 ms", [&] { session.infer(1, &value, &trips); }));
  EXPECT(cases::throws("new session", [&] { session.infer(1, &value, &trips); }));
}

GPU_CASE(cublas_graphs_are_cached_by_size) {
  constexpr std::size_t width = 40;
  wide::gpu::Session session;
  for (std::size_t call = 0; call < 120; ++call) {
    const std::size_t rows = call / 3 % 20;
    Floats values = ramp(rows * width + call);
    values.erase(values.begin(), values.begin() + static_cast<std::ptrdiff_t>(call));
    const Floats output = session.infer(rows, values.data());
    for (std::size_t index = 0; index < output.size(); ++index) {
      const float* row = &values[index / width * width];
      EXPECT(output[index] == std::max(std::accumulate(row, row + index % width + 1, 1.0F), 0.0F));
    }
  }
}
