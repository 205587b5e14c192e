#pragma once

#include <dlfcn.h>

#include <cstddef>
#include <cstdint>
#include <stdexcept>
#include <string>

namespace onnx2cpp::harness {

class Failure : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// One session of a library that `onnx2cpp build` made, reached through its C interface. The library
/// stays loaded, since CUDA doesn't survive being unloaded.
class LoadedModel {
 public:
  LoadedModel(const std::string& path, const std::string& name, int device, const std::string& options)
      : library_(dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL)), prefix_(name + "_") {
    if (library_ == nullptr) throw Failure(dlerror());
    bind(last_error_, "last_error");
    bind(describe_, "describe");
    bind(destroy_, "destroy");
    bind(output_shape_, "output_shape");
    bind(run_, "run_untyped");
    bind(enqueue_, "enqueue_untyped");
    bind(check_, "check");
    bind(launch_, "launch", true);
    bind(launch_reason_, "launch_reason", true);
    bind(demap_, "demap", true);
    bind(enqueue_demap_, "enqueue_demap", true);
    bind(reset_, "reset", true);
    int (*create)(int, const char*, void**) = nullptr;
    bind(create, "create_with");
    require(create(device, options.c_str(), &session_));
  }
  ~LoadedModel() { destroy_(session_); }
  LoadedModel(const LoadedModel&) = delete;
  LoadedModel& operator=(const LoadedModel&) = delete;

  /// Of the library, beside the model's interface.
  template <class Function>
  Function* function(const char* name) const {
    return reinterpret_cast<Function*>(dlsym(library_, name));
  }

  const char* describe() const { return describe_(); }
  /// Null on the CPU.
  const char* launch() const { return launch_ != nullptr ? launch_(session_) : nullptr; }
  const char* launch_reason() const { return launch_reason_(session_); }

  void output_shape(std::size_t output, const std::size_t* dims, std::size_t* shape) const {
    require(output_shape_(output, dims, shape));
  }
  void run(const std::size_t* dims, const void* const* inputs, void* const* outputs, std::size_t* counts) {
    require(run_(session_, dims, inputs, outputs, counts));
  }
  void enqueue(void* stream, const std::size_t* dims, const void* const* inputs, void* const* outputs,
               std::size_t* counts) {
    require(enqueue_(session_, stream, dims, inputs, outputs, counts));
  }
  /// A function of the model's interface that takes the session first.
  template <class... Arguments>
  void call(const char* name, Arguments... arguments) {
    int (*function)(void*, Arguments...) = nullptr;
    bind(function, name);
    require(function(session_, arguments...));
  }
  /// Does nothing to a model without state.
  void reset() { require(reset_ != nullptr ? reset_(session_) : 0); }
  void check() { require(check_(session_)); }
  void demap(std::size_t count, const void* symbols, const void* magnitudes, void* llrs, float scale) {
    if (demap_ == nullptr) throw Failure("the model has no demap");
    require(demap_(session_, count, symbols, magnitudes, llrs, scale));
  }

  void enqueue_demap(void* stream, std::size_t count, const void* symbols, const void* magnitudes, void* llrs,
                     float scale) {
    require(enqueue_demap_(session_, stream, count, symbols, magnitudes, llrs, scale));
  }

 private:
  template <class Function>
  void bind(Function*& function, const char* name, bool is_optional = false) {
    function = reinterpret_cast<Function*>(dlsym(library_, (prefix_ + name).c_str()));
    if (function == nullptr && !is_optional) throw Failure("the library lacks " + prefix_ + name);
  }

  void require(int status) const {
    if (status != 0) throw Failure(last_error_());
  }

  void* library_;
  std::string prefix_;
  void* session_ = nullptr;
  const char* (*last_error_)() = nullptr;
  const char* (*describe_)() = nullptr;
  const char* (*launch_)(void*) = nullptr;
  const char* (*launch_reason_)(void*) = nullptr;
  void (*destroy_)(void*) = nullptr;
  int (*output_shape_)(std::size_t, const std::size_t*, std::size_t*) = nullptr;
  int (*run_)(void*, const std::size_t*, const void* const*, void* const*, std::size_t*) = nullptr;
  int (*enqueue_)(void*, void*, const std::size_t*, const void* const*, void* const*, std::size_t*) = nullptr;
  int (*check_)(void*) = nullptr;
  int (*reset_)(void*) = nullptr;
  int (*enqueue_demap_)(void*, void*, std::size_t, const void*, const void*, void*, float) = nullptr;
  int (*demap_)(void*, std::size_t, const void*, const void*, void*, float) = nullptr;
};

}  // namespace onnx2cpp::harness
