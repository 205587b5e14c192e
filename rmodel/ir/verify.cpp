#include <algorithm>
#include <unordered_set>

#include "rmodel/ir/index_math.hpp"
#include "rmodel/ir/program.hpp"
#include "rmodel/ir/traverse.hpp"
#include "rmodel/support/fail.hpp"

namespace onnx2cpp::ir {
namespace {

class Verifier {
 public:
  explicit Verifier(std::string_view stage) : stage_(stage) {}

  void verify(const Program& program) {
    verify(program.body);
    step_ = nullptr;
    for (const Port& port : program.outputs)
      require(state_of(port.buffer) != State::unwritten || product(port.buffer->shape).is(0),
              "every output is written");
  }

 private:
  enum class State : std::uint8_t { unwritten, visible, out_of_scope };

  void require(bool holds, const char* rule) const {
    if (holds) return;
    const std::string node =
        step_ == nullptr || step_->nodes.empty() ? "" : " at '" + step_->nodes.back() + "'";
    ensure(false, fmt::format("{}, after {}{}", rule, stage_, node).c_str());
  }

  State& state_of(const Buffer* buffer) {
    if (buffer->id >= states_.size()) states_.resize(2 * std::size_t{buffer->id} + 1);
    return states_[buffer->id];
  }

  void read(const Buffer* buffer) {
    require(buffer == nullptr || buffer->role != Role::temporary || state_of(buffer) == State::visible,
            "a temporary is read only after its step, and within that step's block");
  }

  void write(const Buffer* buffer) {
    require(buffer->role == Role::output || buffer->role == Role::temporary || buffer->role == Role::variable,
            "no input or constant is written");
    require(buffer->role == Role::variable || state_of(buffer) == State::unwritten,
            "only a variable is written twice");
    state_of(buffer) = State::visible;
    written_.push_back(buffer);
  }

  void verify(const std::vector<Expr>& expressions, std::size_t rank) {
    for (const Expr value : expressions)
      require(rank >= max_index_positions || value->index_mask >> rank == 0, "each index has an axis");
    for (const Expr node : post_order(expressions)) {
      if (node.op() == Op::load) read(node->buffer);
      if (node.op() == Op::dim && !node.is_entry_size())
        require(late_dims_.contains(node), "a counter or a measured size is used only where it has a value");
    }
  }

  void verify_result(const Buffer* output, const Shape& shape) const {
    const auto count = [](const Shape& extents) { return static_shape(extents) ? product(extents) : Expr(); };
    const Expr written = output->shape == shape ? Expr() : count(shape);
    require(!written.defined() || !count(output->shape).defined() || written == count(output->shape) ||
                output->role == Role::variable,
            "a step writes as many elements as its buffer has");
  }

  void verify(const Block& block) {
    for (const Check& check : block.checks) verify({check.condition}, 0);
    const std::size_t outer = written_.size();
    for (const Step& step : block.steps) verify(step);
    for (; written_.size() > outer; written_.pop_back()) state_of(written_.back()) = State::out_of_scope;
  }

  void verify(const Step& step) {
    step_ = &step;
    if (const auto* kernel = step.as<Kernel>()) {
      for (const Step& stage : kernel->stages) verify(stage);
      for (const Buffer* local : kernel->locals) state_of(local) = State::out_of_scope;
      return;
    }
    std::size_t rank = 0;
    if (const auto* map = step.as<Map>()) {
      rank = map->shape.size();
      require(map->value.type() == map->output->type, "a Map's value has its buffer's type");
      verify_result(map->output, map->shape);
    } else if (const auto* reduce = step.as<Reduce>()) {
      rank = reduce->shape.size() + reduce->reduced.size();
      verify_result(reduce->output, reduce->shape);
    } else if (const auto* scatter = step.as<Scatter>()) {
      rank = scatter->shape.size();
      require(scatter->output->role == Role::variable, "a Scatter updates a variable");
    } else {
      for (const Buffer* buffer : reads_of(step)) read(buffer);
    }
    if (const auto* multiply = step.as<MatMul>()) {
      verify_result(multiply->output, {multiply->rows, multiply->columns});
      require(multiply->left->type == (multiply->zero_point != nullptr ? DType::uint8 : DType::float32),
              "a product's left side is of floats, or of bytes with a zero point");
    }
    verify(expressions_of(step), rank);
    for (const Buffer* buffer : writes_of(step)) write(buffer);
    if (const auto* size = step.as<Size>()) late_dims_.insert(size->dim);
    const auto* loop = step.as<Loop>();
    if (loop != nullptr) late_dims_.insert(loop->counter);
    for (const Block* inner : blocks_of(step)) verify(*inner);
    if (loop != nullptr) late_dims_.erase(loop->counter);
  }

  std::string_view stage_;
  const Step* step_ = nullptr;
  std::vector<State> states_;           ///< By the buffer's id.
  std::vector<const Buffer*> written_;  ///< In the blocks that are open.
  std::unordered_set<Expr> late_dims_;
};

}  // namespace

void verify(const Program& program, std::string_view stage) { Verifier(stage).verify(program); }

}  // namespace onnx2cpp::ir
