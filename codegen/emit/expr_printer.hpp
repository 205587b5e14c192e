#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <unordered_map>
#include <vector>

#include "codegen/emit/names.hpp"
#include "codegen/text/code_writer.hpp"

namespace onnx2cpp::codegen {

/// A constant as C++, exactly.
std::string literal(ir::Expr constant);

/// Prints scalar expressions as C++ that is valid on the host and the device.
///
/// A value that is used twice, or is long, goes in a constant that is declared through the writer, and is
/// reused while its Scope lasts. The index of position p is `ip` unless it is bound to other text. Loads must
/// have one offset. A `checked` needs an `int* status` in scope, and sets what it points to. The code needs
/// runtime/index.hpp and, for Mode::size, runtime/sizes.hpp.
class ExprPrinter {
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

  /// Forgets what was declared or bound since it began. Open one with each C++ block.
  class Scope {
   public:
    explicit Scope(ExprPrinter& printer);
    ~Scope();
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;

   private:
    ExprPrinter& printer_;
  };

  ExprPrinter(CodeWriter& out, Names& names, Mode mode = Mode::kernel);

  /// Call it before beginning the line that uses the text.
  std::string print(ir::Expr value);
  /// Like `print`, for a Reduce's term: the compiler may fuse an operator's own product with the sum.
  std::string print_term(ir::Expr value);
  /// Like `print`, but the text is a name or a literal.
  std::string declare(ir::Expr value);
  /// The text is a name, a literal, or in parentheses.
  void bind(ir::Expr value, std::string text);

  /// Declares now the largest parts of the roots that use none of the index positions in `inner_mask`.
  /// Unless the inner loops are sure to run, pass `may_read = false`.
  void hoist(const std::vector<ir::Expr>& roots, std::uint64_t inner_mask, bool may_read);

  void spell_elements(ElementSpelling spelling) { element_ = std::move(spelling); }
  void spell_functions(FunctionSpelling spelling) { function_ = std::move(spelling); }
  /// A name that no other call gives.
  std::string fresh_name(char prefix) { return prefix + std::to_string(next_name_++); }

 private:
  struct Text;

  const std::string* find(ir::Expr value) const;
  std::string define(ir::Expr value, const std::string& text);
  Text spell(ir::Expr node, const std::vector<Text>& operands) const;
  Text spell_load(ir::Expr node, const std::vector<Text>& operands) const;
  std::string function_of(ir::Expr node) const;

  CodeWriter& out_;
  Names& names_;
  Mode mode_;
  ElementSpelling element_;
  FunctionSpelling function_;
  std::vector<std::unordered_map<ir::Expr, std::string>> scopes_;
  int next_name_ = 0;
  bool is_hoisting_ = false;
};

}  // namespace onnx2cpp::codegen
