#pragma once

#include <optional>

#include "codegen/cpu/nest.hpp"

namespace onnx2cpp::codegen::cpu {

/// A stage whose rows are the pixels of an image, walked a line at a time. That takes no division per pixel,
/// and away from the borders a window needs no masks. In both nests axis 0 is the position in the line.
struct Lines {
  ir::Expr line;  ///< A new dimension: the line's number.
  ir::Expr width;
  Nest border;
  Nest inner;  ///< Valid at positions in [inner_begin, inner_end); both may depend on the line.
  ir::Expr inner_begin;
  ir::Expr inner_end;
};

/// Empty unless the nest divides its row index, or masks by it.
std::optional<Lines> find_lines(const Nest& nest);

}  // namespace onnx2cpp::codegen::cpu
