// A ROOT macro: has SOFIE generate the network of layers.txt. conda-forge's ROOT lacks SOFIE's ONNX parser.
#include <TMVA/RModel.hxx>
#include <TMVA/ROperator_Gemm.hxx>
#include <fstream>

namespace sofie = TMVA::Experimental::SOFIE;

void add_weights(sofie::RModel& model, const std::string& name, const std::vector<std::size_t>& shape,
                 std::istream& file) {
  std::vector<float> values(sofie::ConvertShapeToLength(shape));
  for (float& value : values) file >> value;
  model.AddInitializedTensor(name, shape, values.data());
}

void write_network(const std::string& name, std::size_t rows) {
  constexpr int layers = 3;
  sofie::RModel model(name, "\n");
  std::ifstream file("layers.txt");
  std::string input = "x";
  for (int layer = 0; layer < layers; ++layer) {
    std::size_t depth = 0;
    std::size_t columns = 0;
    file >> depth >> columns;
    if (layer == 0) {
      model.AddInputTensorInfo(input, sofie::ETensorType::FLOAT, std::vector<std::size_t>{rows, depth});
      model.AddInputTensorName(input);
    }
    const std::string number = std::to_string(layer);
    add_weights(model, "w" + number, {depth, columns}, file);
    add_weights(model, "b" + number, {columns}, file);

    const auto activation =
        layer + 1 < layers ? sofie::EActivationType::RELU : sofie::EActivationType::UNDEFINED;
    model.AddOperator(std::make_unique<sofie::ROperator_Gemm<float>>(1, 1, 0, 0, input, "w" + number,
                                                                     "b" + number, "h" + number, activation));
    input = "h" + number;
  }
  model.AddOutputTensorNameList({input});
  model.AddBlasRoutines({"Gemm", "Gemv"});
  model.Generate();
  model.OutputGenerated(name + ".hxx");
}

void write_sofie() {
  write_network("single", 1);
  write_network("batch", 256);
}
