#pragma once

#include "codegen/schedule/schedule.hpp"
#include "codegen/schedule/scheduling.hpp"

namespace onnx2cpp::codegen::cpu {

Schedule schedule(ir::Program program, Scheduling scheduling);

}  // namespace onnx2cpp::codegen::cpu
