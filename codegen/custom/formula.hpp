#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "rmodel/ir/builder.hpp"

namespace onnx2cpp::custom {

/// ASCII letters, digits and underscores, with no digit first.
bool is_name(std::string_view text);

/// Integer arithmetic on extents and attributes, such as "ceil_div(size(x), 2 * width)".
class Formula {
 public:
  /// What the names stand for. That of a tensor stands for its number of elements, and "pads[2]" for an
  /// element.
  using Values = std::map<std::string, ir::Expr>;

  /// Both throw Error if the text is malformed. A condition compares two values.
  static Formula value(const std::string& text);
  static Formula condition(const std::string& text);

  const std::string& text() const { return text_; }
  /// The name that is all of it, or nothing.
  std::string lone_name() const;
  /// The names that it uses as numbers, those that it takes the size of, and those that it indexes.
  std::vector<std::string> numbers() const { return names(Kind::name); }
  std::vector<std::string> tensors() const { return names(Kind::size); }
  std::vector<std::string> lists() const { return names(Kind::element); }

  /// The builder gets the checks that divisors are positive.
  ir::Expr evaluate(const Values& values, ir::Builder& builder) const;

 private:
  class Parser;
  enum class Kind : std::uint8_t { number, name, size, element, operation };
  struct Term {
    Kind kind;
    std::string word;
    std::int64_t number = 0;
  };

  std::vector<std::string> names(Kind kind) const;

  std::string text_;
  std::vector<Term> postfix_;
};

}  // namespace onnx2cpp::custom
