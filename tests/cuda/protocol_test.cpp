// The resident protocol, with a CPU thread in the place of each block.
#include <atomic>
#include <chrono>
#include <cstdint>
#include <cstring>
#include <random>
#include <thread>
#include <vector>

#include "runtime/cuda/reminder.hpp"
#include "runtime/cuda/resident_client.hpp"
#include "runtime/cuda/row_server.hpp"
#include "runtime/cuda/staging.hpp"
#include "runtime/cuda/watchdog.hpp"
#include "tests/support/catch.hpp"

namespace {

using namespace onnx2cpp_runtime::cuda;  // NOLINT(google-build-using-namespace)
using Clock = std::chrono::steady_clock;

// Odd widths, so that rows end in the middle of words and packets.
constexpr int left_bytes = 3;
constexpr int right_bytes = 4;
constexpr int output_bytes = 5;
constexpr int blocks = 3;
using Ports = RowPorts<64, 1, 2, left_bytes, right_bytes, output_bytes>;
constexpr RowLayout layout = RowLayout::of<Ports>(16);

std::uint8_t mix(const std::uint8_t* left, const std::uint8_t* right, std::int64_t row, int column,
                 std::int64_t salt) {
  return static_cast<std::uint8_t>(left[row * left_bytes + column % left_bytes] * 7 +
                                   right[row * right_bytes + column % right_bytes] + row + salt);
}

void compute(const RowJob& job) {
  for (std::int64_t row = job.first; row < job.end; ++row) {
    for (int column = 0; column < output_bytes; ++column) {
      static_cast<std::uint8_t*>(job.ports[2])[row * output_bytes + column] =
          mix(static_cast<std::uint8_t*>(job.ports[0]), static_cast<std::uint8_t*>(job.ports[1]), row, column,
              job.dims[0] + static_cast<std::int64_t>(job.scalar));
    }
  }
}

struct LoneThread {
  static constexpr int size = 1;
  Clock::time_point deadline;

  static int rank() { return 0; }
  static void synchronize() {}
  static void pause(int /*cycles*/) { std::this_thread::yield(); }
  static bool all(bool condition) { return condition; }
  bool is_expired() const {
    std::this_thread::yield();
    return Clock::now() > deadline;
  }
};

/// Like a stream, it starts a launch once the one before has ended.
class FakeGpu {
 public:
  FakeGpu(Sequence sequence, std::chrono::microseconds life, int timeout_ms = 60000)
      : mailboxes_(blocks),
        client_(mailboxes_.data(), blocks, sequence),
        life_(life),
        timeout_ms_(timeout_ms) {}
  FakeGpu(const FakeGpu&) = delete;
  FakeGpu& operator=(const FakeGpu&) = delete;
  ~FakeGpu() { join(); }

  int renew(Word /*number*/, int least, int most) {
    const int granted = lesser(most, is_crowded ? static_cast<int>(random_() % (blocks + 1)) : budget);
    return granted < least ? 0 : granted;
  }

  static bool extend(Word /*number*/) { return true; }

  void launch(Word number, int count, Stay stay) {
    const bool is_brief = stay == Stay::brief;
    if (stay != Stay::relieving) join();
    if (stay == Stay::relieving) ++reliefs;
    ++launches;
    lasting_blocks = greater(lasting_blocks, is_brief ? 0 : count);
    const std::chrono::microseconds life = is_brief ? std::chrono::microseconds(0) : life_;
    for (int block = 0; block < count && !is_stalled; ++block) {
      threads_.emplace_back([this, block, number, life, stay] {
        RowScratch<Ports> scratch{};
        const RowOrder order{mailboxes_.data(), number, &newest_, stay == Stay::relieving, nullptr, 0, {}};
        serve_order(LoneThread{Clock::now() + life}, block, order, scratch, compute);
      });
    }
    for (const auto end = Clock::now() + std::chrono::seconds(20); holds_launches && Clock::now() < end;) {
      is_held = true;
      std::this_thread::yield();
    }
    is_held = false;
  }

  void wait() {
    std::this_thread::yield();
    watchdog_.spin([] {});
  }

  /// Whether a call gives the right bytes and touches no others. Bit p of `in_place` registers port p.
  bool call(std::int64_t rows, unsigned in_place) {
    std::vector<std::uint8_t> data[3];
    SharedAddress ports[3];
    const std::size_t skew = random_() % 16;
    for (int port = 0; port < 3; ++port) {
      data[port].resize(skew + static_cast<std::size_t>(rows * layout.row_bytes[port]) + 1);
      for (std::uint8_t& byte : data[port]) byte = static_cast<std::uint8_t>(random_());
      auto* start = reinterpret_cast<Byte*>(data[port].data() + skew);
      ports[port] = {start, (in_place >> port & 1U) != 0 ? start : nullptr};
    }
    Request request{};
    request.fields[0] = static_cast<std::int64_t>(random_() % 100);
    request.scalar = static_cast<float>(random_() % 100);
    std::vector<std::uint8_t> expected = data[2];
    for (std::int64_t byte = 0; byte < rows * output_bytes; ++byte) {
      expected[skew + static_cast<std::size_t>(byte)] =
          mix(&data[0][skew], &data[1][skew], byte / output_bytes, static_cast<int>(byte % output_bytes),
              request.fields[0] + static_cast<std::int64_t>(request.scalar));
    }

    staging_.resize(greater(staging_.size(), RowTransfer::staging_bytes(layout, rows)));
    RowTransfer transfer(layout, rows, ports, {staging_.data(), staging_.data()});
    watchdog_ = Watchdog(timeout_ms_);
    client_.call(*this, transfer, request);
    return data[2] == expected;
  }

  void dismiss() {
    watchdog_ = Watchdog(timeout_ms_);
    client_.dismiss(*this, layout);
  }

  static bool relieve(void* object) {
    FakeGpu& gpu = *static_cast<FakeGpu*>(object);
    gpu.client_.relieve(gpu);
    return true;
  }

  bool random_call() {
    const auto rows = static_cast<std::int64_t>(1 + random_() % (random_() % 4 == 0 ? 1500 : 200));
    return call(rows, static_cast<unsigned>(random_() % 8));
  }

  std::atomic<int> launches = 0;
  std::atomic<int> reliefs = 0;
  std::atomic<bool> holds_launches = false;  ///< Their kernels start, but they don't return.
  std::atomic<bool> is_held = false;
  int lasting_blocks = 0;  ///< The most of any launch that wasn't brief.
  int budget = blocks;
  bool is_crowded = false;  ///< Each launch finds another budget.
  bool is_stalled = false;

 private:
  void join() {
    for (std::thread& thread : threads_) thread.join();
    threads_.clear();
  }

  std::vector<Mailbox> mailboxes_;
  Word newest_ = 0;
  ResidentClient client_;
  std::chrono::microseconds life_;
  int timeout_ms_;
  Watchdog watchdog_{0};
  std::vector<Byte> staging_;
  std::vector<std::thread> threads_;
  std::minstd_rand random_{1};  // NOLINT(cert-msc32-c,cert-msc51-cpp): the test repeats
};

}  // namespace

TEST_CASE("calls of every kind are right while kernels come and go") {
  FakeGpu gpu(0, std::chrono::microseconds(GENERATE(0, 2000)));
  for (int call = 0; call < 200; ++call) {
    REQUIRE(gpu.random_call());
    if (call % 50 == 0) std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  CHECK(gpu.launches > 1);
}

TEST_CASE("calls are right while the budget rises and falls") {
  FakeGpu gpu(0, std::chrono::microseconds(GENERATE(0, 300)));
  gpu.is_crowded = true;
  for (int call = 0; call < 200; ++call) REQUIRE(gpu.random_call());
  CHECK(gpu.call(3 * RowTransfer::chunk_rows(layout, 1'000'000) + 17, 0));
}

TEST_CASE("a dismissed kernel leaves at once, and the next call has a new one") {
  const bool would_stay = GENERATE(true, false);
  FakeGpu gpu(UINT16_MAX - 20, would_stay ? std::chrono::hours(1) : std::chrono::microseconds(100));
  gpu.dismiss();
  for (int round = 1; round <= 50; ++round) {
    REQUIRE((gpu.random_call() && gpu.random_call()));
    gpu.dismiss();
    if (round % 3 == 0) gpu.dismiss();
    if (would_stay) REQUIRE(gpu.launches == round);
  }
}

TEST_CASE("another thread replaces a kernel that is in use, and no call launches one") {
  FakeGpu gpu(UINT16_MAX - 20, std::chrono::hours(1));
  REQUIRE(gpu.call(1500, 0));
  {
    Reminder reminder(std::chrono::microseconds(500), FakeGpu::relieve, &gpu);
    reminder.wind_up();
    while (gpu.reliefs < 30) REQUIRE(gpu.random_call());
  }
  CHECK(gpu.launches == gpu.reliefs + 1);
  const int reliefs = gpu.reliefs;
  for (int idle = 0; idle < 4; ++idle) {
    FakeGpu::relieve(&gpu);
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  CHECK(gpu.reliefs <= reliefs + 1);
  gpu.dismiss();
}

TEST_CASE("no call waits for a relief whose launch is held up") {
  FakeGpu gpu(0, std::chrono::hours(1));
  REQUIRE(gpu.call(1500, 0));
  gpu.holds_launches = true;
  std::thread relief(FakeGpu::relieve, &gpu);
  while (!gpu.is_held) std::this_thread::yield();
  for (int call = 0; call < 20; ++call) CHECK(gpu.random_call());
  CHECK(gpu.is_held);
  gpu.holds_launches = false;
  relief.join();
  gpu.dismiss();
}

TEST_CASE("reliefs may meet kernels that leave, and dismissals") {
  FakeGpu gpu(0, std::chrono::microseconds(GENERATE(300, 2000)));
  Reminder reminder(std::chrono::microseconds(200), FakeGpu::relieve, &gpu);
  reminder.wind_up();
  for (int call = 0; call < 200; ++call) {
    REQUIRE(gpu.random_call());
    if (call % 7 == 0) gpu.dismiss();
  }
}

TEST_CASE("no more blocks stay than the budget has") {
  FakeGpu gpu(0, std::chrono::milliseconds(2));
  gpu.budget = GENERATE(0, 1, 2);
  for (int call = 0; call < 20; ++call) REQUIRE(gpu.call(200, 0));
  CHECK(gpu.lasting_blocks == gpu.budget);
}

TEST_CASE("a call longer than the staging area moves in chunks") {
  FakeGpu gpu(0, std::chrono::milliseconds(2));
  const std::int64_t rows = 3 * RowTransfer::chunk_rows(layout, 1'000'000) + 17;
  CHECK(gpu.call(rows, GENERATE(0U, 1U, 7U)));
}

TEST_CASE("sequence numbers wrap") {
  FakeGpu gpu(static_cast<Sequence>(UINT16_MAX - GENERATE(0, 1, 9)), std::chrono::milliseconds(2));
  for (int call = 0; call < 40; ++call) REQUIRE(gpu.random_call());
}

TEST_CASE("words from before a wrap are not taken for new ones") {
  std::vector<Mailbox> mailboxes(1);
  for (Word& word : mailboxes[0].reply) word = tagged(0xdead, 1);
  ResidentClient client(mailboxes.data(), 1, UINT16_MAX);
  struct Silent {
    static int renew(Word /*number*/, int /*least*/, int most) { return most; }
    static void launch(Word /*number*/, int /*blocks*/, Stay /*stay*/) {}
    [[noreturn]] static void wait() { onnx2cpp_runtime::fail("still waiting"); }
  } driver;
  Byte bytes[8] = {};
  const SharedAddress ports[] = {{bytes, nullptr}, {bytes, nullptr}, {bytes, nullptr}};
  RowTransfer transfer(layout, 1, ports, {});
  Request request{};
  CHECK_THROWS_WITH(client.call(driver, transfer, request), "still waiting");
}

TEST_CASE("a kernel that never answers ends in an error") {
  FakeGpu gpu(0, std::chrono::milliseconds(1), 20);
  gpu.is_stalled = true;
  CHECK_THROWS_WITH(gpu.call(GENERATE(1, 1000), 0), onnx2cpp::testing::contains("no answer within 20 ms"));
}

TEST_CASE("stagers copy each piece once") {
  const Stagers stagers(GENERATE(1, 3));
  for (const std::size_t count : {1, 2, 3, 17, 130}) {
    std::vector<int> copies(count);
    stagers.share(static_cast<std::int64_t>(count), [&](std::int64_t piece) { ++copies.at(piece); });
    CHECK(copies == std::vector<int>(count, 1));
  }
}
