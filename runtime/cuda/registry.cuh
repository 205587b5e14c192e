#pragma once

#include <cstddef>
#include <cstdint>
#include <mutex>
#include <new>
#include <vector>

#include "runtime/cuda/api.cuh"
#include "runtime/cuda/options.hpp"

namespace onnx2cpp_runtime {
inline namespace ONNX2CPP_TARGET {
namespace ONNX2CPP_HIDDEN cuda {

struct AddressRange {
  std::uintptr_t begin;
  std::uintptr_t end;

  bool meets(const AddressRange& other) const { return begin < other.end && other.begin < end; }
  void* pointer() const { return reinterpret_cast<void*>(begin); }
};

/// The host memory that this process has pinned through us. CUDA refuses a range that overlaps another, so
/// registrations share disjoint pieces.
class PinTable {
 public:
  /// One for all libraries, and never destroyed: a registration may outlive any static object.
  __attribute__((visibility("default"))) static PinTable& instance() {
    static PinTable* const table = new PinTable;
    return *table;
  }

  /// Whatever it returns, `release` must follow.
  cudaError_t acquire(AddressRange range, const void* owner) {
    const std::lock_guard<std::mutex> lock(mutex_);
    while (range.begin < range.end) {
      AddressRange piece = range;
      bool is_pinned = false;
      for (const Claim& claim : claims_) {
        if (!claim.piece.meets(piece)) continue;
        is_pinned = claim.piece.begin <= piece.begin;
        piece = is_pinned ? claim.piece : AddressRange{piece.begin, claim.piece.begin};
        if (is_pinned) break;
      }
      const cudaError_t status = is_pinned ? cudaSuccess : pin(piece);
      if (status != cudaSuccess) return status;
      claims_.push_back({piece, owner});
      range.begin = piece.end;
    }
    return cudaSuccess;
  }

  void release(const void* owner, bool can_unpin) {
    const std::lock_guard<std::mutex> lock(mutex_);
    for (std::size_t position = claims_.size(); position-- > 0;) {
      if (claims_[position].owner != owner) continue;
      const AddressRange piece = claims_[position].piece;
      claims_[position] = claims_.back();
      claims_.pop_back();
      bool is_shared = false;
      for (const Claim& claim : claims_) is_shared = is_shared || claim.piece.meets(piece);
      if (!is_shared && can_unpin) cudaHostUnregister(piece.pointer());
    }
  }

 private:
  struct Claim {
    AddressRange piece;
    const void* owner;
  };

  static cudaError_t pin(AddressRange piece) {
    return cudaHostRegister(piece.pointer(), piece.end - piece.begin,
                            cudaHostRegisterMapped | cudaHostRegisterPortable);
  }

  std::mutex mutex_;
  std::vector<Claim> claims_;
};

/// The buffers that one session reads and writes in place. It and each registration may die in any order.
class Registry : Immovable {
 public:
  ~Registry() {
    for (Record* record : records_) drop(record);
  }

  Owner add(int device, const void* pointer, std::size_t bytes) {
    if (bytes == 0) return {};
    const auto begin = reinterpret_cast<std::uintptr_t>(pointer);
    if (pointer == nullptr || begin + bytes < begin)
      fail("register_buffer needs the address and size of host memory");
    forget_ended();
    auto* record = new Record{{begin, begin + bytes}, nullptr, device, 1};
    Owner registration(record, end_registration);
    const cudaError_t status = PinTable::instance().acquire(record->range, record);
    // Memory that its owner has pinned already is refused, but serves as well.
    record->mapped = device_address(pointer, bytes);
    if (record->mapped == nullptr) require(status, "register a buffer");
    if (status != cudaSuccess || record->mapped == nullptr) cudaGetLastError();
    records_.push_back(record);
    record->holders = 2;
    return registration;
  }

  /// The GPU's address of a range, or null.
  Byte* find(const void* pointer, std::size_t bytes) const {
    const auto begin = reinterpret_cast<std::uintptr_t>(pointer);
    for (const Record* record : records_) {
      if (begin < record->range.begin || begin + bytes > record->range.end || !is_live(*record)) continue;
      if (record->mapped != nullptr) return record->mapped + (begin - record->range.begin);
    }
    return nullptr;
  }

 private:
  struct Record {
    AddressRange range;
    Byte* mapped;
    int device;
    int holders;
  };

  /// Null unless the GPU sees the range in one piece.
  static Byte* device_address(const void* pointer, std::size_t bytes) {
    auto* host = static_cast<Byte*>(const_cast<void*>(pointer));
    void* first = nullptr;
    void* last = nullptr;
    const bool is_mapped = cudaHostGetDevicePointer(&first, host, 0) == cudaSuccess &&
                           cudaHostGetDevicePointer(&last, host + (bytes - 1), 0) == cudaSuccess;
    return is_mapped && last == static_cast<Byte*>(first) + (bytes - 1) ? static_cast<Byte*>(first) : nullptr;
  }

  static bool is_live(const Record& record) {
    return __atomic_load_n(&record.holders, __ATOMIC_ACQUIRE) == 2;
  }

  static void drop(Record* record) {
    if (__atomic_sub_fetch(&record->holders, 1, __ATOMIC_ACQ_REL) == 0) delete record;
  }

  static void end_registration(void* object) {
    auto* record = static_cast<Record*>(object);
    const ApiScope scope(record->device, std::nothrow);
    PinTable::instance().release(record, scope.is_entered());
    drop(record);
  }

  void forget_ended() {
    for (std::size_t position = records_.size(); position-- > 0;) {
      if (is_live(*records_[position])) continue;
      drop(records_[position]);
      records_[position] = records_.back();
      records_.pop_back();
    }
  }

  std::vector<Record*> records_;
};

}  // namespace cuda
}  // namespace ONNX2CPP_TARGET
}  // namespace onnx2cpp_runtime
