#pragma once

#include <cstring>
#include <vector>

#include "runtime/cuda/launcher.cuh"

namespace onnx2cpp_runtime {
inline namespace ONNX2CPP_TARGET {
namespace ONNX2CPP_HIDDEN cuda {

/// A CUDA graph of kernels in a line. It is built from nodes, so no other thread can break it as it could a
/// capture. Later calls only update the nodes whose arguments or grids have changed.
class KernelLine final : Launcher, Immovable {
 public:
  KernelLine(const Processors& processors, bool always_takes_small_ways)
      : Launcher(processors), always_takes_small_ways_(always_takes_small_ways) {}
  ~KernelLine() { clear(); }

  /// Makes the graph do this work. Work of another shape needs a new graph, and returns false if it may not
  /// have one.
  bool prepare(const Work& work, bool may_build) {
    needs_small_way_ = spares_small_way_ = false;
    if (executable_ != nullptr) {
      position_ = 0;
      fits_ = true;
      work.describe(*this);
      if (fits_ && position_ == nodes_.size()) return true;
    }
    if (!may_build) return false;
    clear();
    require(cudaGraphCreate(&graph_, 0), "create a graph");
    work.describe(*this);
    require(cudaGraphInstantiateWithFlags(&executable_, graph_, 0), "instantiate a graph");
    return true;
  }

  void launch(cudaStream_t stream) const { require(cudaGraphLaunch(executable_, stream), "launch a graph"); }

  // Whether any launch of the latest work does.
  bool needs_small_way() const { return needs_small_way_; }
  bool spares_small_way() const { return spares_small_way_; }

 private:
  struct Piece {
    Word bits;
  };
  struct Node {
    cudaGraphNode_t handle;
    const void* function;
    unsigned blocks;
    Start start;
    unsigned cluster_blocks;
    const Word* verdict;
    std::vector<Piece> argument;

    bool takes(const KernelLaunch& launch) const {
      return function == launch.function && start == launch.start &&
             cluster_blocks == launch.cluster_blocks && verdict == launch.verdict;
    }
  };

  bool takes_small_way(bool is_needed) override {
    (is_needed ? needs_small_way_ : spares_small_way_) = true;
    return is_needed || always_takes_small_ways_;
  }

  void submit(const KernelLaunch& launch) override {
    void* arguments[] = {const_cast<void*>(launch.argument), const_cast<const Word**>(&launch.verdict)};
    cudaKernelNodeParams parameters{};
    parameters.func = const_cast<void*>(launch.function);
    parameters.gridDim = dim3(launch.blocks);
    parameters.blockDim = dim3(launch.threads);
    parameters.sharedMemBytes = launch.shared_bytes;
    parameters.kernelParams = arguments;
    if (launch.custom != nullptr) {
      parameters.gridDim = launch.custom->grid;
      parameters.blockDim = launch.custom->block;
      parameters.kernelParams = launch.custom->arguments;
    }
    if (executable_ == nullptr) {
      add(launch, parameters);
    } else {
      fits_ = fits_ && position_ < nodes_.size() && nodes_[position_].takes(launch);
      if (fits_) update(nodes_[position_++], launch, parameters);
    }
  }

  void add(const KernelLaunch& launch, const cudaKernelNodeParams& parameters) {
    cudaGraphNode_t handle = nullptr;
    require(cudaGraphAddKernelNode(&handle, graph_, nullptr, 0, &parameters), "add a kernel to a graph");
    if (!nodes_.empty()) require(link(nodes_.back().handle, handle, launch.start), "order a graph's kernels");
    if (launch.start == Start::together) {
      cudaKernelNodeAttrValue value{};
      value.cooperative = 1;
      require(cudaGraphKernelNodeSetAttribute(handle, cudaKernelNodeAttributeCooperative, &value),
              "make a kernel cooperative");
    }
    if (launch.cluster_blocks > 1) {
      const cudaLaunchAttribute cluster = cluster_attribute(launch.cluster_blocks);
      require(cudaGraphKernelNodeSetAttribute(handle, cluster.id, &cluster.val),
              "give a kernel its clusters");
    }
    nodes_.push_back({handle, launch.function, launch.blocks, launch.start, launch.cluster_blocks,
                      launch.verdict, std::vector<Piece>(pieces(launch.argument_bytes, sizeof(Piece)))});
    std::memcpy(nodes_.back().argument.data(), launch.argument, launch.argument_bytes);
  }

  cudaError_t link(cudaGraphNode_t from, cudaGraphNode_t to, [[maybe_unused]] Start start) {
#if CUDART_VERSION >= 12030
    cudaGraphEdgeData edge{};
    if (start == Start::early) {
      edge.from_port = cudaGraphKernelNodePortProgrammatic;
      edge.type = cudaGraphDependencyTypeProgrammatic;
    }
#endif
#if CUDART_VERSION >= 13000
    return cudaGraphAddDependencies(graph_, &from, &to, &edge, 1);
#elif CUDART_VERSION >= 12030
    return cudaGraphAddDependencies_v2(graph_, &from, &to, &edge, 1);
#else
    return cudaGraphAddDependencies(graph_, &from, &to, 1);
#endif
  }

  void update(Node& node, const KernelLaunch& launch, const cudaKernelNodeParams& parameters) {
    if (node.blocks == launch.blocks &&
        std::memcmp(node.argument.data(), launch.argument, launch.argument_bytes) == 0) {
      return;
    }
    require(cudaGraphExecKernelNodeSetParams(executable_, node.handle, &parameters), "update a graph");
    node.blocks = launch.blocks;
    std::memcpy(node.argument.data(), launch.argument, launch.argument_bytes);
  }

  void clear() {
    if (executable_ != nullptr) cudaGraphExecDestroy(executable_);
    if (graph_ != nullptr) cudaGraphDestroy(graph_);
    executable_ = nullptr;
    graph_ = nullptr;
    nodes_.clear();
  }

  cudaGraph_t graph_ = nullptr;
  cudaGraphExec_t executable_ = nullptr;
  std::vector<Node> nodes_;
  std::size_t position_ = 0;
  bool fits_ = true;
  const bool always_takes_small_ways_;
  bool needs_small_way_ = false;
  bool spares_small_way_ = false;
};

/// Small calls form teams and make no bands, and no update can change that. So where the largest call does
/// otherwise, a second line that takes all their ways serves them.
class Graph {
 public:
  explicit Graph(const Processors& processors)
      : for_largest_(processors, false), for_any_(processors, true) {}

  /// As a KernelLine's. Only the largest call so far may build.
  bool prepare(const Work& work, bool may_build) {
    if (!may_build && current_ == &for_any_ && for_any_.prepare(work, false) && for_any_.needs_small_way())
      return true;
    current_ = &for_largest_;
    if (for_largest_.prepare(work, may_build))
      return !(may_build && for_largest_.spares_small_way()) || for_any_.prepare(work, true);
    current_ = &for_any_;
    return for_any_.prepare(work, false);
  }

  void launch(cudaStream_t stream) const { current_->launch(stream); }

 private:
  KernelLine for_largest_;
  KernelLine for_any_;
  KernelLine* current_ = &for_largest_;
};

}  // namespace cuda
}  // namespace ONNX2CPP_TARGET
}  // namespace onnx2cpp_runtime
