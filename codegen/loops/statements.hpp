#pragma once

#include <fmt/core.h>

#include <functional>
#include <span>
#include <string>
#include <variant>
#include <vector>

namespace onnx2cpp::codegen {

/// `for (type name = begin; name < end; name += step)`
struct For {
  std::string name;
  std::string end;
  std::string unroll{};  ///< The pragma before it, if any.
  std::string type = "int64_t";
  std::string begin = "0";
  std::string step{};  ///< Empty for 1.
};

struct Statement {
  struct Line {
    std::string text;
  };
  struct Let {
    std::string type;
    std::string name;
    std::string value;
    bool may_be_unused;
  };
  struct If {
    std::string condition;
    bool has_else;
  };
  /// A function, a struct, a lambda within a call, or a bare block.
  struct Braces {
    std::string head;
    std::string tail;
  };

  std::variant<Line, Let, For, If, Braces> form;
  std::vector<Statement> body{};
  std::vector<Statement> otherwise{};
};

/// Builds a tree of statements. A Body adds those of one block.
class Statements {
 public:
  using Body = std::function<void()>;

  Statements() = default;
  Statements(const Statements&) = delete;
  Statements& operator=(const Statements&) = delete;
  virtual ~Statements() = default;

  template <class... Args>
  void line(fmt::format_string<Args...> format, Args&&... args) {
    verbatim(fmt::format(format, std::forward<Args>(args)...));
  }
  void verbatim(std::string text) { open_.push_back({Statement::Line{std::move(text)}}); }
  void comment(const std::string& text) { verbatim("// " + text); }
  void let(std::string type, std::string name, std::string value, bool may_be_unused = false);
  /// A `let` that nothing need use.
  void offer(std::string type, std::string name, std::string value);

  void block(std::string head, const Body& body, std::string tail = "");
  void function(std::string head, const Body& body) { block(std::move(head), body, "\n"); }
  void structure(const std::string& name, const Body& body) { block("struct " + name, body, ";\n"); }
  void loop(For head, const Body& body);
  void loops(std::span<const For> heads, const Body& body);
  void branch(std::string condition, const Body& then, const Body& otherwise = nullptr);
  /// The first body is for builds that define the macro.
  void where_defined(const char* macro, const Body& then, const Body& otherwise = nullptr);
  /// Moves the other's statements here.
  void append(Statements& other);

  bool empty() const { return open_.empty(); }
  std::string printed() const;

 protected:
  virtual void run_block(const Body& body) { body(); }

 private:
  std::vector<Statement> built_by(const Body& body);

  std::vector<Statement> open_;  ///< Of the innermost block that is being built.
};

}  // namespace onnx2cpp::codegen
