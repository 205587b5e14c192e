#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "codegen/compile.hpp"
#include "codegen/cuda/device_weights.hpp"
#include "codegen/emit/expr_printer.hpp"

namespace onnx2cpp::codegen::cuda {

/// What the entry points of one header share.
struct Module {
  const Options& options;
  DeviceWeights weights;
  std::set<std::string> headers;
  std::vector<std::string> messages;  ///< Of the failure codes from 1 on.
  std::vector<std::string> kernels;   ///< The types to load.
  std::size_t measured_dims = 0;
  bool calls_library = false;

  std::size_t failure_code(const std::string& message);
  void load(const std::string& kernel);
};

/// The lines, for builds that call cuBLAS.
std::string where_library_is(const Module& module, const std::vector<std::string>& lines);

/// What the kernels of one entry point share.
struct Entry {
  Module& module;
  const Schedule& schedule;
  Names names;
  std::unordered_map<ir::Expr, std::size_t> measured;  ///< Each measured dimension's word after the Control.
  std::unordered_set<const ir::Check*> checked_on_entry;  ///< No launch need test these.
  std::vector<ir::Expr> counts;  ///< What kernels count in 32 bits, and each call must check.
};

bool is_port(const ir::Buffer* buffer);
/// In the order of cuda::Frame::ports: inputs, outputs, counts.
std::vector<const ir::Buffer*> port_buffers(const ir::Program& program);
/// The dimensions in a step and in its blocks, each once.
std::vector<ir::Expr> dims_of(const ir::Step& step);
/// Whether an index in a step's own expressions may be out of range.
bool has_checked_index(const ir::Step& step);

/// The body of a __device__ function, and the arguments that it turns out to need.
class DeviceFunction {
 public:
  /// A member of the kernel's struct, and its value in the host's code.
  struct Field {
    std::string declaration;
    std::string value;
  };

  explicit DeviceFunction(Entry& owner) : entry(owner), printer(out, owner.names) {}

  /// Makes a buffer's name, a dimension's, `weights` or `control` usable in the present C++ block.
  void declare(const ir::Buffer* buffer);
  void declare(ir::Expr dim);
  /// The end of a loop whose counter is `unsigned`. Divisions and comparisons are several times faster so.
  std::string loop_end(ir::Expr count);
  DeviceWeights& weights();
  void use_control();
  /// Writes the wait, unless the code so far has one.
  void await_earlier_kernels();
  void include(const std::string& header) { entry.module.headers.insert(header); }

  /// A member that the host's code computes.
  void add_field(const std::string& declaration, const std::string& value);

  const std::vector<Field>& fields() const { return fields_; }
  void copy_body_to(CodeWriter& target) const;

  Entry& entry;
  CodeWriter out;
  ExprPrinter printer;
  std::int64_t shared_bytes = 0;
  bool has_waited = false;
  bool admits_next = false;  ///< Right after its own wait.

 private:
  std::vector<Field> fields_;
};

}  // namespace onnx2cpp::codegen::cuda
