// Usage: harness CASE.json SECONDS
// Checks that our builds agree with ONNX Runtime, times them beside the peers, and prints JSON.
// cases.py writes the case, whose paths are relative to the working directory.
#include <dlfcn.h>
#include <onnxruntime_cxx_api.h>

#include <cmath>
#include <cstring>
#include <fstream>
#include <iostream>
#include <memory>
#include <nlohmann/json.hpp>
#include <stdexcept>

#include "bench/cpu/libraries.hpp"
#include "bench/cpu/timing.hpp"

namespace bench {
namespace {

using Json = nlohmann::json;

#define FUNCTION_OF(library, name) reinterpret_cast<decltype(&(name))>(find_function(library, #name))

void* find_function(const std::string& path, const char* name) {
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* function = library ? dlsym(library, name) : nullptr;
  if (!function) throw std::runtime_error(dlerror());
  return function;
}

/// Owns every buffer of a case. Each starts on a cache line, for every contender alike.
class Buffers {
 public:
  template <class T = void>
  T* zeros(std::size_t bytes) {
    std::vector<Line>& lines = buffers_.emplace_back(bytes / sizeof(Line) + 1);
    return static_cast<T*>(static_cast<void*>(lines.data()));
  }

  template <class T = void>
  T* read(const Json& tensor) {
    char* data = zeros<char>(tensor["bytes"]);
    const std::string path = tensor["file"];
    if (!std::ifstream(path, std::ios::binary).read(data, tensor["bytes"]))
      throw std::runtime_error("can't read " + path);
    return static_cast<T*>(static_cast<void*>(data));
  }

 private:
  struct alignas(64) Line {
    char bytes[64];
  };
  std::vector<std::vector<Line>> buffers_;
};

class Case {
 public:
  explicit Case(Json description) : case_(std::move(description)) {
    for (const Json& tensors : case_["inputs"]) {
      inputs_.emplace_back();
      for (const Json& input : tensors) inputs_.back().push_back(buffers_.read(input));
    }
    for (const Json& output : case_["outputs"]) expected_.push_back(buffers_.read(output));
    add_onnxruntime();
    add_openvino();
    for (const Json& build : case_["builds"]) add_run(build);
    if (case_.contains("demap")) {
      for (const Json& build : case_["builds"]) add_demap(build);
    }
    if (case_.contains("blas")) add_blas(case_["blas"]);
    for (const Json& floor : case_["floors"]) add_floor(floor);
  }

  Json measure(double seconds) {
    race(contenders_, seconds, case_["threads"] > 1);
    Json results;
    for (const Contender& contender : contenders_) {
      results.push_back({{"name", contender.name},
                         {"least", contender.percentile(0)},
                         {"p50", contender.percentile(50)},
                         {"p99", contender.percentile(99)},
                         {"allocations", contender.warm_allocations},
                         {"session_bytes", contender.session_bytes}});
    }
    return results;
  }

 private:
  std::size_t output_size(std::size_t output) const {
    return case_["outputs"][output]["bytes"].get<std::size_t>() / sizeof(float);
  }

  std::vector<void*> new_outputs() {
    std::vector<void*> outputs;
    for (const Json& output : case_["outputs"]) outputs.push_back(buffers_.zeros(output["bytes"]));
    return outputs;
  }

  /// Gives the number of each set of inputs in turn, from 0.
  std::function<std::size_t()> in_turn() const {
    return [count = inputs_.size(), next = std::make_shared<std::size_t>()] { return (*next)++ % count; };
  }

  static Ort::Value view(const Json& tensor, void* data) {
    const std::vector<std::int64_t> shape = tensor["shape"];
    return Ort::Value::CreateTensor(Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault), data,
                                    tensor["bytes"], shape.data(), shape.size(), tensor["type"]);
  }

  void add_onnxruntime() {
    Ort::SessionOptions options;
    options.SetIntraOpNumThreads(case_["threads"])
        .SetInterOpNumThreads(1)
        .SetGraphOptimizationLevel(ORT_ENABLE_ALL);
    session_ = Ort::Session(environment_, case_["model"].get<std::string>().c_str(), options);
    const std::vector<void*> outputs = new_outputs();
    for (std::size_t set = 0; set < inputs_.size(); ++set) {
      Ort::IoBinding& binding = bindings_.emplace_back(session_);
      for (std::size_t index = 0; index < inputs_[set].size(); ++index) {
        const Json& input = case_["inputs"][set][index];
        binding.BindInput(input["name"].get<std::string>().c_str(), view(input, inputs_[set][index]));
      }
      for (std::size_t index = 0; index < outputs.size(); ++index) {
        const Json& output = case_["outputs"][index];
        binding.BindOutput(output["name"].get<std::string>().c_str(), view(output, outputs[index]));
      }
    }
    contenders_.push_back(
        {"ONNX Runtime", [this, next = in_turn()] { session_.Run(run_options_, bindings_[next()]); }});
    contenders_.back().call();
  }

  /// It is timed whatever its results, which saturate on some quantized models.
  void add_openvino() {
    const std::string library = case_["openvino"];
    std::vector<NamedShape> shapes;
    for (const Json& input : case_["inputs"][0]) shapes.push_back({input["name"], input["shape"]});
    try {
      void* session = FUNCTION_OF(library, openvino_create)(case_["model"].get<std::string>().c_str(),
                                                            case_["threads"], shapes);
      sessions_.emplace_back(session, FUNCTION_OF(library, openvino_destroy));
      for (const std::vector<void*>& set : inputs_)
        FUNCTION_OF(library, openvino_bind)(session, shapes, set.data());
      const auto run = FUNCTION_OF(library, openvino_run);
      run(session, 0);
      contenders_.push_back({"OpenVINO", [=, next = in_turn()] { run(session, next()); }});
    } catch (const std::exception& error) {
      std::cerr << "OpenVINO doesn't run " << case_["name"] << ": " << error.what() << '\n';
    }
  }

  /// `tolerance(want, largest)` bounds the error of an element, given the output's largest magnitude.
  template <class T, class Tolerance>
  void require_agreement(std::size_t output, const T* got, float scale, Tolerance tolerance) const {
    const auto* want = static_cast<const float*>(expected_[output]);
    const std::size_t size = output_size(output);
    float largest = 0;
    for (std::size_t index = 0; index < size; ++index) largest = std::max(largest, std::abs(want[index]));
    for (std::size_t index = 0; index < size; ++index) {
      const float value = static_cast<float>(got[index]) / scale;
      if (std::abs(value - want[index]) <= tolerance(want[index], largest)) continue;
      throw std::runtime_error(contenders_.back().name + " gives " + std::to_string(value) + " at element " +
                               std::to_string(index) + " of output " + std::to_string(output) +
                               ", and ONNX Runtime " + std::to_string(want[index]));
    }
  }

  void require_agreement(const std::vector<void*>& outputs) const {
    for (std::size_t output = 0; output < outputs.size(); ++output) {
      const float spread = case_["outputs"][output]["spread"];
      require_agreement(
          output, static_cast<const float*>(outputs[output]), 1,
          [=](float want, float largest) { return 1e-3F * std::abs(want) + 1e-5F * largest + 2 * spread; });
    }
  }

  /// Adds the contender that calls `call(session)`, and makes its first call.
  template <class Call>
  void add_generated(const std::string& name, const Json& build, Call call) {
    const auto create = FUNCTION_OF(build["library"], model_create);
    const int threads = build["threads"];
    const std::size_t before = allocated_bytes();
    void* session = create(threads);
    call(session);
    const std::size_t bytes = allocated_bytes() - before;
    sessions_.emplace_back(session, FUNCTION_OF(build["library"], model_destroy));
    contenders_.push_back({name + " " + build["name"].get<std::string>(), [=] { call(session); }, 1, bytes});
  }

  void add_run(const Json& build) {
    const auto run = FUNCTION_OF(build["library"], model_run);
    const std::vector<std::size_t> dimensions = case_["dimensions"];
    const std::vector<void*> outputs = new_outputs();
    add_generated("run", build, [=, next = in_turn()](void* session) {
      run(session, dimensions.data(), inputs_[next()].data(), outputs.data());
    });
    require_agreement(outputs);
  }

  void add_demap(const Json& build) {
    constexpr float scale = 256;
    const auto demap = FUNCTION_OF(build["library"], model_demap);
    const std::size_t count = case_["dimensions"][0];
    const auto* symbols = buffers_.read<std::int16_t>(case_["demap"]["symbols"]);
    const auto* magnitudes = buffers_.read<std::int16_t>(case_["demap"]["magnitudes"]);
    auto* llrs = buffers_.zeros<std::int16_t>(output_size(0) * sizeof(std::int16_t));
    add_generated("demap", build,
                  [=](void* session) { demap(session, count, symbols, magnitudes, llrs, scale); });
    require_agreement(0, llrs, scale, [](float, float) { return 1 / scale; });
  }

  void add_blas(const Json& blas) {
    struct Layer {
      int inputs, outputs;
      const float *source, *weights, *bias;
      float* result;
    };
    const auto dense = FUNCTION_OF(blas["library"], blas_dense_layer);
    const int rows = case_["dimensions"][0];
    std::vector<Layer> layers;
    float* values = buffers_.read<float>(blas["input"]);
    for (const Json& layer : blas["layers"]) {
      const std::vector<int> shape = layer["weights"]["shape"];
      layers.push_back({shape[0], shape[1], values, buffers_.read<float>(layer["weights"]),
                        buffers_.read<float>(layer["bias"]),
                        buffers_.zeros<float>(sizeof(float) * rows * shape[1])});
      values = layers.back().result;
    }
    const auto call = [=] {
      for (const Layer& layer : layers) {
        const bool relu = &layer != &layers.back();
        dense(rows, layer.inputs, layer.outputs, layer.source, layer.weights, layer.bias, relu, layer.result);
      }
    };
    contenders_.push_back({"OpenBLAS calls", call});
    call();
    require_agreement({values});
  }

  void add_floor(const Json& floor) {
    const auto peak = FUNCTION_OF(floor["library"], peak_multiply_adds);
    const double share = case_["multiply_adds"].get<double>() / peak();
    contenders_.push_back({"FMA floor " + floor["name"].get<std::string>(), [=] { peak(); }, share});
  }

  const Json case_;
  Buffers buffers_;
  std::vector<std::vector<void*>> inputs_;  ///< The first set is the one whose results are compared.
  std::vector<void*> expected_;             ///< ONNX Runtime's outputs without optimization. All are float.
  Ort::Env environment_{ORT_LOGGING_LEVEL_ERROR};
  Ort::Session session_{nullptr};
  std::vector<Ort::IoBinding> bindings_;
  Ort::RunOptions run_options_;
  std::vector<std::shared_ptr<void>> sessions_;
  std::vector<Contender> contenders_;
};

}  // namespace
}  // namespace bench

int main(int argc, char** argv) {
  try {
    if (argc != 3) throw std::runtime_error("usage: harness CASE.json SECONDS");
    bench::Case measured(nlohmann::json::parse(std::ifstream(argv[1])));
    std::cout << measured.measure(std::stod(argv[2])) << '\n';
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
