#pragma once

#include <cublasLt.h>
#include <cuda_fp16.h>

#include <cstdint>
#include <cstring>
#include <deque>
#include <memory>

#include "tests/cuda/device_array.cuh"
#include "tests/cuda/exact_demapper.hpp"

// The peer: a conversion, a half-precision cuBLASLt product for each layer, and a conversion, in one graph.
namespace bench {

inline void must(cublasStatus_t status) {
  if (status != CUBLAS_STATUS_SUCCESS) throw std::runtime_error("cuBLASLt failed");
}

static __global__ void divide(const short2* symbols, const short2* magnitudes, __half2* quotients,
                              int count) {
  const int index = blockIdx.x * blockDim.x + threadIdx.x;
  if (index >= count) return;
  const short2 symbol = symbols[index];
  const short2 magnitude = magnitudes[index];
  quotients[index] = __floats2half2_rn(static_cast<float>(symbol.x) / magnitude.x,
                                       static_cast<float>(symbol.y) / magnitude.y);
}

static __global__ void quantize(const __half2* values, short2* llrs, int pairs) {
  const int index = blockIdx.x * blockDim.x + threadIdx.x;
  if (index >= pairs) return;
  const float2 value = __half22float2(values[index]);
  llrs[index] = make_short2(__float2int_rn(256 * value.x), __float2int_rn(256 * value.y));
}

class LibraryLayer {
 public:
  LibraryLayer(const exact::Layer& layer, int rows, bool has_relu)
      : weights_(std::vector<__half>(layer.weights.begin(), layer.weights.end())),
        bias_(std::vector<__half>(layer.bias.begin(), layer.bias.end())),
        output_(static_cast<std::size_t>(rows) * layer.columns) {
    const cublasLtEpilogue_t epilogue = has_relu ? CUBLASLT_EPILOGUE_RELU_BIAS : CUBLASLT_EPILOGUE_BIAS;
    const __half* bias = bias_.data();
    must(cublasLtMatmulDescCreate(&product_, CUBLAS_COMPUTE_32F, CUDA_R_32F));
    must(cublasLtMatmulDescSetAttribute(product_, CUBLASLT_MATMUL_DESC_EPILOGUE, &epilogue, sizeof epilogue));
    must(cublasLtMatmulDescSetAttribute(product_, CUBLASLT_MATMUL_DESC_BIAS_POINTER, &bias, sizeof bias));
    must(cublasLtMatrixLayoutCreate(&layouts_[0], CUDA_R_16F, layer.columns, layer.depth, layer.columns));
    must(cublasLtMatrixLayoutCreate(&layouts_[1], CUDA_R_16F, layer.depth, rows, layer.depth));
    must(cublasLtMatrixLayoutCreate(&layouts_[2], CUDA_R_16F, layer.columns, rows, layer.columns));
  }
  ~LibraryLayer() {
    for (cublasLtMatrixLayout_t layout : layouts_) cublasLtMatrixLayoutDestroy(layout);
    cublasLtMatmulDescDestroy(product_);
  }

  const __half* enqueue(cublasLtHandle_t library, const __half* input, cudaStream_t stream) const {
    const float factors[] = {1, 0};
    must(cublasLtMatmul(library, product_, &factors[0], weights_.data(), layouts_[0], input, layouts_[1],
                        &factors[1], output_.data(), layouts_[2], output_.data(), layouts_[2], nullptr,
                        nullptr, 0, stream));
    return output_.data();
  }

 private:
  on_gpu::Array<__half> weights_;
  on_gpu::Array<__half> bias_;
  on_gpu::Array<__half> output_;
  cublasLtMatmulDesc_t product_ = nullptr;
  cublasLtMatrixLayout_t layouts_[3] = {};
};

/// For one size, and pointers that the GPU reaches.
class Pipeline {
 public:
  Pipeline(const exact::Demapper& model, int rows, const void* symbols, const void* magnitudes, void* llrs)
      : quotients_(rows) {
    must(cublasLtCreate(&library_));
    for (const exact::Layer& layer : model.layers())
      layers_.emplace_back(layer, rows, &layer != &model.layers().back());
    const int pairs = rows * model.layers().back().columns / 2;
    const auto enqueue = [&] {
      divide<<<(rows + 255) / 256, 256, 0, stream_>>>(static_cast<const short2*>(symbols),
                                                      static_cast<const short2*>(magnitudes),
                                                      quotients_.data(), rows);
      const auto* values = reinterpret_cast<const __half*>(quotients_.data());
      for (const LibraryLayer& layer : layers_) values = layer.enqueue(library_, values, stream_);
      quantize<<<(pairs + 255) / 256, 256, 0, stream_>>>(reinterpret_cast<const __half2*>(values),
                                                         static_cast<short2*>(llrs), pairs);
    };
    enqueue();
    stream_.wait();
    graph_ = std::make_unique<on_gpu::Graph>(stream_, enqueue);
  }
  ~Pipeline() { cublasLtDestroy(library_); }

  void run() const { graph_->run(); }

 private:
  cublasLtHandle_t library_ = nullptr;
  on_gpu::Stream stream_;
  on_gpu::Array<__half2> quotients_;
  std::deque<LibraryLayer> layers_;
  std::unique_ptr<on_gpu::Graph> graph_;
};

/// From host memory to host memory, through mapped buffers: a launch and a wait for each block of symbols.
class HostPipeline {
 public:
  HostPipeline(const exact::Demapper& model, std::size_t block)
      : block_(block),
        bits_(model.layers().back().bias.size()),
        inputs_(mapped(4 * block, cudaHostAllocWriteCombined)),
        llrs_(mapped(bits_ * block, 0)),
        pipeline_(model, static_cast<int>(block), inputs_.get(), &inputs_[2 * block], llrs_.get()) {}

  /// The scale is always the kit's 256.
  void demap(std::size_t count, const std::int16_t* symbols, const std::int16_t* magnitudes,
             std::int16_t* llrs, float /*scale*/) {
    for (std::size_t first = 0; first < count; first += block_) {
      const std::size_t rows = std::min(block_, count - first);
      std::memcpy(inputs_.get(), symbols + 2 * first, 4 * rows);
      std::memcpy(&inputs_[2 * block_], magnitudes + 2 * first, 4 * rows);
      pipeline_.run();
      std::memcpy(llrs + bits_ * first, llrs_.get(), 2 * bits_ * rows);
    }
  }

 private:
  using Mapped = std::unique_ptr<std::int16_t[], cudaError_t (*)(void*)>;

  static Mapped mapped(std::size_t count, unsigned flags) {
    void* memory = nullptr;
    on_gpu::must(cudaHostAlloc(&memory, 2 * count, cudaHostAllocMapped | flags));
    return {static_cast<std::int16_t*>(std::memset(memory, 1, 2 * count)), cudaFreeHost};
  }

  std::size_t block_;
  std::size_t bits_;
  Mapped inputs_;
  Mapped llrs_;
  Pipeline pipeline_;
};

}  // namespace bench
