#pragma once

#include <tuple>
#include <unordered_map>
#include <unordered_set>

#include "codegen/loops/names.hpp"
#include "codegen/loops/statements.hpp"

namespace onnx2cpp::codegen {

/// A constant as C++, exactly.
std::string literal(ir::Expr constant);

template <class T>
using Spelled = std::conditional_t<std::is_same_v<T, ir::Expr> || std::is_same_v<T, const ir::Buffer*>,
                                   std::string, const T&>;

/// Statements with scalar expressions in them, as C++ that is valid on the host and the device.
///
/// A value that is used twice, or is long, goes in a constant, which is reused until its block ends. Loads
/// must have one offset. A `checked` needs an `int* status` in scope, and sets what it points to. The code
/// needs runtime/index.hpp and, for Mode::size, runtime/sizes.hpp.
class Code : public Statements {
 public:
  enum class Mode {
    kernel,
    size,  ///< For the host: constexpr, and an overflow fails the call.
  };

  /// Spells an element of a buffer, given the load and its offset's text.
  using ElementSpelling = std::function<std::string(ir::Expr load, const std::string& offset)>;
  /// Spells a function of the operands' texts, or gives nothing where the usual one serves.
  using FunctionSpelling =
      std::function<std::string(ir::Expr node, const std::vector<std::string>& operands)>;

  explicit Code(Names& names, Mode mode = Mode::kernel) : names_(names), mode_(mode), scopes_(1) {}

  /// Like fmt::format, with expressions printed and buffers named, from left to right.
  template <class... Args>
  std::string format(fmt::format_string<Spelled<Args>...> pattern, const Args&... args) {
    const std::tuple<Spelled<Args>...> texts{spelled(args)...};
    return std::apply(
        [&](const auto&... text) { return fmt::vformat(pattern, fmt::make_format_args(text...)); }, texts);
  }
  template <class... Args>
  void line(fmt::format_string<Spelled<Args>...> pattern, const Args&... args) {
    verbatim(format<Args...>(pattern, args...));
  }

  std::string print(ir::Expr value);
  /// Like `print`, for a Reduce's term: the compiler may fuse an operator's own product with the sum.
  std::string print_term(ir::Expr value);
  /// Like `print`, but the text is a name or a literal.
  std::string declare(ir::Expr value);
  /// The text is a name, a literal, or in parentheses.
  void bind(ir::Expr value, std::string text) { scopes_.back()[value] = std::move(text); }
  /// An expression of that type which is printed as the text.
  ir::Expr stand_in(DType type, const std::string& text);
  /// Declares now the largest parts of the roots that use none of the index positions in `inner_mask`.
  /// Unless the inner loops are sure to run, pass `may_read = false`.
  void hoist(const std::vector<ir::Expr>& roots, std::uint64_t inner_mask, bool may_read);
  /// Afterwards, what the body has declared or bound is forgotten, as after a block.
  void scoped(const Body& body) { run_block(body); }

  void spell_elements(ElementSpelling spelling) { element_ = std::move(spelling); }
  void spell_functions(FunctionSpelling spelling) { function_ = std::move(spelling); }

  Names& names() const { return names_; }
  const std::string& name(const ir::Buffer* buffer);
  /// Names the indices from here on, after their free dimensions or else their places. A tile's first is its
  /// row.
  void name_axes(const ir::Shape& kept, const ir::Shape& reduced, bool has_rows);
  void name_indices(std::vector<std::string> names) { index_names_ = std::move(names); }
  const std::string& index_name(std::size_t position) const { return index_names_.at(position); }
  /// A name that no other call gives.
  std::string fresh_name(char prefix) { return prefix + std::to_string(next_name_++); }

  /// What the code so far needs from outside.
  bool uses(const ir::Buffer* buffer) const { return used_buffers_.contains(buffer); }
  bool uses(ir::Expr dim) const { return used_dims_.contains(dim); }
  bool uses_status() const { return uses_status_; }

 private:
  struct Text;

  std::string spelled(ir::Expr value) { return print(value); }
  std::string spelled(const ir::Buffer* buffer) { return name(buffer); }
  template <class T>
  static const T& spelled(const T& value) {
    return value;
  }

  void run_block(const Body& body) final;
  const std::string* find(ir::Expr value) const;
  std::string define(ir::Expr value, const std::string& text);
  Text spell(ir::Expr node, const std::vector<Text>& operands);
  Text spell_load(ir::Expr node, const std::vector<Text>& operands);
  std::string function_of(ir::Expr node) const;

  Names& names_;
  Mode mode_;
  ElementSpelling element_;
  FunctionSpelling function_;
  std::vector<std::unordered_map<ir::Expr, std::string>> scopes_;
  std::unordered_set<const ir::Buffer*> used_buffers_;
  std::unordered_set<ir::Expr> used_dims_;
  std::vector<std::string> index_names_{"i_row"};
  int next_name_ = 0;
  bool is_hoisting_ = false;
  bool uses_status_ = false;
};

}  // namespace onnx2cpp::codegen
