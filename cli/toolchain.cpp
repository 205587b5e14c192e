#include "cli/toolchain.hpp"

#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <optional>
#include <utility>

#include "rmodel/support/fail.hpp"

namespace onnx2cpp::cli {
namespace {

CommandLine operator+(CommandLine left, const CommandLine& right) {
  left.insert(left.end(), right.begin(), right.end());
  return left;
}

/// Splits at spaces and heeds quotes and backslashes as a shell does, but expands nothing.
CommandLine words_of(const char* variable) {
  const char* value = std::getenv(variable);
  const std::string_view text = value != nullptr ? value : "";
  CommandLine words;
  bool is_in_word = false;
  char quote = '\0';
  for (std::size_t position = 0; position < text.size(); ++position) {
    const char character = text[position];
    if (quote == '\0' && (character == ' ' || character == '\t' || character == '\n')) {
      is_in_word = false;
      continue;
    }
    if (!std::exchange(is_in_word, true)) words.emplace_back();
    if (character == '\\' && quote != '\'' && position + 1 < text.size()) {
      words.back() += text[++position];
    } else if (quote == '\0' ? character == '"' || character == '\'' : character == quote) {
      quote = quote == '\0' ? character : '\0';
    } else {
      words.back() += character;
    }
  }
  if (quote != '\0') fail("{} has a quote that isn't closed", variable);
  return words;
}

/// A path that holds spaces needs no quotes if it is the whole value.
CommandLine program_in(const char* variable) {
  const char* value = std::getenv(variable);
  return value != nullptr && access(value, X_OK) == 0 ? CommandLine{value} : words_of(variable);
}

bool has_flag(const CommandLine& words, std::initializer_list<std::string_view> prefixes) {
  return std::any_of(words.begin(), words.end(), [&](const std::string& word) {
    return std::any_of(prefixes.begin(), prefixes.end(),
                       [&](std::string_view prefix) { return word.starts_with(prefix); });
  });
}

/// Empty if the compiler can't be started.
std::optional<std::string> ask(const CommandLine& compiler, const char* question, const Scratch& scratch) {
  try {
    return scratch.run(compiler + CommandLine{question}, "").output;
  } catch (const Error&) {
    return std::nullopt;
  }
}

CommandLine default_flags(const CommandLine& compiler, const CommandLine& given, bool is_portable,
                          const Scratch& scratch) {
  const auto target = ask(compiler, "-dumpmachine", scratch);
  if (!target)
    fail("the C++ compiler '{}' can't be started; install one, or name it in CXX", compiler.front());
  utsname host{};
  uname(&host);
  const bool names_target =
      has_flag(compiler + given, {"-march", "-mcpu", "--target", "-target", "-mavx", "-msse"});
  const bool is_cross = !target->empty() && !target->starts_with(static_cast<const char*>(host.machine));
  return is_portable || names_target || is_cross ? CommandLine{"-O2"} : CommandLine{"-O2", "-march=native"};
}

/// The header says so too, but an old nvcc would stop earlier, at our flags.
void check_cuda_release(const std::string& version, const std::string& compiler) {
  constexpr std::string_view label = "release ";
  const std::size_t place = version.find(label);
  if (place == std::string::npos) return;
  const std::string release = version.substr(place + label.size());
  const double number = std::strtod(release.c_str(), nullptr);
  if (number == 0 || number >= 11.8) return;
  fail("--device cuda needs CUDA 11.8 or newer, and '{}' is {:.1f}; name a newer nvcc in CUDACXX", compiler,
       number);
}

CommandLine find_cuda_compiler(const Scratch& scratch) {
  constexpr const char* usual_place = "/usr/local/cuda/bin/nvcc";
  CommandLine compiler = program_in("CUDACXX");
  if (compiler.empty()) compiler = {ask({"nvcc"}, "--version", scratch) ? "nvcc" : usual_place};
  const auto version = ask(compiler, "--version", scratch);
  if (!version) {
    fail(
        "--device cuda: the CUDA compiler '{}' can't be started; install the CUDA Toolkit, or name nvcc in "
        "CUDACXX",
        compiler.front());
  }
  check_cuda_release(*version, compiler.front());
  compiler = compiler + words_of("CUDAFLAGS");
  if (!has_flag(compiler, {"-arch", "--gpu-architecture", "-gencode", "--generate-code"})) {
    // With no GPU to ask, this one's PTX serves Ampere and all that came later.
    compiler.emplace_back(has_gpu() ? "-arch=native" : "-arch=sm_80");
  }
  const CommandLine host = program_in("CXX");
  if (host.size() == 1 && !has_flag(compiler, {"-ccbin", "--compiler-bindir"}))
    compiler.push_back("-ccbin=" + host.front());
  return compiler;
}

/// nvcc must see these itself, and would split the others at their commas.
CommandLine through_nvcc(const CommandLine& flags) {
  CommandLine words;
  for (const std::string& flag : flags) {
    const bool is_its_own = !flag.starts_with('-') ||
                            has_flag({flag}, {"-D", "-U", "-I", "-L", "-l", "-isystem", "-include", "-std="});
    std::string& word = words.emplace_back(is_its_own ? "" : "-Xcompiler=");
    for (const char character : flag)
      word += character == ',' ? std::string("\\,") : std::string(1, character);
  }
  return words;
}

}  // namespace

bool has_gpu() {
  const auto exists = [](const char* device) { return access(device, F_OK) == 0; };
  return exists("/dev/nvidiactl") || exists("/dev/nvgpu") || exists("/dev/dxg");
}

Toolchain::Toolchain(bool with_cuda, bool is_portable, const Scratch& scratch)
    : compiler_(program_in("CXX")) {
  if (compiler_.empty()) compiler_ = {"c++"};
  const CommandLine given = words_of("CXXFLAGS");
  flags_ = default_flags(compiler_, given, is_portable, scratch) + given;
  if (!has_flag(flags_, {"-std="})) flags_.insert(flags_.begin(), "-std=c++17");
  if (with_cuda) cuda_compiler_ = find_cuda_compiler(scratch);
}

CommandLine Toolchain::library_compiler(const CommandLine& own, const CommandLine& host_flags) const {
  if (cuda_compiler_.empty()) return compiler_ + own + host_flags;
  return cuda_compiler_ + own + through_nvcc(host_flags);
}

std::vector<CommandLine> Toolchain::library_commands(const LibraryRecipe& recipe,
                                                     const std::string& folder) const {
  const bool with_cuda = !cuda_compiler_.empty();
  CommandLine flags = flags_;
  if (recipe.needs_cblas) flags = flags + CommandLine{"-DONNX2CPP_USE_CBLAS", "-lopenblas"};
  if (recipe.needs_cublas && with_cuda) flags = flags + CommandLine{"-DONNX2CPP_USE_CUBLAS", "-lcublas"};
  CommandLine compile_flags = flags + CommandLine{"-fPIC", "-fvisibility=hidden"};
  std::erase_if(compile_flags, [](const std::string& flag) {
    return flag.size() > 2 && has_flag({flag}, {"-l", "-L", "-Wl,", "-fuse-ld"});
  });

  std::vector<CommandLine> commands;
  CommandLine objects;
  for (const std::string& source : recipe.sources) {
    objects.push_back(fmt::format("{}/.{}.o", folder, source));
    const CommandLine files{
        "-x", with_cuda ? "cu" : "c++", "-c", fmt::format("{}/{}", folder, source), "-o", objects.back()};
    commands.push_back(library_compiler(files, compile_flags));
  }
  // Linked under fast math, the library would change the floating-point mode of whoever loads it.
  const CommandLine link_flags{"-O2",
                               "-pthread",
                               "-fno-fast-math",
                               "-fno-unsafe-math-optimizations",
                               "-Wl,--exclude-libs=ALL",
                               fmt::format("-Wl,--version-script={}/{}", folder, recipe.version_script)};
  commands.push_back(library_compiler(objects + CommandLine{"-shared", "-o", folder + "/" + recipe.library},
                                      flags + link_flags));
  return commands;
}

// It takes the user's flags for the sake of sanitizers and cross compilers, but must itself be exact.
CommandLine Toolchain::program_command(const std::string& source, const std::string& program,
                                       const std::string& folder) const {
  return compiler_ + CommandLine{folder + "/" + source, "-iquote", folder, "-o", folder + "/" + program} +
         flags_ +
         CommandLine{"-O1", "-fno-fast-math", "-fno-unsafe-math-optimizations", "-fexceptions", "-ldl"};
}

}  // namespace onnx2cpp::cli
