// Puts one generated header behind the functions that the harness loads.
#include "model.hxx"

#include <type_traits>

#include "bench/cpu/libraries.hpp"

namespace {

template <class Session, class = void>
constexpr bool has_demap = false;
template <class Session>
constexpr bool has_demap<Session, std::void_t<decltype(Session::bits_per_symbol)>> = true;

template <class Session, class... Arguments>
void demap(Session& session, [[maybe_unused]] Arguments... arguments) {
  if constexpr (has_demap<Session>) session.demap(arguments...);
}

}  // namespace

void* model_create(int threads) {
  model::Options options;
  options.threads = threads;
  return new model::Session(options);
}

void model_destroy(void* session) { delete static_cast<model::Session*>(session); }

void model_run(void* session, const std::size_t* dimensions, const void* const* inputs,
               void* const* outputs) {
  static_cast<model::Session*>(session)->run_untyped(dimensions, inputs, outputs);
}

void model_demap(void* session, std::size_t count, const std::int16_t* symbols,
                 const std::int16_t* magnitudes, std::int16_t* llrs, float scale) {
  demap(*static_cast<model::Session*>(session), count, symbols, magnitudes, llrs, scale);
}
