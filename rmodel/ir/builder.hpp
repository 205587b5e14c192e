#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "rmodel/ir/program.hpp"
#include "rmodel/ir/ranges.hpp"
#include "rmodel/ir/tensor.hpp"

namespace onnx2cpp::ir {

/// Makes a Program, step by step. Steps that read only constants are folded at once, and small tensors made
/// of sizes keep their elements as expressions, so that no operator folds shapes by itself.
class Builder {
 public:
  using Element = std::function<Expr(const Index&)>;
  using ReducedElement = std::function<Expr(const Index& kept, const Index& reduced)>;

  /// One element of a Scatter.
  struct Update {
    Index target;
    Expr value;
    Expr mask = true;
  };
  using UpdateElement = std::function<Update(const Index&)>;

  struct ResultType {
    DType type;
    Shape shape;
  };

  /// What a tensor's values depend on.
  struct Origins {
    std::vector<std::string> inputs;  ///< By their values, not merely their shapes.
    bool has_free_sizes = false;
    bool is_random = false;
  };

  Builder();
  ~Builder();
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;

  // The signature. Types narrower than a byte are unpacked and packed here.

  Expr free_dim(const std::string& name);
  Tensor input(const std::string& name, DType type, const Shape& shape);
  /// With a first axis whose extent is 0 where the input is absent, and else 1. All free dimensions come
  /// first.
  Tensor optional_input(const std::string& name, DType type, const Shape& shape);
  /// A scalar input passed by value.
  Tensor argument(const std::string& name, DType type);
  /// Program::random_state.
  Tensor random_state();
  void output(const std::string& name, const Tensor& value);
  Program finish();

  /// Names the model's node that the following steps, buffers and checks belong to.
  void set_node(const std::string& name);
  /// Gives a temporary or constant the name that the model has for it.
  void set_name(const Tensor& tensor, const std::string& name);

  // Primitives. Extents must be sizes; one that might be negative is checked.

  Tensor constant(const TensorData& data);
  /// The element is cast to the storage type of `type`. But a float16 or bfloat16 stays a float32, here and
  /// in variables, until a cast or an output rounds it.
  Tensor map(DType type, const Shape& shape, const Element& element);
  /// The result has the type of the element (int64 for the arg forms), so float16 sums come as float32.
  /// Write a matrix product or convolution as a sum of `left * right`, with any padding inside the factors.
  Tensor reduce(Combine combine, const Shape& shape, const Shape& reduced, const ReducedElement& element);
  /// A copy of `base`, with an update joined in for each index of `shape`, in row-major order.
  Tensor scatter(const Tensor& base, Combine combine, const Shape& shape, const UpdateElement& element);
  /// The tensor in a buffer of its own storage type, as a routine gets it.
  Tensor stored(const Tensor& tensor);
  std::vector<Tensor> call(const Routine& routine, Expr tasks, const std::vector<Tensor>& inputs,
                           const std::vector<ResultType>& results, const std::vector<Expr>& sizes);
  /// Turns an int64 scalar that may read tensors into a size. Outside [0, bound] the call fails.
  Expr measure(Expr value, Expr bound);
  /// The value with each part that has been measured already replaced by its dimension.
  Expr with_measured(Expr value) const;

  // Control flow. Tensors made inside a block must not be used after it: results leave through variables.

  /// Mutable storage, undefined until written. A read sees the writes made before it.
  Tensor variable(DType type, const Shape& shape);
  /// Overwrites a variable. The element may read that variable only at the index being written.
  void assign(const Tensor& variable, const Element& element);
  /// Joins updates into a variable. They must not read it.
  void update(const Tensor& variable, Combine combine, const Shape& shape, const UpdateElement& element);

  /// Collects the steps that `build` makes. What it learns about sizes is forgotten afterwards, and if it
  /// throws, the builder is as it was before.
  Block block(const std::function<void()>& build);
  /// Goes on building at the end of a block, with what it had learnt.
  void extend(Block& block, const std::function<void()>& build);
  /// The condition is a boolean scalar, which may read tensors.
  void branch(Expr condition, Block then_block, Block else_block);
  /// `trips` is a size. `resume`, if defined, is a boolean scalar variable tested before each iteration.
  void loop(Expr trips, const Tensor& resume, const std::function<void(Expr iteration)>& body);

  // Sizes.

  /// Throws Error now if the condition, on sizes, is false; if it can't be decided, the call checks it.
  void require(Expr condition, const std::string& message);
  /// Requires two sizes to be equal, and uses that from here on. Returns the common size.
  Expr require_equal(Expr left, Expr right, const std::string& message);
  /// Takes a condition on sizes for true, unchecked. For a block whose steps are then dropped.
  void suppose(Expr condition);
  /// An expression with all that has been learnt about its dimensions.
  Expr resolve(Expr value) const;

  /// The elements, if all are sizes or constants, in the tensor's compute type; but integers as int64.
  std::optional<std::vector<Expr>> elements(const Tensor& tensor);
  /// An element, as an int64 if it is an integer, traced back through short lists to the data that it reads.
  /// So it is a size if that one element is. It holds until a variable that it reads is written.
  Expr traced_element(const Tensor& tensor, std::int64_t position);
  /// The data, if it is known now.
  std::optional<TensorData> data(const Tensor& tensor);
  /// What a value can be, whatever the inputs hold. The ends are entry sizes.
  Range range(Expr value, Certainty certainty);
  Origins origins_of(const Tensor& tensor) const;

 private:
  friend class Tensor;
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace onnx2cpp::ir
