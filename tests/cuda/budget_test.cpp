// The budget of resident blocks, without a GPU.
#include <chrono>
#include <deque>
#include <thread>
#include <vector>

#include "runtime/cuda/resident_budget.hpp"
#include "tests/support/catch.hpp"

namespace {

using namespace onnx2cpp_runtime::cuda;  // NOLINT(google-build-using-namespace)

/// A session whose kernels stay until they are told to leave.
class Resident {
 public:
  explicit Resident(int multiprocessors, int device = 0)
      : mailboxes_(max_resident_blocks),
        share_(device, resident_budget(multiprocessors), mailboxes_.data(), max_resident_blocks) {}

  int relaunch(int wanted, int least = 1) {
    leave();
    return blocks = share_.renew(++launch_, least, wanted);
  }
  void leave(int first_block = 0) {
    for (int block = first_block; block < blocks; ++block)
      store_release(&mailboxes_[static_cast<std::size_t>(block)].farewell, tagged(launch_, 1));
  }

  bool extend() {
    const bool is_extended = share_.extend(launch_ + 1);
    if (is_extended) leave();
    launch_ += is_extended ? 1 : 0;
    return is_extended;
  }

  int blocks = 0;

 private:
  std::vector<Mailbox> mailboxes_;
  ResidentShare share_;
  Word launch_ = 0;
};

}  // namespace

TEST_CASE("a kernel is relieved only while its blocks are its share") {
  Resident first(16);
  Resident second(16);
  REQUIRE(first.relaunch(6) == 6);
  CHECK(first.extend());
  CHECK(second.relaunch(8) == 2);
  CHECK_FALSE(first.extend());
  CHECK(first.relaunch(6) == 4);
}

TEST_CASE("resident sessions never hold more than half of the multiprocessors") {
  const int multiprocessors = GENERATE(1, 2, 16, 132);
  const int count = GENERATE(1, 8, 12, 80);
  std::deque<Resident> sessions;
  for (int session = 0; session < count; ++session) sessions.emplace_back(multiprocessors);
  for (int launch = 0; launch < 3 * count; ++launch) {
    sessions[static_cast<std::size_t>(launch % count)].relaunch(32);
    int total = 0;
    for (const Resident& session : sessions) total += session.blocks;
    REQUIRE(2 * total <= multiprocessors);
    REQUIRE((total > 0) == (multiprocessors > 1));
  }
}

TEST_CASE("sessions that came first make room, and a modest one leaves more for the others") {
  Resident first(16);
  Resident second(16);
  Resident modest(16);
  CHECK(modest.relaunch(1) == 1);
  CHECK(first.relaunch(8) == 7);
  // A refused session counts for only a moment, which this thread may sleep through.
  for (int round = 0; round < 100 && second.relaunch(8) == 0; ++round) first.relaunch(8);
  CHECK(first.blocks == 3);
  CHECK(second.blocks == 3);
  CHECK(first.relaunch(8, 4) == 0);
}

TEST_CASE("blocks come back once all of a launch have left, and each GPU has its own budget") {
  Resident first(16);
  Resident second(16);
  REQUIRE(first.relaunch(8) == 8);
  CHECK(Resident(16, 1).relaunch(8) == 8);
  first.leave(1);
  CHECK(second.relaunch(8) == 0);
  first.leave();
  std::this_thread::sleep_for(std::chrono::milliseconds(25));
  CHECK(second.relaunch(8) == 8);
}
