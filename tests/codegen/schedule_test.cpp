// What the passes make of small graphs. That the results are right is tested against ONNX Runtime elsewhere.
#include <algorithm>
#include <functional>
#include <map>

#include "rmodel/ir/interpreter.hpp"
#include "tests/codegen/sketch.hpp"
#include "tests/support/catch.hpp"

namespace onnx2cpp {
namespace {

// A word per kernel and a letter per stage: m(ap), r(educe), p(roduct).
std::string outline(const codegen::Schedule& schedule) {
  std::string text;
  for (const ir::Step& step : schedule.program.body.steps) {
    text += text.empty() ? "" : " ";
    for (const ir::Step& stage : step.as<ir::Kernel>()->stages) {
      text += stage.as<ir::MatMul>() != nullptr ? 'p' : stage.as<ir::Reduce>() != nullptr ? 'r' : 'm';
    }
  }
  return text;
}

}  // namespace

TEST_CASE("a long chain is cut into kernels that a compiler can take") {
  Sketch net({"n"});
  std::string value = "x";
  for (int link = 0; link < 3000; ++link) value = net.node("Sin", {value});
  CHECK(on_cpu(net.compile(value, {.backend = Backend::cpu})).program.body.steps.size() == 2);
}

TEST_CASE("a perceptron is one kernel of bare products, and demap adds a stage at each end") {
  Sketch net({"n", 2});
  const auto code = net.compile(net.dense(net.node("Relu", {net.dense("x", 2, 16)}), 16, 4));
  for (const Device device : {Device::cpu, Device::cuda}) {
    CHECK(outline(code.entries.at(0).schedules.at(device)) == "pp");
    CHECK(outline(code.entries.at(1).schedules.at(device)) == "mppm");
    CHECK(code.entries.at(1).schedules.at(device).memory.slot_bytes.empty());
  }
}

TEST_CASE("demap is left out where rows mix, unless it is asked for") {
  Sketch net({"n", 2});
  const std::string centred = net.node("Sub", {"x", net.node("ReduceMean", {"x"}, {{"axes", Ints{0}}})});
  const std::string output = net.dense(centred, 2, 4);
  CHECK(net.compile(output).bits_per_symbol == 0);
  CHECK(net.compile(output, {.demapper = true}).bits_per_symbol == 4);
  CHECK_THROWS_WITH(net.compile(output, {.bits = 2}), testing::contains("other rows"));
  CHECK_THROWS_WITH(net.compile(output, {.demapper = true, .bits = 6}), testing::contains("--bits"));
}

TEST_CASE("a library product stands alone") {
  Sketch net({"n", 8});
  const std::string output = net.dense(net.node("Tanh", {net.dense("x", 8, 16)}), 16, 8);
  CHECK(outline(on_cpu(net.compile(output))) == "pmp");
  CHECK(outline(on_cpu(net.compile(output, {.gemm = Gemm::library}))) == "p m p");
}

TEST_CASE("softmax joins the product before it") {
  Sketch net({"n", 8});
  const std::string kernels = outline(on_cpu(net.compile(net.node("Softmax", {net.dense("x", 8, 20)}))));
  CHECK(kernels.starts_with("pr"));
  CHECK(kernels.find(' ') == std::string::npos);
}

TEST_CASE("separable convolutions take a kernel each, with no transposes, normalization or ReLU left") {
  Sketch net({1, "height", "width", 16});
  std::string x = "x";
  for (int layer = 0; layer < 4; ++layer) {
    x = net.node("Transpose", {x}, {{"perm", Ints{0, 3, 1, 2}}});
    x = net.node("Conv", {x, net.weights({16, 1, 3, 3})},
                 {{"group", std::int64_t{16}}, {"pads", Ints{1, 1, 1, 1}}});
    x = net.node("Conv", {x, net.weights({16, 16, 1, 1})});
    x = net.node("BatchNormalization",
                 {x, net.weights({16}), net.weights({16}), net.weights({16}), net.weights({16})});
    x = net.node("Relu", {net.node("Transpose", {x}, {{"perm", Ints{0, 2, 3, 1}}})});
  }
  const auto code = net.compile(x);
  CHECK(outline(on_cpu(code)) == "mp mp mp mp");
  CHECK_THAT(on_cpu(code).program.body.steps[0].as<ir::Kernel>()->refusal, testing::contains("across rows"));
  // Three intermediates take turns in two slots.
  CHECK(on_cpu(code).memory.slot_bytes.size() == 2);
}

TEST_CASE("the CPU reads windows in place, and the GPU stages them") {
  Sketch net({1, 2, 40, 40});
  const auto code = net.compile(net.node("Conv", {"x", net.weights({16, 2, 4, 4})}));
  const ir::Step& first = on_cpu(code).program.body.steps[0].as<ir::Kernel>()->stages[0];
  CHECK(first.as<ir::MatMul>()->left == on_cpu(code).program.inputs[0].buffer);
  CHECK(outline(on_gpu(code)).find("mp") != std::string::npos);
}

TEST_CASE("independent steps share a launch on the GPU, and no slot that one of them writes") {
  Sketch net({"n", 2048});
  const auto centred = [&](const std::string& x) {
    return net.node("Sub", {x, net.node("ReduceMean", {x}, {{"axes", Ints{0}}})});
  };
  const std::string first = centred(net.node("Sin", {centred("x")}));
  const std::string second = centred(net.node("Cos", {centred(net.node("Exp", {"x"}))}));
  const auto code = net.compile(net.node("Mul", {first, second}));
  const codegen::Schedule& schedule = on_gpu(code);
  std::size_t shared_launches = 0;
  for (const auto& launch : schedule.launches) {
    shared_launches += launch.strands.size() > 1 ? 1 : 0;
    std::map<std::size_t, const ir::Buffer*> tenants;
    for (const auto& strand : launch.strands) {
      const ir::Step& step = *strand.steps.front();
      for (const auto& buffers : {ir::reads_of(step), ir::writes_of(step)}) {
        for (const ir::Buffer* buffer : buffers) {
          const auto slot = schedule.memory.slot_of.find(buffer);
          if (slot != schedule.memory.slot_of.end())
            CHECK(tenants.emplace(slot->second, buffer).first->second == buffer);
        }
      }
    }
  }
  CHECK(shared_launches >= 2);
}

TEST_CASE("on the GPU a softmax stays one kernel before a product that can't join it") {
  Sketch net({"n", 32, 32});
  const std::string kernels =
      outline(on_gpu(net.compile(net.node("MatMul", {net.node("Softmax", {"x"}), "x"}))));
  CHECK(kernels.starts_with("rmr"));
  CHECK(std::ranges::count(kernels, ' ') == 1);
}

TEST_CASE("a result takes the place of an operand that nothing needs after it") {
  const auto slots = [](bool is_read_again) {
    Sketch net({"n", 64});
    const std::string x = net.dense("x", 64, 64);
    const std::string mean = net.node("ReduceMean", {x}, {{"axes", Ints{0}}});
    std::string y = net.node("Exp", {net.node("Sub", {x, mean})});
    y = net.node("Mul", {y, net.node("ReduceMax", {y}, {{"axes", Ints{0}}})});
    const auto code = net.compile(is_read_again ? net.node("Add", {y, x}) : y);
    return std::ranges::count_if(on_cpu(code).memory.slot_bytes, std::not_fn(&ir::Expr::is_constant));
  };
  CHECK(slots(false) == 1);
  CHECK(slots(true) == 2);
}

TEST_CASE("the directions of a small recurrent layer share a loop, and those of a large one don't") {
  const auto loops = [](std::int64_t hidden) {
    Sketch net({"steps", 1, 4});
    const std::string y =
        net.node("RNN", {"x", net.weights({2, hidden, 4}), net.weights({2, hidden, hidden})},
                 {{"direction", std::string("bidirectional")}});
    return std::ranges::count_if(on_cpu(net.compile(y)).program.body.steps,
                                 [](const ir::Step& step) { return step.as<ir::Loop>() != nullptr; });
  };
  CHECK(loops(8) == 1);
  CHECK(loops(128) == 2);
}

TEST_CASE("a costly value is stored when a broadcast would repeat it") {
  Sketch net({"n", 1});
  CHECK(outline(on_cpu(net.compile(net.node("Mul", {net.node("Exp", {"x"}), net.weights({64})})))) == "mm");
  CHECK(outline(on_cpu(net.compile(net.node("Mul", {net.node("Exp", {"x"}), net.weights({1})})))) == "m");
}

TEST_CASE("a scheduled program computes what the model does") {
  Sketch net({"n", 2});
  const auto code = net.compile(net.node("Relu", {net.node("Neg", {net.dense("x", 2, 4)})}));
  // The weights are (0.25 + position % 7), and the bias goes on from 2.25.
  const auto x = TensorData::of<float>(DType::float32, {2, 2}, {1, -2, -4, 1});
  const TensorData y = ir::interpret(on_cpu(code).program, {2}, {x}).at(0);
  const std::vector<float> want{6, 6, 6, 0, 0, 0, 0, 7.5F};
  for (std::size_t n = 0; n < want.size(); ++n) CHECK(y.at<float>(static_cast<std::int64_t>(n)) == want[n]);
}

}  // namespace onnx2cpp
