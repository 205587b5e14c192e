#pragma once

#include "codegen/loops/code.hpp"
#include "codegen/loops/device_text.hpp"
#include "codegen/loops/weights.hpp"
#include "codegen/schedule/cpu_plan.hpp"

namespace onnx2cpp::codegen::cpu {

/// The body of one kernel while it is written.
class KernelCode : public Code {
 public:
  KernelCode(Names& names, WeightTable& table, DeviceText& text) : Code(names), weights(table), text_(text) {}

  void include(const std::string& header) { text_.runtime_headers.insert(header); }
  void need(const char* header) { include(std::string("runtime/cpu/") + header); }
  /// The address of an element.
  std::string address(const ir::Buffer* buffer, ir::Expr offset) {
    return offset.is(0) ? name(buffer) : format("{} + ({})", buffer, offset);
  }
  std::string weights_at(DType type, std::size_t offset) {
    uses_weights = true;
    return weight_pointer(type, offset);
  }
  /// Of data that was made from a constant, in the way that `form` names.
  std::string weights_of(const TensorData& data, const ir::Buffer& source, const char* form = "") {
    return weights_at(
        data.type(), weights.add(data.descended_from(source.data->lineage().then(form)), source.name + form));
  }
  /// A statement whose last argument is a lambda with these parameters. `head` ends before that argument.
  void call_with(const std::string& head, const std::string& parameters, const Body& body,
                 const char* tail = ");") {
    block(fmt::format("{}[&]({}) ONNX2CPP_INLINED", head, parameters), body, tail);
  }

  WeightTable& weights;
  bool uses_weights = false;
  bool uses_scratch = false;
  bool has_band = false;       ///< Whether it is in a sweep, and takes the runtime's Band.
  bool has_lookahead = false;  ///< Whether the runtime's Lookahead is in scope.

 private:
  DeviceText& text_;
};

/// An estimate of work.
std::string as_double(Code& code, ir::Expr size);

void write_loops(KernelCode& code, const LoopNest& loops);
/// Binds the tile's dimensions for the body, which has `scratch`.
void write_tiles(KernelCode& code, const TileLoop& loop, const Code::Body& body);
/// Binds `line` for the body, which has that line's positions [begin, end).
void write_lines(KernelCode& code, const Tile& tile, ir::Expr line, ir::Expr width, const Code::Body& body);
void write_byte_filter(KernelCode& code, const ByteFilter& filter);
void write_packing(KernelCode& code, const Packing& packing);
void write_microkernel(KernelCode& code, const Microkernel& call, const Tile& tile);
void write_winograd(KernelCode& code, const ir::MatMul& product, const CpuKernel& plan);
void write_library_call(KernelCode& code, const ir::MatMul& product);
void write_kernel_body(KernelCode& code, const ir::Kernel& kernel, const CpuKernel& plan);

/// The runtime's Finish of a product.
std::string finish_of(KernelCode& code, const ir::MatMul& product);

}  // namespace onnx2cpp::codegen::cpu
