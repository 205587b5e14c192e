// Each case damages a program or a schedule in one way, which its verifier must name.
#include <algorithm>

#include "rmodel/ir/traverse.hpp"
#include "tests/codegen/sketch.hpp"
#include "tests/support/catch.hpp"

namespace onnx2cpp {
namespace {

using testing::contains;

std::string centred(Sketch& net, const std::string& x) {
  return net.node("Sub", {x, net.node("ReduceMean", {x}, {{"axes", Ints{0}}})});
}

codegen::Schedule& schedule_of(codegen::Compilation& code, Device device) {
  return code.entries.front().schedules.at(device);
}

TEST_CASE("the verifier refuses a program that breaks a rule") {
  Sketch net({"n", 4});
  ir::Program program = net.compile(net.node("Exp", {net.node("Sin", {"x"})})).reference;
  std::vector<ir::Step>& steps = program.body.steps;
  ir::Map& first = *steps.front().as<ir::Map>();
  const auto verify = [&] { ir::verify(program, "a test"); };
  CHECK_NOTHROW(verify());
  SECTION("order") {
    std::swap(steps[0], steps[1]);
    CHECK_THROWS_WITH(verify(), contains("only after its step") && contains("after a test"));
  }
  SECTION("a second write") {
    steps.insert(steps.begin(), ir::Step(steps.front()));
    CHECK_THROWS_WITH(verify(), contains("written twice"));
  }
  SECTION("an output") {
    steps.pop_back();
    CHECK_THROWS_WITH(verify(), contains("every output"));
  }
  SECTION("an index") {
    first.value = ir::cast(DType::float32, ir::index(2, 5));
    CHECK_THROWS_WITH(verify(), contains("has an axis"));
  }
  SECTION("a counter") {
    first.value = ir::cast(DType::float32, ir::new_dim(ir::DimKind::counter, 5));
    CHECK_THROWS_WITH(verify(), contains("a counter"));
  }
  SECTION("a type") {
    first.value = ir::cast(DType::int32, first.value);
    CHECK_THROWS_WITH(verify(), contains("type"));
  }
}

TEST_CASE("the verifier refuses two live buffers in one slot") {
  Sketch net({"n", 2048});
  auto code = net.compile(
      net.node("Mul", {centred(net, net.node("Sin", {"x"})), centred(net, net.node("Cos", {"x"}))}));
  for (const Device device : {Device::cpu, Device::cuda}) {
    codegen::Schedule& schedule = schedule_of(code, device);
    for (auto& [buffer, slot] : schedule.memory.slot_of) slot = 0;
    CHECK_THROWS_WITH(verify(schedule, device), contains("slot"));
  }
}

TEST_CASE("the verifier refuses a stage that reads another row of its tile") {
  Sketch net({"n", 8});
  auto code = net.compile(net.node("Tanh", {net.dense("x", 8, 100)}));
  codegen::Schedule& schedule = schedule_of(code, Device::cpu);
  ir::Kernel& kernel = *schedule.program.body.steps.front().as<ir::Kernel>();
  ir::Map& map = *kernel.stages.back().as<ir::Map>();
  map.value = ir::substitute_indices(map.value, {kernel.rows - 1 - ir::index(0, kernel.rows)});
  CHECK_THROWS_WITH(verify(schedule, Device::cpu), contains("own rows"));
}

TEST_CASE("the verifier refuses a GPU's tile that races") {
  Sketch net({"n", 100});
  auto code = net.compile(net.dense(net.node("Tanh", {net.dense("x", 100, 100)}), 100, 100));
  codegen::Schedule& schedule = schedule_of(code, Device::cuda);
  codegen::cuda::GpuKernel& plan = schedule.launches.at(0).strands.at(0).plan.value();
  SECTION("a barrier") {
    auto& actions = plan.phases.at(0);
    actions.erase(std::ranges::find(actions, codegen::cuda::TileAction::Kind::barrier,
                                    &codegen::cuda::TileAction::kind));
    CHECK_THROWS_WITH(verify(schedule, Device::cuda), contains("a barrier comes"));
  }
  SECTION("a place") {
    for (auto& [buffer, local] : plan.locals) local.offset = 0;
    CHECK_THROWS_WITH(verify(schedule, Device::cuda), contains("shared memory"));
  }
  SECTION("its size") {
    plan.shared_bytes = 100 << 10;
    CHECK_THROWS_WITH(verify(schedule, Device::cuda), contains("fits a block"));
  }
}

}  // namespace
}  // namespace onnx2cpp
