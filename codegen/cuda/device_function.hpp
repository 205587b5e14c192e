#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "codegen/cuda/device_weights.hpp"
#include "codegen/loops/code.hpp"
#include "codegen/loops/device_text.hpp"
#include "codegen/loops/parameters.hpp"
#include "codegen/options.hpp"
#include "codegen/schedule/schedule.hpp"

namespace onnx2cpp::codegen::cuda {

/// What the entry points of one header share.
struct Module {
  const Options& options;
  DeviceWeights weights;
  DeviceText text;
  std::vector<std::string> messages;  ///< Of the failure codes from 1 on.
  std::vector<std::string> loads;     ///< Calls of cuda::Processors.
  std::size_t measured_dims = 0;

  std::size_t failure_code(const std::string& message);
  void load(const std::string& kernel, const char* purpose = "");
  /// The body is for builds that call cuBLAS.
  void where_library_is(Statements& out, const Statements::Body& body) const;
};

/// What the kernels of one entry point share.
struct Entry {
  Module& module;
  const Schedule& schedule;
  Names names;
  std::unordered_map<ir::Expr, std::size_t> measured;  ///< Each measured dimension's word after the Control.
  std::unordered_set<const ir::Check*> checked_on_entry;  ///< No launch need test these.
  std::vector<ir::Expr> counts;  ///< What kernels count in 32 bits, and each call must check.
};

/// The dimensions in a step and in its blocks, each once.
std::vector<ir::Expr> dims_of(const ir::Step& step);
/// Whether an index in a step's own expressions may be out of range.
bool has_checked_index(const ir::Step& step);

/// The body of a __device__ function, and the arguments that it turns out to need.
class DeviceFunction : public Code {
 public:
  explicit DeviceFunction(Entry& owner);

  /// Makes a buffer's name, a dimension's, `weights` or `control` usable in the present C++ block.
  void use(const ir::Buffer* buffer);
  void use(ir::Expr dim);
  DeviceWeights& weights();
  void use_control() { add_field("cuda::Control*", "control", "frame.control"); }
  /// The end of a loop whose counter is `unsigned`. Divisions and comparisons are several times faster so.
  std::string loop_end(ir::Expr count);
  /// Makes each call check that it is below 2^31.
  void require_countable(ir::Expr count);
  /// Writes the wait, unless the code so far has one.
  void await_earlier_kernels();
  void include(const std::string& header) { entry.module.text.runtime_headers.insert(header); }
  /// A member of the kernel's struct, and its value in the host's code.
  void add_field(const std::string& type, const std::string& name, const std::string& value);

  Entry& entry;
  Parameters fields;  ///< Its names are the values.
  std::int64_t shared_bytes = 0;
  bool has_waited = false;
  std::string admission;  ///< The statement that follows its wait, if any.
};

/// The rows that a block takes of a chain: a tile from `begin`, and then from each `step` on, up to `end`.
struct RowRange {
  std::string begin;
  std::string end;
  std::string step;

  For loop() const { return {"first", end, "", "unsigned", begin, step}; }
};

// Each writes a plan's work. Its dimensions are declared, and `threads` is the plan's.

/// For the blocks of a `place`, or for the rows of a `job` if the plan is for a host's call.
void write_kernel(DeviceFunction& function, const GpuKernel& plan);
/// Steps of any kind for the blocks of a `place`, which all run at once. Earlier kernels have ended.
void write_region(DeviceFunction& function, const Strand& strand);
/// Declares the `team` of a `place`, and its products. A plan for a host's call needs this before its kernel.
void form_team(DeviceFunction& function, const GpuKernel& plan);
// For these the buffers are declared too.
void write_tile_chain(DeviceFunction& function, const GpuKernel& plan, const RowRange& range);
void write_band_chain(DeviceFunction& function, const GpuKernel& plan);
void write_row_chain(DeviceFunction& function, const GpuKernel& plan, const RowRange& range);
void write_attention(DeviceFunction& function, const GpuKernel& plan);
void write_scatter(DeviceFunction& function, const GpuKernel& plan);

/// The buffers that a plan's code names, but for its locals.
std::vector<const ir::Buffer*> named_buffers(const GpuKernel& plan);
/// A product's `cuda::Clamp`.
std::string clamp_of(const ir::MatMul& product);
/// A `cuda::Gemm`, given how to spell its sizes.
std::string gemm_value(const ir::MatMul& product, const std::function<std::string(ir::Expr)>& spell,
                       Names& names, DeviceWeights& weights);
/// The type of the runtime's kernel for a plan of the form `gemm`.
std::string gemm_kernel(const GpuKernel& plan, Module& module);

}  // namespace onnx2cpp::codegen::cuda
