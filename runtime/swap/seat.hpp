#pragma once

#include <cstdint>
#include <cstring>
#include <mutex>

#include "runtime/swap/slots.hpp"
#include "runtime/weights_file.hpp"

namespace onnx2cpp_runtime {

class Seat;

/// The contents of one weights file, which all that have loaded it share.
struct Edition {
  const WeightsHead* head;
  std::size_t holders;
  Edition* next;
};

/// A swappable model's sessions and weights in this process. No call of the model takes its lock.
struct Hub {
  WeightsFormat format;
  std::mutex lock{};
  Edition* editions = nullptr;
  Edition* common = nullptr;  ///< The latest that was loaded for all.
  std::uint64_t common_loads = 0;
  Seat* seats = nullptr;
};

/// A session's place in its Hub.
class Seat {
 public:
  /// Copies weights to a slot of the session's device, on the loader's thread.
  using Upload = void (*)(void* device, int slot, const unsigned char* weights);

  /// An empty path is what was last loaded for all, or else the format's own.
  ONNX2CPP_TAGGED Seat(Hub& hub, const char* path) : hub_(hub) {
    const bool is_named = path != nullptr && *path != 0;
    std::unique_lock<std::mutex> lock(hub.lock);
    common_loads_ = hub.common_loads;
    if (!is_named && hub.common != nullptr) {
      hold(hub, editions_[0], hub.common);
    } else {
      lock.unlock();
      const Loading loading(hub, is_named ? path : hub.format.default_path);
      hold(hub, editions_[0], loading.edition);
    }
  }
  Seat(const Seat&) = delete;
  Seat& operator=(const Seat&) = delete;
  ONNX2CPP_TAGGED ~Seat() {
    const std::lock_guard<std::mutex> lock(hub_.lock);
    Seat** link = &hub_.seats;
    while (*link != nullptr && *link != this) link = &(*link)->next_;
    if (*link == this) *link = next_;
    for (Edition*& edition : editions_) hold(hub_, edition, nullptr);
  }

  /// Once the session is whole. It catches up on what was loaded for all in the meantime.
  ONNX2CPP_TAGGED void join(Upload upload = nullptr, void* device = nullptr) {
    const std::lock_guard<std::mutex> lock(hub_.lock);
    upload_ = upload;
    device_ = device;
    if (common_loads_ != hub_.common_loads) {
      fill(hub_.common);
      offer_now();
    }
    next_ = hub_.seats;
    hub_.seats = this;
  }

  ONNX2CPP_TAGGED void prepare(const char* path) {
    const Loading loading(hub_, path);
    fill(loading.edition);
    slots.finish_spare();
  }

  ONNX2CPP_TAGGED void load(const char* path) {
    const Loading loading(hub_, path);
    fill(loading.edition);
    offer_now();
  }

  /// No session is offered the weights before all have them. Gives their checksum.
  ONNX2CPP_TAGGED static std::uint64_t load_for_all(Hub& hub, const char* path,
                                                    bool needs_weighting = false) {
    const Loading loading(hub, path);
    const WeightsHead& head = *loading.edition->head;
    if (needs_weighting && head.no_weighting[0] != 0) refuse_weights(path, head.no_weighting);
    for (Seat* seat = hub.seats; seat != nullptr; seat = seat->next_) seat->fill(loading.edition);
    for (Seat* seat = hub.seats; seat != nullptr; seat = seat->next_) seat->offer_now();
    hold(hub, hub.common, loading.edition);
    ++hub.common_loads;
    return head.checksum;
  }

  /// For the thread whose turn it is.
  ONNX2CPP_TAGGED const WeightsHead& in_use() const { return *editions_[slots.in_use()]->head; }

  Slots slots;

 private:
  /// Reads a file, and then holds it and the lock.
  struct Loading {
    ONNX2CPP_TAGGED Loading(Hub& owner, const char* path) : hub(owner) {
      const WeightsHead* const head = read_weights(path, hub.format);
      hub.lock.lock();
      Edition* same = hub.editions;
      while (same != nullptr && same->head->checksum != head->checksum) same = same->next;
      if (same == nullptr) {
        same = new (std::nothrow) Edition{head, 0, hub.editions};
        if (same != nullptr) hub.editions = same;
      }
      if (same == nullptr || same->head != head) free_weights(head);
      if (same == nullptr) {
        hub.lock.unlock();
        refuse_weights(path, "out of memory");
      }
      hold(hub, edition, same);
    }
    Loading(const Loading&) = delete;
    Loading& operator=(const Loading&) = delete;
    ONNX2CPP_TAGGED ~Loading() {
      hold(hub, edition, nullptr);
      hub.lock.unlock();
    }

    Hub& hub;
    Edition* edition = nullptr;
  };

  /// Points a holder at an edition, and frees the one that it was the last to hold.
  ONNX2CPP_TAGGED static void hold(Hub& hub, Edition*& holder, Edition* edition) {
    if (edition != nullptr) ++edition->holders;
    Edition* const old = holder;
    holder = edition;
    if (old == nullptr || --old->holders != 0) return;
    Edition** link = &hub.editions;
    while (*link != old) link = &(*link)->next;
    *link = old->next;
    free_weights(old->head);
    delete old;
  }

  ONNX2CPP_TAGGED void fill(Edition* edition) {
    const int slot = slots.claim_spare();
    hold(hub_, editions_[slot], edition);
    if (upload_ != nullptr) upload_(device_, slot, weights_after(edition->head));
  }

  ONNX2CPP_TAGGED void offer_now() {
    slots.finish_spare();
    slots.offer();
    hold(hub_, editions_[slots.claim_spare()], nullptr);
  }

  Hub& hub_;
  Edition* editions_[3] = {};
  std::uint64_t common_loads_ = 0;
  Upload upload_ = nullptr;
  void* device_ = nullptr;
  Seat* next_ = nullptr;
};

}  // namespace onnx2cpp_runtime
