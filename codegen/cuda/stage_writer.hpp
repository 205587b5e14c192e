#pragma once

#include "codegen/cuda/device_function.hpp"

// The parts of which the loops of stages are written. Their buffers and dimensions are declared.

namespace onnx2cpp::codegen::cuda {

void name_axes(Code& code, const Elements& elements, bool has_rows);
/// Deals `item` out to groups of `lanes` threads of all blocks. The code needs `place`.
void for_each_item(DeviceFunction& function, ir::Expr count, int lanes, const Code::Body& body);
void declare_indices(Code& code, ir::Expr item, const ir::Shape& shape, std::size_t first_position,
                     std::size_t first_axis = 0);
/// The pragma is for the innermost loop, or for all.
std::vector<For> loops_over(Code& code, const ir::Shape& shape, std::size_t first_position,
                            std::size_t first_axis, const char* pragma, bool is_for_all);

/// The expression that loads a fetch's cuda::Vector.
std::string load_of(Code& code, const Fetch& fetch);
/// Makes the fetch's loads read the vector of that name.
void bind_lanes(Code& code, const Fetch& fetch, const std::string& vector);

/// Computes an item's values.
std::vector<std::string> write_values(DeviceFunction& function, const Piece& piece, Form form);
/// Computes an item, and stores it where the condition holds, if there is one.
void write_item(DeviceFunction& function, const Piece& piece, Form form, std::string condition);

}  // namespace onnx2cpp::codegen::cuda
