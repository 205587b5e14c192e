#pragma once

#include <cublas_v2.h>

#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <vector>

#include "runtime/cuda/launcher.cuh"
#include "runtime/cuda/library_kernels.cuh"

namespace onnx2cpp_runtime {
inline namespace ONNX2CPP_TARGET {
namespace ONNX2CPP_HIDDEN cuda {

inline void require(cublasStatus_t status, const char* action) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  char message[256];
  std::snprintf(message, sizeof message, "cuBLAS failed to %s: %s", action, cublasGetStatusString(status));
  fail(message);
}

/// Writes down everything that some work's launches depend on.
class WorkKey final : public Launcher {
 public:
  using Launcher::Launcher;

  void take(const Work& work) {
    pieces_.clear();
    work.describe(*this);
  }
  bool operator==(const WorkKey& other) const {
    return pieces_.size() == other.pieces_.size() &&
           std::memcmp(pieces_.data(), other.pieces_.data(), pieces_.size() * sizeof(Piece)) == 0;
  }

  void submit(const KernelLaunch& launch) override {
    append(&launch.function, sizeof launch.function);
    append(&launch.blocks, sizeof launch.blocks);
    append(launch.argument, launch.argument_bytes);
  }
  void multiply(const LibraryProduct& product) override { append(&product, sizeof product); }

 private:
  struct Piece {
    Word bits;
  };

  void append(const void* data, std::size_t bytes) {
    const std::size_t end = pieces_.size();
    pieces_.resize(end + pieces(bytes, sizeof(Piece)));
    std::memcpy(&pieces_[end], data, bytes);
  }

  std::vector<Piece> pieces_;
};

/// cuBLAS picks its kernels by size, so its graphs can't be updated. They are captured, and the most recently
/// used are kept. Work is captured when it comes a second time, so that sizes which never repeat cost
/// nothing.
class Cublas final : public Library, Immovable {
 public:
  explicit Cublas(const Processors& processors)
      : key_(processors), cache_(cache_size, Captured{WorkKey(processors), nullptr, 0}) {
    workspace_.reserve(workspace_bytes);
    require(cublasCreate(&handle_), "start");
  }

  ~Cublas() override {
    for (Captured& captured : cache_) forget(captured);
    cublasDestroy(handle_);
  }

  /// cuBLAS is column-major, so it computes the transposed product.
  void multiply(cudaStream_t stream, const LibraryProduct& product) override {
    if (product.matrices == 0 || product.rows == 0 || product.columns == 0) return;
    if (greater(greater(product.matrices, product.rows), greater(product.depth, product.columns)) >
        INT32_MAX) {
      fail("a matrix is too large for cuBLAS; generate the header with --gemm builtin");
    }
    require(cublasSetStream(handle_, stream), "select a stream");
    require(cublasSetWorkspace(handle_, workspace_.data(), workspace_bytes), "take its workspace");
    const float one = 1;
    const float zero = 0;
    const int rows = static_cast<int>(product.rows);
    const int depth = static_cast<int>(product.depth);
    const int columns = static_cast<int>(product.columns);
    require(
        cublasGemmStridedBatchedEx(
            handle_, CUBLAS_OP_N, CUBLAS_OP_N, columns, rows, depth, &one, product.right, CUDA_R_32F, columns,
            product.depth * columns, product.left, CUDA_R_32F, greater(depth, 1), product.rows * depth, &zero,
            product.output, CUDA_R_32F, columns, product.rows * columns, static_cast<int>(product.matrices),
            product.half_operands != 0 ? CUBLAS_COMPUTE_32F_FAST_16F : CUBLAS_COMPUTE_32F,
            CUBLAS_GEMM_DEFAULT),
        "multiply");
  }

  void replay(StreamLauncher& direct, const Work& work) override {
    key_.take(work);
    Captured* found = nullptr;
    Captured* oldest = cache_.data();
    for (Captured& captured : cache_) {
      if (captured.last_use != 0 && captured.key == key_) found = &captured;
      if (captured.last_use < oldest->last_use) oldest = &captured;
    }
    if (found == nullptr) {
      found = oldest;
      forget(*found);
      found->key.take(work);
    } else if (found->executable == nullptr) {
      found->executable = capture(direct, work);
    }
    found->last_use = ++uses_;
    if (found->executable == nullptr) return work.describe(direct);
    require(cudaGraphLaunch(found->executable, direct.stream()), "launch a graph");
  }

 private:
  static constexpr std::size_t cache_size = 16;
  static constexpr std::size_t workspace_bytes = std::size_t{4} << 20;

  struct Captured {
    WorkKey key;
    cudaGraphExec_t executable;
    std::uint64_t last_use;
  };

  static void forget(Captured& captured) {
    if (captured.executable != nullptr) cudaGraphExecDestroy(captured.executable);
    captured.executable = nullptr;
  }

  /// Null if it failed, as it does when another thread waits for the whole device meanwhile.
  cudaGraphExec_t capture(StreamLauncher direct, const Work& work) {
    direct.redirect(capture_stream_.get());
    require(cudaStreamBeginCapture(direct.stream(), cudaStreamCaptureModeRelaxed), "begin a capture");
#if defined(__cpp_exceptions)
    bool is_whole = true;
    try {
      work.describe(direct);
    } catch (const Error&) {
      is_whole = false;
    }
#else
    const bool is_whole = true;
    work.describe(direct);
#endif
    cudaGraph_t graph = nullptr;
    cudaGraphExec_t executable = nullptr;
    if (cudaStreamEndCapture(direct.stream(), &graph) != cudaSuccess || !is_whole ||
        cudaGraphInstantiateWithFlags(&executable, graph, 0) != cudaSuccess) {
      cudaGetLastError();
      executable = nullptr;
    }
    if (graph != nullptr) cudaGraphDestroy(graph);
    return executable;
  }

  cublasHandle_t handle_ = nullptr;
  DeviceMemory workspace_;
  Stream capture_stream_;
  WorkKey key_;
  std::vector<Captured> cache_;
  std::uint64_t uses_ = 0;
};

inline void multiply_by_library(Launcher& launcher, const Gemm& gemm, const float* plain_right,
                                bool half_operands) {
  launcher.multiply({gemm.output, gemm.left, plain_right, gemm.matrices, gemm.rows, gemm.depth, gemm.columns,
                     half_operands});
  if (gemm.bias == nullptr && !gemm.clamp.has_low() && !gemm.clamp.has_high()) return;
  const FinishProduct finish{gemm};
  launcher.launch(finish, pieces(finish.elements(), FinishProduct::threads));
}

inline Library* make_cublas(const Processors& processors) { return new Cublas(processors); }

}  // namespace cuda
}  // namespace ONNX2CPP_TARGET
}  // namespace onnx2cpp_runtime
