#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <array>
#include <cmath>

#include "cli/harness/session_options.hpp"
#include "cli/number.hpp"
#include "cli/request.hpp"
#include "codegen/generate/model_name.hpp"
#include "codegen/target/target.hpp"
#include "rmodel/support/suggestion.hpp"

namespace onnx2cpp::cli {
namespace {

struct CommandEntry {
  Command command;
  const char* name;
  const char* purpose;
};

constexpr std::array commands{
    CommandEntry{Command::inspect, "inspect",
                 "Show a model's inputs, outputs, free dimensions and kernel plan."},
    CommandEntry{Command::build, "build",
                 "Build a shared library with the C interface, and its header beside it."},
    CommandEntry{Command::verify, "verify",
                 "Build and run a model, and compare with test data or the interpreter."},
    CommandEntry{Command::bench, "bench", "Build and run a model, and print its latency."},
    CommandEntry{Command::profile, "profile",
                 "Build and run a model, and print each kernel's time and rate."},
    CommandEntry{Command::tune, "tune", "Time other schedules of a model, and save the best for --schedule."},
};
constexpr CommandEntry header_command{Command::header, "",
                                      "Compile an ONNX model to one self-contained C++ and CUDA header."};

/// Declares options under a heading of the help.
class Section {
 public:
  Section(CLI::App& app, std::string heading) : app_(app), heading_(std::move(heading)) {}

  void flag(const char* name, bool& value, const char* help) {
    app_.add_flag(name, value, help)->group(heading_);
  }

  void text(const char* name, const char* placeholder, std::string& value, const char* help) {
    add(name, placeholder, help, [&value](const std::string& given) { value = given; });
  }

  void list(const char* name, const char* placeholder, std::vector<std::string>& values, const char* help) {
    add(name, placeholder, help, [&values](const std::string& given) { values.push_back(given); });
  }

  /// Both repeats and commas add to it.
  void words(const char* name, const char* placeholder, std::vector<std::string>& values, const char* help) {
    add(name, placeholder, help, [&values](const std::string& given) {
      for (const std::string& word : CLI::detail::split(given, ','))
        values.push_back(CLI::detail::trim_copy(word));
    });
  }

  /// Its repeats form one list, with commas between.
  void joined(const char* name, const char* placeholder, std::string& value, const char* help) {
    add(name, placeholder, help,
        [&value](const std::string& given) { value += value.empty() ? given : "," + given; });
  }

  template <class Number>
  void number(const char* name, const char* placeholder, std::optional<Number>& value, const char* help) {
    add(name, placeholder, help, [name, &value](const std::string& given) {
      value = number_in<Number>(given);
      if (!value || !std::isfinite(*value) || *value < 0) {
        throw UsageError(fmt::format("{} takes a number that isn't negative, not '{}'", name, given));
      }
    });
  }

  void positions(const char* name, const char* placeholder, std::vector<int>& values, const char* help) {
    add(name, placeholder, help, [name, &values](const std::string& given) {
      values.clear();
      for (const std::string& part : CLI::detail::split(given, ',')) {
        const std::optional<int> value = number_in<int>(CLI::detail::trim_copy(part));
        if (!value)
          throw UsageError(fmt::format("{} takes whole numbers with commas between, not '{}'", name, given));
        values.push_back(*value);
      }
    });
  }

  template <class Value>
  void choice(const char* name, const std::vector<std::string>& words, Value& value, const char* help) {
    add(name, CLI::detail::join(words, "|"), help, [name, words, &value](const std::string& given) {
      const auto found = std::find(words.begin(), words.end(), given);
      if (found == words.end()) {
        throw UsageError(fmt::format("{} takes {}, not '{}'", name, CLI::detail::join(words, " or "), given));
      }
      value = static_cast<Value>(found - words.begin());
    });
  }

 private:
  void add(const char* name, const std::string& placeholder, const char* help,
           const std::function<void(const std::string&)>& take) {
    const auto take_all = [name, take](const CLI::results_t& values) {
      for (const std::string& value : values) {
        if (value.empty()) throw UsageError(fmt::format("{} needs a value", name));
        take(value);
      }
      return true;
    };
    app_.add_option(name, take_all, help)->type_name(placeholder)->take_all()->group(heading_);
  }

  CLI::App& app_;
  std::string heading_;
};

void declare_model_options(CLI::App& app, Request& request) {
  Assignments& assignments = request.assignments;
  Section model(app, "The model's signature");
  model.list("--shape", "INPUT=1x288xN", assignments.shapes, "Fix an input's shape; a name ties free axes");
  model.list("--dim", "SYMBOL=N", assignments.dims, "Fix a named dimension everywhere");
  model.list("--const", "INPUT=2,7|@FILE", assignments.constants,
             "Make an input a constant (.pb or .npy file)");
  model.list("--outputs", "A,B", assignments.outputs, "Compute only these tensors, any of the graph");
  model.list("--state", "INPUT=OUTPUT", assignments.states, "Keep the output, as the next call's input");
  model.list("--max", "TENSOR=N", assignments.max_sizes, "Bound a size that depends on data");
  model.list("--int16", "TENSOR[:BITS]", assignments.int16, "Pass an input or output as int16 / 2^BITS (8)");

  Options& options = request.options;
  model.number("--nchwc-block", "8|16", options.nchwc_block,
               "The channel block of ONNX Runtime's nchwc operators");
  const std::string demapping = "Demapping";
  app.add_flag_callback(
         "--demapper", [&options] { options.demapper = true; }, "Require `demap`")
      ->group(demapping);
  app.add_flag_callback(
         "--no-demapper", [&options] { options.demapper = false; }, "Omit `demap`")
      ->group(demapping)
      ->excludes("--demapper");
  Section demapper(app, demapping);
  demapper.number("--bits", "B", options.bits, "`demap` uses the first B outputs");
  demapper.number("--input-scale", "X", options.input_scale, "`demap` multiplies the model's input by X");
  demapper.positions("--bit-order", "0,2,1,3", options.bit_order,
                     "The output that holds each bit of `demap`");
  demapper.positions("--flip-bits", "0,1,2,3", options.flip_bits, "The bits for which positive means 1");

  Section(app, "Receiving")
      .number("--first-symbol", "K", options.first_symbol,
              "With --oai-receiver: where in a slot the model's symbols start (0)");

  // The words are in the order of the enumerations.
  Section code(app, "The code");
  code.text("--name", "NAME", options.name, "Namespace and C prefix (the output's stem)");
  code.choice("--precision", {"fp32", "fp16"}, options.precision, "fp16: half operands on the GPU");
  code.choice("--backend", {"all", "cpu", "cuda"}, options.backend, "Which sessions the header holds");
  code.choice("--gemm", {"auto", "builtin", "library"}, options.gemm, "Which GEMMs call CBLAS and cuBLAS");
  code.choice("--convolution", {"auto", "direct"}, options.convolution, "direct: never Winograd's method");
  code.words("--isa", "avx2,avx512", options.isa, "Also hold code for these, and take the best at run time");
  code.text("--dump-after", "PASS", options.dump_after, "Print the program after that pass, or after all");
  code.list("--custom-ops", "FILE.json", options.custom_ops,
            "Declare operators of your own, with their code");
  code.text("--weights", "FILE", options.weights, "Put large constants in a side file");
  code.flag("--swappable", options.swappable,
            "With --weights: the header takes a retrained model's file too");

  Section speed(app, "Speed alone");
  speed.words("--target", "NAME", options.targets, "The CPU or GPU to schedule for, such as avx512 or orin");
  speed.list("--size", "SYMBOL=N", assignments.sizes,
             "Schedule for this value of a free dimension, and call with it");
  speed.text("--schedule", "FILE", options.schedule, "Follow a schedule that `tune` has saved");
}

void declare_file_options(CLI::App& app, Request& request) {
  Section files(app, "Files");
  if (request.command == Command::header || request.command == Command::build) {
    files.text("-o,--output", "FILE", request.output,
               request.command == Command::build ? "The shared library" : "The header");
    files.text("--depfile", "FILE", request.depfile, "Also write a Make rule that lists the files read");
  }
  if (request.command == Command::tune) files.text("-o,--output", "FILE", request.output, "The schedule");
  files.flag("--c-api", request.options.c_api, "Also write NAME.h and NAME.cpp, the C interface");
  files.flag("--oai-demapper", request.options.oai_demapper, "Also write NAME_oai.cpp, the gNB plugin");
  files.flag("--oai-receiver", request.options.oai_receiver,
             "Wrap the model for a gNB, and write its plugin's sources");
  files.text("--save-ir", "FILE.rmodel", request.save_ir, "Also save the model as it was read");
}

void declare_command_options(CLI::App& app, Request& request) {
  const auto is = [&](auto... any) { return ((request.command == any) || ...); };
  Section own(app, "Options");
  own.flag("-q,--quiet", request.quiet, "Print no summary and no progress");
  if (is(Command::inspect, Command::bench, Command::profile)) own.flag("--json", request.json, "Print JSON");
  if (is(Command::inspect)) own.flag("--dot", request.dot, "Print the kernel plan for Graphviz");
  if (!is(Command::header, Command::inspect)) {
    own.choice("--device", {"cpu", "cuda"}, request.on_cuda, "Where the model runs (cpu)");
    own.text("--keep", "DIR", request.keep, "Leave the program and its sources there");
  }
  if (!is(Command::header, Command::inspect, Command::build)) {
    own.text("--data", "DIR", request.data, "A folder of input_K.pb and output_K.pb");
    own.joined("--session", "KEY=VALUE,...", request.session_options,
               "Session options, such as launch=resident");
  }
  if (is(Command::tune)) {
    own.number("--budget", "SECONDS", request.budget_seconds, "How long to search (120)");
    own.flag("--elsewhere", request.is_elsewhere, "Another machine times the folders of --keep");
  }
  if (is(Command::verify))
    own.text("--dump", "DIR", request.dump, "Write the outputs and inputs there, as .npy files");
  if (is(Command::verify, Command::tune)) {
    own.number("--rtol", "X", request.relative_tolerance, "Relative tolerance (1e-3)");
    own.number("--atol", "X", request.absolute_tolerance, "Absolute tolerance (1e-5 of the largest value)");
  }
}

std::string list_of_commands() {
  std::string text = "Commands, each with its own --help:";
  for (const CommandEntry& entry : commands)
    text += fmt::format("\n  onnx2cpp {:8} {}", entry.name, entry.purpose);
  return text;
}

/// Such as "verify, bench".
std::string commands_with(const std::string& option) {
  std::vector<std::string> names;
  for (const CommandEntry& entry : commands) {
    Request request{.command = entry.command};
    CLI::App app;
    declare_command_options(app, request);
    declare_file_options(app, request);
    if (app.get_option_no_throw(option) != nullptr) names.emplace_back(entry.name);
  }
  return CLI::detail::join(names, ", ");
}

void refuse_extras(const CLI::App& app, const Request& request) {
  std::vector<std::string> extras = app.remaining();
  std::erase(extras, "--");
  if (extras.empty()) return;
  std::vector<std::string> known;
  if (extras.front().starts_with('-')) {
    for (const CLI::Option* option : app.get_options()) {
      for (const std::string& name : option->get_lnames()) known.push_back("--" + name);
    }
    const std::string option = extras.front().substr(0, extras.front().find('='));
    const std::string owners = commands_with(option);
    throw UsageError(fmt::format("there is no option '{}' here{}", option,
                                 owners.empty() ? suggestion(option, known) : "; it is for " + owners));
  }
  if (request.command == Command::header && request.model.find_first_of("./") == std::string::npos) {
    for (const CommandEntry& entry : commands) known.emplace_back(entry.name);
    if (std::find(known.begin(), known.end(), request.model) != known.end())
      throw UsageError(fmt::format("the command '{}' must come first", request.model));
    throw UsageError(
        fmt::format("there is no command '{}'{}", request.model, suggestion(request.model, known)));
  }
  throw UsageError(fmt::format("'{}' is one argument too many: there is one MODEL, and an output needs -o",
                               extras.front()));
}

void check_combination(const Request& request) {
  const auto require = [](bool holds, const char* message) {
    if (!holds) throw UsageError(message);
  };
  require(!request.model.empty(), "name a model, as in: onnx2cpp model.onnx -o model.hxx");
  require(request.command != Command::header || !request.output.empty() || !request.save_ir.empty() ||
              !request.options.dump_after.empty(),
          "name the header to write, as in: -o model.hxx");
  require(request.command != Command::build || !request.output.empty(),
          "name the library to write, as in: -o libmodel.so");
  require(request.command != Command::tune || !request.output.empty(),
          "name the schedule to write, as in: -o model.schedule.json");
  require(request.options.dump_after.empty() || !(request.json || request.dot),
          "--dump-after would mix its listing into --json or --dot");
  require(!request.is_elsewhere || !request.keep.empty(),
          "--elsewhere needs --keep, which names the folder to take there");
  require(request.depfile.empty() || !request.output.empty(), "--depfile needs -o, which names its target");
  require(!request.options.swappable || !request.options.weights.empty(), "--swappable needs --weights FILE");
  require(!request.json || !request.dot, "--json and --dot exclude each other");
  require(request.data.empty() || request.assignments.sizes.empty(),
          "--data decides the sizes, so leave out --size");
  const bool runs = request.command != Command::header && request.command != Command::inspect;
  require(!runs || request.options.backend != (request.on_cuda ? Backend::cpu : Backend::cuda),
          "--backend leaves out the device that --device names (cpu by default)");
  const std::string idle = harness::idle_option(request.session_options, request.on_cuda);
  require(idle.empty(), idle.c_str());
  try {
    codegen::target_named(request.options.targets);
    if (!request.options.name.empty()) codegen::check_model_name(request.options.name);
  } catch (const Error& error) {
    throw UsageError(error.what());
  }
}

}  // namespace

std::optional<Request> read_command_line(std::vector<std::string> arguments) {
  if (arguments == std::vector<std::string>{"help"}) arguments = {"--help"};
  CommandEntry chosen = header_command;
  for (const CommandEntry& entry : commands) {
    if (!arguments.empty() && arguments.front() == entry.name) chosen = entry;
  }
  Request request{.command = chosen.command};
  const bool is_header = chosen.command == Command::header;
  if (!is_header) arguments.erase(arguments.begin());

  CLI::App app(chosen.purpose, is_header ? "onnx2cpp" : fmt::format("onnx2cpp {}", chosen.name));
  app.allow_extras()->get_formatter()->column_width(32);
  app.set_version_flag("--version", "onnx2cpp " ONNX2CPP_VERSION);
  app.add_option("MODEL", request.model, "An .onnx file, or an .rmodel from --save-ir")->type_name("");
  declare_command_options(app, request);
  declare_file_options(app, request);
  declare_model_options(app, request);
  if (is_header) app.footer(list_of_commands());
  try {
    std::reverse(arguments.begin(), arguments.end());
    app.parse(arguments);
  } catch (const CLI::Success& early) {
    app.exit(early);
    return std::nullopt;
  } catch (const CLI::ParseError& error) {
    throw UsageError(error.what());
  }
  refuse_extras(app, request);
  check_combination(request);
  return request;
}

}  // namespace onnx2cpp::cli
