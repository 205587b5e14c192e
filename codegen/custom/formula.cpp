#include "codegen/custom/formula.hpp"

#include <algorithm>
#include <charconv>

#include "rmodel/support/fail.hpp"

namespace onnx2cpp::custom {
namespace {

using ir::Expr;

constexpr std::size_t longest_text = 256;  // Which also bounds the parser's depth.
constexpr std::string_view name_letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789";

bool overflows(const std::string& operation, Expr left, Expr right) {
  if (!left.is_constant() || !right.is_constant()) return false;
  std::int64_t result = 0;
  if (operation == "*") return __builtin_mul_overflow(*left.as_int(), *right.as_int(), &result);
  if (operation == "-") return __builtin_sub_overflow(*left.as_int(), *right.as_int(), &result);
  return (operation == "+" || operation == "ceil_div") &&
         __builtin_add_overflow(*left.as_int(), *right.as_int(), &result);
}

Expr result_of(const std::string& operation, Expr left, Expr right) {
  if (operation == "+") return left + right;
  if (operation == "-") return left - right;
  if (operation == "*") return left * right;
  if (operation == "/") return floor_div(left, right);
  if (operation == "%") return floor_mod(left, right);
  if (operation == "ceil_div") return ceil_div(left, right);
  if (operation == "min") return min(left, right);
  if (operation == "max") return max(left, right);
  if (operation == "<") return left < right;
  if (operation == "<=") return left <= right;
  if (operation == ">") return left > right;
  if (operation == ">=") return left >= right;
  return operation == "==" ? equal(left, right) : !equal(left, right);
}

}  // namespace

bool is_name(std::string_view text) {
  return !text.empty() && text[0] > '9' && text.find_first_not_of(name_letters) == std::string_view::npos;
}

class Formula::Parser {
 public:
  explicit Parser(const std::string& text) : rest_(text) {
    if (text.size() > longest_text) fail("a formula has at most {} characters", longest_text);
    formula_.text_ = text;
  }

  Formula parse(bool is_condition) {
    sum();
    if (is_condition) {
      const std::string comparison = take_any({"<=", ">=", "==", "!=", "<", ">"});
      if (comparison.empty()) refuse("a comparison");
      sum();
      emit(comparison);
    }
    skip_spaces();
    if (!rest_.empty()) refuse("the end");
    return std::move(formula_);
  }

 private:
  void sum() {
    product();
    for (std::string sign; !(sign = take_any({"+", "-"})).empty(); emit(sign)) product();
  }

  void product() {
    factor();
    for (std::string sign; !(sign = take_any({"*", "/", "%"})).empty(); emit(sign)) factor();
  }

  void factor() {
    if (take("-")) {
      formula_.postfix_.push_back({Kind::number});
      factor();
      emit("-");
    } else if (take("(")) {
      sum();
      expect(")");
    } else if (const std::string word = take_word(); !is_name(word)) {
      number(word);
    } else if (take("(")) {
      call(word);
    } else if (take("[")) {
      number(take_word());
      formula_.postfix_.back() = {Kind::element, word, formula_.postfix_.back().number};
      expect("]");
    } else {
      formula_.postfix_.push_back({Kind::name, word});
    }
  }

  void number(const std::string& word) {
    Term term{Kind::number};
    const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), term.number);
    if (error != std::errc() || *end != '\0') fail("'{}' is no name and no 64-bit integer", word);
    formula_.postfix_.push_back(term);
  }

  void call(const std::string& function) {
    if (function == "size") {
      formula_.postfix_.push_back({Kind::size, take_word()});
    } else if (function == "min" || function == "max" || function == "ceil_div") {
      sum();
      expect(",");
      sum();
      emit(function);
    } else {
      fail("there is no function '{}'; there are size, min, max and ceil_div", function);
    }
    expect(")");
  }

  std::string take_word() {
    skip_spaces();
    const std::string word(rest_.substr(0, rest_.find_first_not_of(name_letters)));
    if (word.empty()) refuse("a name or an integer");
    rest_.remove_prefix(word.size());
    return word;
  }

  bool take(std::string_view sign) {
    skip_spaces();
    const bool is_next = rest_.starts_with(sign);
    if (is_next) rest_.remove_prefix(sign.size());
    return is_next;
  }

  std::string take_any(std::initializer_list<std::string_view> signs) {
    for (const std::string_view sign : signs) {
      if (take(sign)) return std::string(sign);
    }
    return "";
  }

  void expect(std::string_view sign) {
    if (!take(sign)) refuse(fmt::format("'{}'", sign));
  }

  void skip_spaces() { rest_.remove_prefix(std::min(rest_.find_first_not_of(' '), rest_.size())); }
  void emit(const std::string& operation) { formula_.postfix_.push_back({Kind::operation, operation}); }

  [[noreturn]] void refuse(std::string_view wanted) const {
    fail("expected {} at character {} of '{}'", wanted, formula_.text_.size() - rest_.size() + 1,
         formula_.text_);
  }

  std::string_view rest_;
  Formula formula_;
};

Formula Formula::value(const std::string& text) { return Parser(text).parse(false); }
Formula Formula::condition(const std::string& text) { return Parser(text).parse(true); }

std::string Formula::lone_name() const {
  return postfix_.size() == 1 && postfix_[0].kind == Kind::name ? postfix_[0].word : "";
}

std::vector<std::string> Formula::names(Kind kind) const {
  std::vector<std::string> found;
  for (const Term& term : postfix_) {
    if (term.kind == kind) found.push_back(term.word);
  }
  return found;
}

Expr Formula::evaluate(const Values& values, ir::Builder& builder) const {
  std::vector<Expr> stack;
  for (const Term& term : postfix_) {
    if (term.kind == Kind::element) {
      const auto found = values.find(fmt::format("{}[{}]", term.word, term.number));
      if (found == values.end()) fail("the attribute '{}' is too short for '{}'", term.word, text_);
      stack.push_back(found->second);
      continue;
    }
    if (term.kind != Kind::operation) {
      stack.push_back(term.kind == Kind::number ? Expr(term.number) : builder.resolve(values.at(term.word)));
      continue;
    }
    const Expr right = stack.back();
    stack.pop_back();
    if (term.word == "/" || term.word == "%" || term.word == "ceil_div")
      builder.require(right > 0, fmt::format("a divisor in '{}' must be positive", text_));
    if (overflows(term.word, stack.back(), right)) fail("'{}' overflows 64 bits", text_);
    stack.back() = result_of(term.word, stack.back(), right);
  }
  return stack.back();
}

}  // namespace onnx2cpp::custom
