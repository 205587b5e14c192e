#pragma once

#include <optional>

#include "codegen/options.hpp"
#include "runtime/oai/receiver_form.hpp"

// --oai-receiver. The model gets nodes before and after it, so that it takes what a gNB has and gives what
// its decoder wants. runtime/oai/receiver_form.hpp has the signature.
namespace onnx2cpp::codegen {

using onnx2cpp_runtime::ReceiverForm;

/// Does nothing without --oai-receiver. Throws Error unless the model has the signature of a receiver.
std::optional<ReceiverForm> wrap_receiver(Graph& graph, const Options& options);

}  // namespace onnx2cpp::codegen
