#include <cstdlib>
#include <set>
#include <stdexcept>
#include <vector>

#include "runtime/oai/demapper.hpp"
#include "runtime/oai/receiver.hpp"
#include "tests/support/catch.hpp"

namespace {

using namespace onnx2cpp_runtime::oai;

/// Writes its own mark in place of LLRs, so that a test can tell which device served a call.
template <std::int16_t mark>
struct MarkingSession {
  static constexpr int bits_per_symbol = 4;
  static inline bool is_broken = false;
  static inline std::size_t longest_call = 0;

  MarkingSession() = default;
  template <class Options>
  explicit MarkingSession(const Options&) {}

  void reserve(std::size_t) {}
  onnx2cpp_runtime::Owner register_buffer(const void*, std::size_t) { return {}; }
  void run_untyped(const std::size_t*, const void* const*, void* const*) {
    if (is_broken) throw std::runtime_error("the test broke this device");
  }
  void demap(std::size_t count, const std::int16_t*, const std::int16_t*, std::int16_t* llrs, float) {
    if (is_broken) throw std::runtime_error("the test broke this device");
    longest_call = std::max(longest_call, count);
    std::fill_n(llrs, count * bits_per_symbol, mark);
  }
};

constexpr std::int16_t untouched = 0;
constexpr std::int16_t on_cpu = 1;
constexpr std::int16_t on_gpu = 2;

struct MarkingModel {
  static constexpr const char* name = "marking";
  static constexpr const char* fingerprint = "0";
  static constexpr bool has_gpu = true;
  using CpuSession = MarkingSession<on_cpu>;
  using GpuSession = MarkingSession<on_gpu>;
  struct GpuOptions {
    enum class Launch { stream, graph, resident } launch;
    int staging_threads;
  };
};

struct SilentModel : MarkingModel {
  static constexpr onnx2cpp_runtime::ReceiverForm form{1, 1, 13, 3, 4, 0, 0};
};

std::unique_ptr<Demapper<MarkingModel>> start_on_gpu(bool gpu_is_broken = false) {
  MarkingModel::GpuSession::is_broken = gpu_is_broken;
  Settings settings;
  settings.device = Settings::Device::cuda;
  return std::make_unique<Demapper<MarkingModel>>(settings);
}

std::set<std::int16_t> marks(Demapper<MarkingModel>& demapper, std::size_t count) {
  std::vector<std::int16_t> input(2 * count);
  std::vector<std::int16_t> llrs(4 * count, untouched);
  CHECK(demapper.compute({count, input.data(), input.data(), llrs.data()}) == Outcome::served);
  return {llrs.begin(), llrs.end()};
}

}  // namespace

TEST_CASE("the plugin stays on the CPU after the GPU has failed once") {
  const auto demapper = start_on_gpu();
  CHECK(marks(*demapper, 12) == std::set{on_gpu});
  MarkingModel::GpuSession::is_broken = true;
  CHECK(marks(*demapper, 12) == std::set{on_cpu});
  MarkingModel::GpuSession::is_broken = false;
  CHECK(marks(*demapper, 12) == std::set{on_cpu});
}

TEST_CASE("preparing a thread calls the GPU, and survives its failure") {
  const auto demapper = start_on_gpu();
  MarkingModel::GpuSession::is_broken = true;
  demapper->prepare_thread();
  MarkingModel::GpuSession::is_broken = false;
  CHECK(marks(*demapper, 12) == std::set{on_cpu});
}

TEST_CASE("the plugin starts on the CPU when the GPU doesn't") {
  CHECK(marks(*start_on_gpu(true), 3276) == std::set{on_cpu});
}

TEST_CASE("the search finds the most blocks that are in time, and tries none far beyond") {
  for (const int least : {1, 24}) {
    for (int limit = 0; limit <= 300; ++limit) {
      int largest_tried = 0;
      const int found = most_blocks_in_time(least, [&](int blocks) {
        largest_tried = std::max(largest_tried, blocks);
        return blocks <= limit;
      });
      REQUIRE(found == (limit < least ? 0 : std::min(limit, 275)));
      REQUIRE(largest_tried <= std::max(least, 2 * limit));
    }
  }
}

TEST_CASE("a receiver whose GPU fails leaves all later allocations to the gNB") {
  Receiver<SilentModel> receiver{Settings()};
  const auto form = SilentModel::form;
  Trial trial(form);
  Allocation allocation = trial.of(4);
  allocation.antennas = allocation.layers = allocation.is_whole = allocation.is_dmrs_type_1 = 1;
  allocation.symbols = form.symbols;
  CHECK(receiver.compute(allocation) == Outcome::served);
  SilentModel::GpuSession::is_broken = true;
  CHECK(receiver.compute(allocation) == Outcome::failure);
  SilentModel::GpuSession::is_broken = false;
  CHECK(receiver.compute(allocation) == Outcome::failure);
}

TEST_CASE("the plugin splits a call that is larger than its sessions were reserved for") {
  CHECK(marks(*start_on_gpu(), 7000) == std::set{on_gpu});
  CHECK(MarkingModel::GpuSession::longest_call == 3276);
}

TEST_CASE("a pool lends each session once, and again after its return") {
  int next = 0;
  Pool<int, 2> pool([&] { return next++; });
  auto first = pool.borrow();
  const auto second = pool.borrow();
  REQUIRE((first && second));
  CHECK(*first->session != *second->session);
  CHECK(!pool.borrow());
  first.reset();
  CHECK(pool.borrow());
}

TEST_CASE("the crossover is where the two devices' times meet") {
  const auto crossover = [](double launch, double gpu_per_symbol) {
    return find_crossover(
        [=](std::size_t count) { return static_cast<double>(count) * (1 - gpu_per_symbol) - launch; });
  };
  CHECK(crossover(400.25, 0.5) == 801);
  CHECK(crossover(20.5, 0) == 21);
  CHECK(crossover(4000, 0) == never);
  CHECK(crossover(1, 0) == 1);
}

TEST_CASE("a histogram's percentiles are at most one sixteenth too high") {
  Histogram histogram;
  CHECK(histogram.percentile(0.5) == 0);
  for (std::uint64_t duration = 1; duration <= 100000; ++duration) histogram.record(duration);
  CHECK(histogram.count() == 100000);
  for (const double share : {0.0001, 0.01, 0.5, 0.99, 1.0}) {
    const double found = static_cast<double>(histogram.percentile(share));
    CHECK(found >= share * 100000);
    CHECK(found <= share * 100000 * 17 / 16);
  }
  histogram.record(~std::uint64_t{0});
  CHECK(histogram.count() == 100001);
}
