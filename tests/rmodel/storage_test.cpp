#include "rmodel/graph/storage.hpp"

#include "rmodel/support/input_file.hpp"
#include "tests/support/catch.hpp"

namespace onnx2cpp {
namespace {

using Ints = std::vector<std::int64_t>;
using Subgraph = std::shared_ptr<const Graph>;
using testing::contains;

std::string fixture_path() { return ONNX2CPP_TEST_DATA "/version_1.rmodel"; }

/// What the fixture holds: each kind of thing that the format can.
RModel every_kind_of_field() {
  const Graph branch{.outputs = {{"t"}}, .operators = {{"Neg", {"x"}, {"t"}}}};
  const ROperator node{.type = "Everything",
                       .inputs = {"x", "", "w"},
                       .outputs = {"y"},
                       .attributes = {{"int", std::int64_t{-7}},
                                      {"float", 0.5F},
                                      {"string", std::string("a\0b", 3)},
                                      {"tensor", TensorData::of<std::int8_t>(DType::int4, {3}, {-8, 7, 1})},
                                      {"graph", std::make_shared<const Graph>(branch)},
                                      {"ints", Ints{1, INT64_MAX}},
                                      {"floats", std::vector{1.5F}},
                                      {"strings", std::vector<std::string>{"p", ""}}},
                       .name = "node",
                       .domain = "example",
                       .opset = 3};
  return {{.inputs = {{"x", DType::float16, std::vector<Dimension>{"n", 2, ""}}},
           .outputs = {{"y"}},
           .initializers = {{"w", TensorData::of<double>(DType::float64, {1, 2}, {1.25, -2})}},
           .operators = {node}}};
}

TEST_CASE("a version 1 file loads as it was saved") {
  const Graph graph = load_rmodel(fixture_path()).graph;
  CHECK(graph.inputs.at(0).type == DType::float16);
  CHECK(graph.inputs.at(0).shape == std::vector<Dimension>{"n", 2, ""});
  CHECK((!graph.outputs.at(0).type && !graph.outputs.at(0).shape));
  CHECK(graph.initializers.at("w").shape() == Ints{1, 2});
  CHECK(graph.initializers.at("w").at<double>(1) == -2);

  const ROperator& node = graph.operators.at(0);
  CHECK(node.domain + "." + node.type + " " + node.name + " " + std::to_string(node.opset) ==
        "example.Everything node 3");
  CHECK(node.inputs == std::vector<std::string>{"x", "", "w"});
  CHECK(std::get<std::int64_t>(node.attributes.at("int")) == -7);
  CHECK(std::get<float>(node.attributes.at("float")) == 0.5F);
  CHECK(std::get<std::string>(node.attributes.at("string")) == std::string("a\0b", 3));
  CHECK(std::get<TensorData>(node.attributes.at("tensor")).at<std::int8_t>(0) == -8);
  CHECK(std::get<Subgraph>(node.attributes.at("graph"))->operators.at(0).type == "Neg");
  CHECK(std::get<Ints>(node.attributes.at("ints")) == Ints{1, INT64_MAX});
  CHECK(std::get<std::vector<float>>(node.attributes.at("floats")) == std::vector{1.5F});
  CHECK(std::get<std::vector<std::string>>(node.attributes.at("strings")).at(0) == "p");
}

TEST_CASE("a version 1 file loses nothing") {
  CHECK(encode_rmodel(load_rmodel(fixture_path())) == encode_rmodel(every_kind_of_field()));
}

TEST_CASE("ports keep that they hold strings or are optional") {
  RModel model = every_kind_of_field();
  model.graph.inputs.at(0).is_optional = true;
  model.graph.outputs.at(0).holds_strings = true;
  const Graph loaded = decode_rmodel(encode_rmodel(model)).graph;
  CHECK((loaded.inputs.at(0).is_optional && !loaded.inputs.at(0).holds_strings));
  CHECK((loaded.outputs.at(0).holds_strings && !loaded.outputs.at(0).is_optional));
}

TEST_CASE("a damaged, cut-off or newer file is refused") {
  const std::string whole = InputFile(fixture_path()).contents();
  for (std::size_t position = 0; position < whole.size(); ++position) {
    std::string damaged = whole;
    damaged[position] ^= 0x10;
    CHECK_THROWS_AS(decode_rmodel(damaged), Error);
    CHECK_THROWS_WITH(decode_rmodel(whole.substr(0, position)),
                      contains(position < 8 ? "not a saved" : "cut off"));
  }
  CHECK_THROWS_WITH(decode_rmodel(whole + "x"), contains("damaged"));
  CHECK_THROWS_WITH(decode_rmodel(std::string(whole).replace(8, 1, "\3")), contains("version 3"));
}

}  // namespace
}  // namespace onnx2cpp
