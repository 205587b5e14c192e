#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <thread>

#include "runtime/config.hpp"
#include "runtime/oai/tally.hpp"

namespace onnx2cpp_runtime {
inline namespace ONNX2CPP_TARGET {
namespace oai {

/// Sessions that any thread may borrow for one call, without waiting or allocating.
///
/// Nothing here is thread_local: a loaded library's thread-local storage is allocated at its first use, and a
/// thread that ends would take its session with it.
template <class Session, std::size_t size>
class Pool {
 public:
  struct alignas(128) Entry {
    std::atomic<bool> busy{false};
    std::optional<Session> session;
    Tally tally;
  };

  struct Return {
    void operator()(Entry* entry) const { entry->busy.store(false, std::memory_order_release); }
  };
  using Loan = std::unique_ptr<Entry, Return>;

  template <class Make>
  explicit Pool(Make make) {
    for (Entry& entry : entries_) entry.session.emplace(make());
  }

  /// Null if every session is in use.
  Loan borrow() {
    const std::size_t first = home_of(std::this_thread::get_id());
    for (std::size_t step = 0; step < size; ++step) {
      Entry& entry = entries_[(first + step) % size];
      if (!entry.busy.exchange(true, std::memory_order_acquire)) return Loan(&entry);
    }
    return nullptr;
  }

  void add_to(Tally& total) const {
    for (const Entry& entry : entries_) total.add(entry.tally);
  }

 private:
  /// A thread starts its search at the same entry each time, so that the entry stays in that core's cache.
  std::size_t home_of(std::thread::id thread) {
    for (std::size_t place = 0; place < size; ++place) {
      std::thread::id resident = residents_[place].load(std::memory_order_relaxed);
      if (resident == thread) return place;
      if (resident == std::thread::id() && residents_[place].compare_exchange_strong(resident, thread))
        return place;
    }
    return std::hash<std::thread::id>()(thread) % size;
  }

  std::atomic<std::thread::id> residents_[size] = {};
  Entry entries_[size];
};

}  // namespace oai
}  // namespace ONNX2CPP_TARGET
}  // namespace onnx2cpp_runtime
