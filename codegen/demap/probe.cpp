#include "codegen/demap/probe.hpp"

#include <bit>
#include <cmath>
#include <cstdint>
#include <utility>

#include "rmodel/ir/interpreter.hpp"

namespace onnx2cpp::codegen::demap {
namespace {

ir::Bits converted(ir::Bits value, DType from, DType to) {
  const ir::Bits* const operands[] = {&value};
  ir::Bits result = 0;
  ir::evaluate(ir::Op::cast, to, from, operands, &result, 1);
  return result;
}

std::vector<double> features_of(const Point& point, int bits, bool is_normalized) {
  const double real = point.real / threshold_of(bits);
  const double imaginary = point.imaginary / threshold_of(bits);
  if (is_normalized) return {real, imaginary};
  const double size = point.magnitude / unnormalized_unit;
  const double magnitude = bits == 2 ? 0 : size;  // QPSK has no threshold, so the gNB gives zeros.
  return {real * size, imaginary * size, magnitude, magnitude};
}

}  // namespace

double threshold_of(int bits) { return std::ldexp(1.0, bits / 2 - 1); }

double formula(const Point& point, int bit, int bits) {
  double distance = bit % 2 == 0 ? point.real : point.imaginary;
  for (int fold = 0; fold < bit / 2; ++fold)
    distance = std::ldexp(threshold_of(bits), -fold) - std::abs(distance);
  return distance;
}

std::vector<Point> spread_points(std::size_t count, int bits, const std::vector<double>& magnitudes) {
  // Multiples of these two irrationals fill a square evenly, however few are taken.
  constexpr double plastic_ratio = 1.324717957244746;
  const auto coordinate = [&](std::size_t position, double step) {
    const double share = std::fmod(0.5 + static_cast<double>(position + 1) * step, 1.0);
    return (4 * share - 2) * threshold_of(bits);
  };
  std::vector<Point> points;
  for (const double magnitude : magnitudes) {
    for (std::size_t position = 0; position < count; ++position) {
      points.push_back({coordinate(position, 1 / plastic_ratio),
                        coordinate(position, 1 / (plastic_ratio * plastic_ratio)), magnitude});
    }
  }
  return points;
}

Outputs outputs_at(const ir::Program& model, const std::vector<Point>& points, int bits, double input_scale) {
  const DType type = model.inputs[0].type;
  const std::int64_t inputs = *model.inputs[0].shape[1].as_int();
  const auto rows = static_cast<std::int64_t>(points.size());
  std::vector<std::byte> bytes(static_cast<std::size_t>(rows * inputs) * byte_size(type));
  std::int64_t position = 0;
  for (const Point& point : points) {
    for (const double feature : features_of(point, bits, inputs == 2)) {
      ir::write_element(type, bytes.data(), position++,
                        converted(std::bit_cast<ir::Bits>(feature * input_scale), DType::float64, type));
    }
  }
  const TensorData result =
      ir::interpret(model, {rows}, {TensorData(type, {rows, inputs}, std::move(bytes))}).at(0);

  Outputs outputs(points.size(), std::vector<double>(static_cast<std::size_t>(result.size() / rows)));
  position = 0;
  for (std::vector<double>& row : outputs) {
    for (double& value : row) {
      const ir::Bits element = ir::read_element(result.type(), result.bytes().data(), position++);
      value = std::bit_cast<double>(converted(element, result.type(), DType::float64));
    }
  }
  return outputs;
}

}  // namespace onnx2cpp::codegen::demap
