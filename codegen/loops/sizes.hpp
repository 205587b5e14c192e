#pragma once

#include <string>
#include <vector>

#include "codegen/loops/code.hpp"
#include "codegen/schedule/schedule.hpp"

// Host code for what a call works out before it computes: dimensions, checks, and places in the arena.
namespace onnx2cpp::codegen {

/// Declares the free and derived dimensions that the sizes use, from the std::size_t parameters.
void declare_dims_of(const std::vector<ir::Expr>& sizes, const ir::Program& program, Code& out);

/// Writes `struct Sizes` and `Sizes sizes_for(std::size_t dims...)`, which fails for sizes that the model
/// can't take or that overflow. Sizes has an int64_t per free and derived dimension, under its name, and
///   std::size_t slot[]           where each slot of the arena begins;
///   std::size_t arena_bytes;
///   std::size_t elastic[]        the bound of each elastic slot, if there are any;
///   std::size_t input_bytes[], output_bytes[]    of each port's buffer, at its bound.
/// The checks of the program's outermost block are in it. Arrays have at least one element.
/// `Sizes sizes_up_to(dims...)` is the same for `reserve`: its byte counts suffice for any smaller call.
void write_sizes(const Schedule& schedule, Names& names, Statements& out);

/// Declares `outputs`, the OutputAddresses that the alias guards ask.
void declare_output_addresses(const Schedule& schedule, Code& out);

/// Declares each free and derived dimension from a `Sizes sizes`.
void unpack_sizes(const ir::Program& program, Code& out);

/// Host code that fails the call where the condition is false.
void write_check(const ir::Check& check, Code& out);

}  // namespace onnx2cpp::codegen
