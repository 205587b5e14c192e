#pragma once

#include <cuda_runtime.h>

#include <cstddef>
#include <stdexcept>
#include <vector>

namespace on_gpu {

inline void must(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
}

template <class T>
class Array {
 public:
  explicit Array(std::size_t size) : size_(size) { must(cudaMalloc(&data_, (size + 1) * sizeof(T))); }
  explicit Array(const std::vector<T>& values) : Array(values.size()) { write(values); }
  Array(const Array&) = delete;
  Array& operator=(const Array&) = delete;
  ~Array() { cudaFree(data_); }

  T* data() const { return data_; }

  void write(const std::vector<T>& values, std::size_t start = 0) {
    must(cudaMemcpy(data_ + start, values.data(), values.size() * sizeof(T), cudaMemcpyHostToDevice));
    must(cudaStreamSynchronize(nullptr));
  }

  std::vector<T> read(std::size_t start, std::size_t count) const {
    std::vector<T> values(count);
    must(cudaMemcpy(values.data(), data_ + start, count * sizeof(T), cudaMemcpyDeviceToHost));
    return values;
  }
  std::vector<T> read() const { return read(0, size_); }

 private:
  T* data_ = nullptr;
  std::size_t size_;
};

class Stream {
 public:
  Stream() { must(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking)); }
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;
  ~Stream() { cudaStreamDestroy(stream_); }

  operator cudaStream_t() const { return stream_; }
  void wait() const { must(cudaStreamSynchronize(stream_)); }

 private:
  cudaStream_t stream_ = nullptr;
};

/// What a function puts on a stream, captured in the strictest mode.
template <class Function>
cudaGraph_t capture(const Stream& stream, Function function) {
  cudaGraph_t graph = nullptr;
  must(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  function();
  must(cudaStreamEndCapture(stream, &graph));
  return graph;
}

class Graph {
 public:
  /// It destroys the graph that it is made from.
  Graph(const Stream& stream, cudaGraph_t graph) : stream_(stream) {
    must(cudaGraphGetNodes(graph, nullptr, &nodes_));
    must(cudaGraphInstantiateWithFlags(&executable_, graph, 0));
    cudaGraphDestroy(graph);
  }
  template <class Function>
  Graph(const Stream& stream, Function function) : Graph(stream, capture(stream, function)) {}
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;
  ~Graph() { cudaGraphExecDestroy(executable_); }

  std::size_t nodes() const { return nodes_; }
  void run() const {
    must(cudaGraphLaunch(executable_, stream_));
    stream_.wait();
  }

 private:
  const Stream& stream_;
  cudaGraphExec_t executable_ = nullptr;
  std::size_t nodes_ = 0;
};

}  // namespace on_gpu
