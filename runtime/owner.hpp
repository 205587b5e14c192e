#pragma once

#include "runtime/error.hpp"

namespace onnx2cpp_runtime {

/// Sole ownership of an object, whose type may depend on the compiler's flags.
class Owner {
 public:
  ONNX2CPP_TAGGED Owner() {}  // NOLINT(modernize-use-equals-default): a defaulted one takes no tag
  ONNX2CPP_TAGGED Owner(void* object, void (*destroy)(void*)) : object_(object), destroy_(destroy) {}
  ONNX2CPP_TAGGED Owner(Owner&& other) noexcept : object_(other.object_), destroy_(other.destroy_) {
    other.object_ = nullptr;
  }
  ONNX2CPP_TAGGED Owner& operator=(Owner&& other) noexcept {
    if (this == &other) return *this;
    if (object_ != nullptr) destroy_(object_);
    object_ = other.object_;
    destroy_ = other.destroy_;
    other.object_ = nullptr;
    return *this;
  }
  Owner(const Owner&) = delete;
  Owner& operator=(const Owner&) = delete;
  ONNX2CPP_TAGGED ~Owner() {
    if (object_ != nullptr) destroy_(object_);
  }

  template <class Object>
  ONNX2CPP_TAGGED static Owner of(Object* object) {
    return {object, destroy<Object>};
  }

  ONNX2CPP_TAGGED void* get() const { return object_; }
  /// For a part of a session.
  template <class Object>
  ONNX2CPP_TAGGED Object& as() const {
    if (object_ == nullptr) fail("this session was moved from");
    return *static_cast<Object*>(object_);
  }

 private:
  template <class Object>
  ONNX2CPP_TAGGED static void destroy(void* object) {
    delete static_cast<Object*>(object);
  }

  void* object_ = nullptr;
  void (*destroy_)(void*) = nullptr;
};

}  // namespace onnx2cpp_runtime
