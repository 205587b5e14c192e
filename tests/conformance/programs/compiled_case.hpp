#pragma once

#include <cstddef>
#include <iterator>
#include <utility>

// Lists a generated session type for run_compiled.cpp. One file includes many headers, so little is
// instantiated for each.
namespace conformance {

struct CompiledCase {
  const char* name;
  std::size_t dimension_count;
  std::size_t input_count;
  std::size_t output_count;
  void* (*create)();
  void (*destroy)(void* session);
  /// Writes each output's rank and then its extents.
  void (*describe_outputs)(const std::size_t* dims, std::size_t* description);
  void (*run)(void* session, const std::size_t* dims, const void* const* inputs, void* const* outputs,
              std::size_t* counts);
};

bool add_case(const CompiledCase& entry);

template <class Session>
struct Adapter {
  static constexpr std::size_t dimension_count = std::size(Session::dimensions);
  static constexpr std::size_t output_count = std::size(Session::outputs);

  static void* create() { return new Session; }
  static void destroy(void* session) { delete static_cast<Session*>(session); }

  template <std::size_t output, std::size_t... dim>
  static void describe_from([[maybe_unused]] const std::size_t* dims,
                            [[maybe_unused]] std::size_t* description,
                            [[maybe_unused]] std::index_sequence<dim...> all_dims) {
    if constexpr (output < output_count) {
      const auto shape = Session::template output_shape<output>(dims[dim]...);
      *description++ = shape.size();
      for (const std::size_t extent : shape) *description++ = extent;
      describe_from<output + 1>(dims, description, all_dims);
    }
  }

  static void describe_outputs(const std::size_t* dims, std::size_t* description) {
    describe_from<0>(dims, description, std::make_index_sequence<dimension_count>());
  }

  static void run(void* session, const std::size_t* dims, const void* const* inputs, void* const* outputs,
                  std::size_t* counts) {
    static_cast<Session*>(session)->run_untyped(dims, inputs, outputs, counts);
  }

  static bool add(const char* name) {
    return add_case({name, dimension_count, std::size(Session::inputs), output_count, create, destroy,
                     describe_outputs, run});
  }
};

}  // namespace conformance

#if defined(__CUDACC__)
#define CONFORMANCE_SESSION gpu::Session
#else
#define CONFORMANCE_SESSION Session
#endif

#define CONFORMANCE_CASE(name)                          \
  [[maybe_unused]] static const bool name##_is_listed = \
      conformance::Adapter<name::CONFORMANCE_SESSION>::add(#name);
