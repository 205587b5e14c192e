// Puts OpenVINO behind the functions that the harness loads.
#include <openvino/openvino.hpp>

#include "bench/cpu/libraries.hpp"

namespace {

struct Peer {
  ov::Core core;
  ov::CompiledModel model;
  std::vector<ov::InferRequest> requests;
};

}  // namespace

void* openvino_create(const char* path, int threads, const std::vector<NamedShape>& inputs) {
  auto peer = std::make_unique<Peer>();
  const std::shared_ptr<ov::Model> model = peer->core.read_model(path);
  std::map<std::string, ov::PartialShape> shapes;
  for (const NamedShape& input : inputs) shapes.emplace(input.name, ov::PartialShape(input.shape));
  model->reshape(shapes);
  // Left to itself it takes bfloat16 where the processor has it, and pins the harness's own thread.
  peer->model = peer->core.compile_model(
      model, "CPU", ov::hint::performance_mode(ov::hint::PerformanceMode::LATENCY),
      ov::inference_num_threads(threads), ov::hint::inference_precision(ov::element::f32),
      ov::hint::enable_cpu_pinning(false));
  return peer.release();
}

void openvino_destroy(void* session) { delete static_cast<Peer*>(session); }

void openvino_bind(void* session, const std::vector<NamedShape>& inputs, void* const* data) {
  Peer& peer = *static_cast<Peer*>(session);
  ov::InferRequest& request = peer.requests.emplace_back(peer.model.create_infer_request());
  for (const NamedShape& input : inputs) {
    const auto& port = peer.model.input(input.name);
    request.set_tensor(port, ov::Tensor(port.get_element_type(), port.get_shape(), *data++));
  }
}

void openvino_run(void* session, std::size_t binding) {
  static_cast<Peer*>(session)->requests[binding].infer();
}
