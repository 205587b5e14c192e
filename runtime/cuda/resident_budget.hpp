#pragma once

#include <chrono>
#include <cstdint>
#include <mutex>
#include <utility>

#include "runtime/cuda/mailbox.hpp"
#include "runtime/cuda/process_page.hpp"

namespace onnx2cpp_runtime {
inline namespace ONNX2CPP_TARGET {
namespace ONNX2CPP_HIDDEN cuda {

constexpr int max_resident_blocks = 32;

/// A resident kernel leaves after this long, busy or idle. While it runs, other threads' calls that wait for
/// the whole device can't finish.
constexpr std::uint64_t resident_life_ns = 18'000'000;

/// The blocks that all resident kernels of a process may have on one GPU. However large they are, half of the
/// multiprocessors then hold none.
constexpr int resident_budget(int multiprocessors) { return multiprocessors / 2; }

/// And those that one session may have.
constexpr int most_session_blocks(int multiprocessors) {
  return lesser(greater(resident_budget(multiprocessors) / 2, 1), max_resident_blocks);
}

/// One session's part of its GPU's budget. A launch's blocks count until each has said farewell.
class ResidentShare {
 public:
  ResidentShare(int device, int budget, const Mailbox* mailboxes, int mailbox_count)
      : ResidentShare(device, budget, &mailboxes->farewell) {
    for (int block = 0; block < mailbox_count; ++block) entry_.farewells[block] = &mailboxes[block].farewell;
  }
  /// For blocks that say farewell as one.
  ResidentShare(int device, int budget, const Word* farewell) : budget_(budget) {
    entry_.device = device;
    for (const Word*& own : entry_.farewells) own = farewell;
    const std::lock_guard<std::mutex> lock(ledger_.mutex);
    entry_.next = ledger_.first;
    ledger_.first = &entry_;
  }
  ~ResidentShare() {
    const std::lock_guard<std::mutex> lock(ledger_.mutex);
    Entry** link = &ledger_.first;
    while (*link != &entry_) link = &(*link)->next;
    *link = entry_.next;
  }
  ResidentShare(const ResidentShare&) = delete;
  ResidentShare& operator=(const ResidentShare&) = delete;

  /// The blocks that a launch may keep on the GPU, in place of the last one's: `least` to `most`, or else 0.
  int renew(Word launch, int least, int most) {
    const std::lock_guard<std::mutex> lock(ledger_.mutex);
    entry_.blocks = 0;
    const int blocks = due_blocks(most);
    entry_.launch = launch;
    entry_.blocks = blocks < least ? 0 : blocks;
    return entry_.blocks;
  }

  /// Whether a launch may take over the blocks of the one that runs. It may while they are still its share.
  bool extend(Word launch) {
    const std::lock_guard<std::mutex> lock(ledger_.mutex);
    const int blocks = std::exchange(entry_.blocks, 0);
    const bool is_due = due_blocks(entry_.wanted) == blocks;
    entry_.blocks = blocks;
    if (is_due) entry_.launch = launch;
    return is_due;
  }

 private:
  int due_blocks(int most) {
    entry_.wanted = most;
    entry_.asked_us = std::chrono::duration_cast<std::chrono::microseconds>(
                          std::chrono::steady_clock::now().time_since_epoch())
                          .count();
    int free = budget_;
    int wanting[max_resident_blocks + 1] = {};
    for (const Entry* other = ledger_.first; other != nullptr; other = other->next) {
      if (other->device != entry_.device) continue;
      const int held = other->held();
      free -= held;
      if (held != 0 || entry_.asked_us - other->asked_us < contending_us) ++wanting[other->wanted];
    }
    return lesser(lesser(most, free), fair_share(wanting));
  }

  /// For this long after a session has asked, about a kernel's life, the others leave room for it.
  static constexpr std::int64_t contending_us = 20'000;

  // Libraries of other releases read these two, so a change to either needs a new name for the page.
  static constexpr const char* page_name = "onnx2cpp-residents-1";
  struct Entry {
    Entry* next;
    int device;
    int wanted;
    std::int64_t asked_us;
    Word launch;
    int blocks;
    const Word* farewells[max_resident_blocks];

    int held() const {
      for (int block = 0; block < blocks; ++block) {
        if (content_of(load_acquire(farewells[block])) < launch) return blocks;
      }
      return 0;
    }
  };
  /// All zeros at first, which is an unlocked mutex.
  struct Ledger {
    std::mutex mutex;
    Entry* first = nullptr;
  };

  static Ledger& ledger() {
    static_assert(sizeof(Ledger) <= process_page_bytes);
    static Ledger* const found = [] {
      void* page = process_page(page_name);
      return page != nullptr ? static_cast<Ledger*>(page) : new Ledger;
    }();
    return *found;
  }

  /// The highest cap under which all wishes fit the budget, but at least 1. `wanting[b]` sessions want b.
  int fair_share(const int* wanting) const {
    int cap = max_resident_blocks;
    for (; cap > 1; --cap) {
      int total = 0;
      for (int blocks = 1; blocks <= max_resident_blocks; ++blocks)
        total += wanting[blocks] * lesser(blocks, cap);
      if (total <= budget_) break;
    }
    return cap;
  }

  Ledger& ledger_ = ledger();
  int budget_;
  Entry entry_{};
};

}  // namespace cuda
}  // namespace ONNX2CPP_TARGET
}  // namespace onnx2cpp_runtime
