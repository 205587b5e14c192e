#pragma once

#include <set>
#include <string>

#include "codegen/emit/expr_printer.hpp"
#include "codegen/emit/weights.hpp"
#include "runtime/cpu/layout.hpp"

namespace onnx2cpp::codegen::cpu {

namespace layout = onnx2cpp_runtime::layout;

/// What all the kernels of one entry point share.
struct Unit {
  Names& names;
  WeightTable& weights;
  std::set<std::string>& runtime_headers;
  /// Inlined, a narrow product is faster, but takes a fifth of a second to compile.
  bool may_inline_products = true;
  ir::Expr counter{};  ///< Of the innermost loop around the kernel, if there is one.
};

/// The body of one kernel while it is written.
struct KernelWriter {
  explicit KernelWriter(const Unit& shared) : unit(shared), scalars(out, shared.names) {}

  const std::string& name(const ir::Buffer* buffer) { return unit.names.of(buffer); }
  void need(const char* header) { unit.runtime_headers.insert(std::string("runtime/cpu/") + header); }
  /// The address of an element.
  std::string address(const ir::Buffer* buffer, ir::Expr offset) {
    return offset.is(0) ? name(buffer) : name(buffer) + " + (" + scalars.print(offset) + ")";
  }

  Unit unit;
  CodeWriter out;
  ExprPrinter scalars;
  bool has_lookahead = false;  ///< Whether the runtime's Lookahead is in scope.
};

}  // namespace onnx2cpp::codegen::cpu
