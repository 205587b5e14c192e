#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "rmodel/ir/buffer.hpp"
#include "rmodel/ir/expr.hpp"

// The primitives. Every pass takes a valid Program to a valid Program, so the interpreter runs any stage.
namespace onnx2cpp::ir {

struct Step;

/// A condition on sizes. The call fails with the message where it is false.
struct Check {
  Expr condition;
  std::string message;  ///< Holds the user's text.
};

struct Block {
  std::vector<Check> checks;  ///< On entry sizes; tested before any step.
  std::vector<Step> steps;
};

/// Writes `value` for each index of `shape`, densely in row-major order. Axis p is the index of position p.
/// The value may read the output itself only at the element that is being written.
struct Map {
  const Buffer* output;
  Shape shape;
  Expr value;
};

/// How values are joined. min and max keep NaN. The arg forms give the row-major position among the reduced
/// axes as an int64, the first of equals; a NaN beats every number. `replace` is for Scatter alone.
enum class Combine : std::uint8_t { sum, product, min, max, arg_min, arg_max, replace };

/// A Map that joins `value` over further axes, whose indices follow those of `shape`. In any order.
struct Reduce {
  const Buffer* output;
  Shape shape;
  Shape reduced;
  Combine combine;
  Expr value;
};

/// For each index of `shape`, in row-major order, joins `value` into the element of a variable at the
/// row-major `offset`, where `mask` holds. The value doesn't read the output.
struct Scatter {
  const Buffer* output;
  Shape shape;
  Expr offset;
  Expr value;
  Expr mask;
  Combine combine;
};

/// A matrix whose rows are windows of an image. A row and a term of the depth each count through some axes in
/// row-major order; their indices have the positions 0, 1, ..., the rows' first.
struct View {
  /// One axis of the image. The position on it is `start` plus each index times its slope.
  struct Coordinate {
    Expr extent;
    Expr start;
    std::vector<std::int64_t> slopes;
    bool may_leave;  ///< Outside the extent an element counts as 0.
  };

  Shape rows;
  Shape depth;
  std::vector<Coordinate> image;

  Shape axes() const;
  Shape image_shape() const;
  /// Where an element lies in the image, and whether it does.
  Index position() const;
  Expr is_inside() const;
};

/// output[r, c] = clamp(bias[c] + sum over k of left[r, k] * right[r / rows_per_matrix, k, c]), in float32.
/// Operators never make one: a pass finds them among the Reduces, convolutions included.
///
/// A product of bytes has a uint8 left side and a constant int8 right side. It sums (left - zero_point) *
/// right in int32, which either is the output or is multiplied by scale[c] before the bias is added.
struct MatMul {
  const Buffer* output;
  const Buffer* left;
  const Buffer* right;
  const Buffer* bias;  ///< A constant, or null.
  Expr rows;
  Expr depth;
  Expr columns;
  Expr rows_per_matrix;  ///< Equal to `rows` where there is one right matrix.
  float low;             ///< The clamp keeps NaN. Infinite where there is none.
  float high;

  std::optional<View> view{};          ///< Of the left side. Empty: it is row-major.
  const Buffer* zero_point = nullptr;  ///< A uint8 scalar, in a product of bytes.
  const Buffer* scale = nullptr;       ///< A constant, in a product of bytes that gives floats.
  bool is_right_transposed = false;  ///< Its matrices are [column][depth]. Only the CPU's schedule has these.
};

/// A function of runtime/routines/ that the interpreter and both back ends share. It is called as
/// `function(task, inputs..., outputs..., sizes...)`, with typed pointers and std::int64_t.
struct Routine {
  using Invoke =
      std::function<void(std::int64_t task, std::span<const std::byte* const> inputs,
                         std::span<std::byte* const> outputs, std::span<const std::int64_t> sizes)>;
  std::string header;    ///< Such as "runtime/routines/sort.hpp".
  std::string function;  ///< Within the runtime's namespace.
  Invoke invoke;
};

/// Runs a routine for each task in [0, tasks), in any order or at once. Scratch space is one more output.
struct Call {
  Routine routine;
  std::vector<const Buffer*> inputs;
  std::vector<const Buffer*> outputs;
  std::vector<Expr> sizes;
  Expr tasks;
};

/// The condition is a size, or one load of a boolean scalar. Results leave through variables.
struct If {
  Expr condition;
  Block then_block;
  Block else_block;
};

/// Runs the body with `counter` from 0 to trips - 1. State lives in variables.
struct Loop {
  Expr counter;
  Expr trips;            ///< A size.
  const Buffer* resume;  ///< A boolean scalar tested before each iteration, or null.
  Block body;
};

/// Gives a measured dimension the value of an int64 scalar, which is within the dimension's bound.
struct Size {
  Expr dim;
  const Buffer* source;
};

/// Steps that run as one function or launch, a tile of rows at a time; made by fusion.
///
/// Stages are Maps, Reduces and MatMuls, or one Scatter or Call. Axis 0 of each Map, Reduce and Scatter is
/// the row, with extent `rows`, and all loads use one offset. What a stage reads of an earlier stage's output
/// lies in its own row: the offset is row * width + an expression free of the row.
struct Kernel {
  Expr rows;
  std::vector<Step> stages;
  std::vector<const Buffer*> locals;  ///< Outputs of stages that nothing outside reads: only a tile exists.
  std::string refusal;                ///< Why the next step didn't join.
};

struct Step {
  std::variant<Map, Reduce, Scatter, MatMul, Call, If, Loop, Size, Check, Kernel> action;
  std::vector<std::string> nodes;  ///< The model's nodes that it computes. The user's text.

  template <class Action>
  Action* as() {
    return std::get_if<Action>(&action);
  }
  template <class Action>
  const Action* as() const {
    return std::get_if<Action>(&action);
  }
};

/// An input or output as the caller sees it. The buffer of a type narrower than a byte holds packed bytes.
/// No string is in it twice.
using StringTable = std::shared_ptr<const std::vector<std::string>>;

struct Port {
  std::string name;
  DType type;
  Shape shape;  ///< An output's may hold measured dimensions.
  const Buffer* buffer;
  StringTable strings{};  ///< If not null, the elements are positions in it.
  /// The buffer has a first axis of extent 1, or 0 where the tensor is absent. An input's shape omits it.
  bool is_optional = false;
};

struct FreeDim {
  Expr dim;
  std::string name;  ///< As declared; empty for an unnamed axis.
  /// If not null, this is the first axis of that optional input. A call doesn't state it, but passes a null
  /// pointer for 0. Such dimensions come last.
  const Buffer* presence_of = nullptr;
};

struct DerivedDim {
  Expr dim;
  Expr value;  ///< An entry size over free and earlier derived dimensions; never negative.
};

/// The true value of an output extent that depends on data.
struct Count {
  Expr extent;           ///< As it stands in the outputs' shapes.
  const Buffer* buffer;  ///< An int64 scalar with the role of an output.
};

struct Program {
  std::vector<FreeDim> free_dims;
  std::vector<DerivedDim> derived_dims;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<Count> counts;
  Block body;
  /// Null unless the program draws random numbers. An input that is no port: the session supplies it, as two
  /// uint64, its seed and the number of this call.
  const Buffer* random_state = nullptr;
};

/// How many of the free dimensions a call states.
std::size_t stated_dim_count(const Program& program);

/// The blocks nested directly in a step.
std::vector<Block*> blocks_of(Step& step);
std::vector<const Block*> blocks_of(const Step& step);

/// Visits every step of a block in order, each before the steps of its blocks. Kernels aren't entered.
void for_each_step(const Block& block, const std::function<void(const Step&)>& visit);
/// Visits a block and all those nested in it, the inner ones first.
void for_each_block(Block& block, const std::function<void(Block&)>& visit);

/// The expressions of a step, extents included, and of a Kernel's stages. Not those of nested blocks.
std::vector<Expr> expressions_of(const Step& step);
void transform_expressions(Step& step, const std::function<Expr(Expr)>& transform);

/// What a step, or a Kernel's stages, reads and writes, each once. Not what nested blocks do.
std::vector<const Buffer*> reads_of(const Step& step);
std::vector<const Buffer*> writes_of(const Step& step);

/// What a sum, product, min or max starts from, and one step of it.
Expr identity_of(Combine combine, DType type);
Expr combined(Combine combine, Expr left, Expr right);

using ElementReader = std::function<Expr(const Index& at, const Shape& shape)>;

/// An element of a product's left side, less any zero point, as a float32 or int32. Its indices are those of
/// the view's axes, or else the row and the term. `element` reads the buffer at an index of `shape`.
Expr left_factor(const MatMul& product, DType type, const ElementReader& element = nullptr);

/// Throws std::logic_error, which names `stage`, unless the program keeps the rules that this file states.
void verify(const Program& program, std::string_view stage);

/// A listing for people.
std::string to_string(const Program& program);

}  // namespace onnx2cpp::ir
