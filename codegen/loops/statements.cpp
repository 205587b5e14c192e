#include "codegen/loops/statements.hpp"

#include <utility>

#include "codegen/text/wrap.hpp"

namespace onnx2cpp::codegen {
namespace {

class Printer {
 public:
  void print(const std::vector<Statement>& statements) {
    for (const Statement& statement : statements)
      std::visit([&](const auto& form) { print(form, statement); }, statement.form);
  }
  std::string take() { return std::move(text_); }

 private:
  void print(const Statement::Line& line, const Statement& /*whole*/) { put(line.text); }

  void print(const Statement::Let& let, const Statement& /*whole*/) {
    put(fmt::format("{}{} {} = {};", let.may_be_unused ? "[[maybe_unused]] " : "", let.type, let.name,
                    let.value));
  }

  void print(const For& loop, const Statement& whole) {
    if (!loop.unroll.empty()) put(loop.unroll);
    const std::string step = loop.step.empty() ? "++" + loop.name : loop.name + " += " + loop.step;
    open(fmt::format("for ({0} {1} = {2}; {1} < {3}; {4})", loop.type, loop.name, loop.begin, loop.end, step),
         whole.body);
    put("}");
  }

  void print(const Statement::If& branch, const Statement& whole) {
    open("if (" + branch.condition + ")", whole.body);
    if (branch.has_else) open("} else", whole.otherwise);
    put("}");
  }

  void print(const Statement::Braces& braces, const Statement& whole) {
    open(braces.head, whole.body);
    put("}" + braces.tail);
  }

  void open(const std::string& head, const std::vector<Statement>& body) {
    put(head.empty() ? "{" : head + " {");
    ++depth_;
    print(body);
    --depth_;
  }

  void put(std::string_view code) {
    std::string indent(code.empty() || code[0] == '#' ? 0 : 2 * depth_, ' ');
    for (std::size_t first = 0, end = 0; end != std::string_view::npos; first = end + 1) {
      end = code.find('\n', first);
      append_wrapped(std::exchange(indent, "").append(code.substr(first, end - first)), text_);
    }
  }

  std::string text_;
  std::size_t depth_ = 0;
};

}  // namespace

std::vector<Statement> Statements::built_by(const Body& body) {
  std::vector<Statement> outer = std::exchange(open_, {});
  if (body) run_block(body);
  return std::exchange(open_, std::move(outer));
}

void Statements::let(std::string type, std::string name, std::string value, bool may_be_unused) {
  open_.push_back({Statement::Let{std::move(type), std::move(name), std::move(value), may_be_unused}});
}

void Statements::offer(std::string type, std::string name, std::string value) {
  let(std::move(type), std::move(name), std::move(value), true);
}

void Statements::block(std::string head, const Body& body, std::string tail) {
  open_.push_back({Statement::Braces{std::move(head), std::move(tail)}, built_by(body)});
}

void Statements::loop(For head, const Body& body) { open_.push_back({std::move(head), built_by(body)}); }

void Statements::loops(std::span<const For> heads, const Body& body) {
  heads.empty() ? body() : loop(heads.front(), [&] { loops(heads.subspan(1), body); });
}

void Statements::branch(std::string condition, const Body& then, const Body& otherwise) {
  open_.push_back(
      {Statement::If{std::move(condition), otherwise != nullptr}, built_by(then), built_by(otherwise)});
}

void Statements::where_defined(const char* macro, const Body& then, const Body& otherwise) {
  line("#if defined({})", macro);
  run_block(then);
  if (otherwise) {
    line("#else");
    run_block(otherwise);
  }
  line("#endif");
}

void Statements::append(Statements& other) {
  for (Statement& statement : std::exchange(other.open_, {})) open_.push_back(std::move(statement));
}

std::string Statements::printed() const {
  Printer printer;
  printer.print(open_);
  return printer.take();
}

}  // namespace onnx2cpp::codegen
