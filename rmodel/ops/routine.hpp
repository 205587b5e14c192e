#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <tuple>
#include <type_traits>
#include <utility>

#include "rmodel/ir/program.hpp"

namespace onnx2cpp::ops {

/// Hands out a Call's inputs, outputs and sizes in turn, as the types of a routine's parameters ask.
struct RoutineArguments {
  const std::byte* const* inputs;
  std::byte* const* outputs;
  const std::int64_t* sizes;

  template <class Parameter>
  Parameter next() {
    if constexpr (!std::is_pointer_v<Parameter>) {
      return *sizes++;
    } else if constexpr (std::is_const_v<std::remove_pointer_t<Parameter>>) {
      return reinterpret_cast<Parameter>(*inputs++);
    } else {
      return reinterpret_cast<Parameter>(*outputs++);
    }
  }
};

/// A function of runtime/routines/, under the name by which generated code calls it.
template <class... Parameters>
ir::Routine make_routine(std::string header, std::string name,
                         void (*function)(std::int64_t, Parameters...)) {
  return {
      std::move(header), std::move(name),
      [function](std::int64_t task, std::span<const std::byte* const> inputs,
                 std::span<std::byte* const> outputs, std::span<const std::int64_t> sizes) {
        RoutineArguments arguments{inputs.data(), outputs.data(), sizes.data()};
        // Braces evaluate from left to right.
        std::apply(function, std::tuple<std::int64_t, Parameters...>{task, arguments.next<Parameters>()...});
      }};
}

}  // namespace onnx2cpp::ops
