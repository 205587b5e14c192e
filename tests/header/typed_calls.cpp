// What a user writes against the header of examples/demapper, with the types that the manual gives.
#include <array>
#include <cmath>
#include <cstdio>
#include <string_view>
#include <thread>
#include <type_traits>
#include <vector>

#include "demapper.hxx"

using demapper::Session;

static_assert(std::is_nothrow_move_constructible_v<Session> && std::is_move_assignable_v<Session>);
static_assert(!std::is_copy_constructible_v<Session> && !std::is_copy_assignable_v<Session>);
static_assert(std::is_base_of_v<std::runtime_error, demapper::Error>);
static_assert(Session::bits_per_symbol == 4);
static_assert(std::is_same_v<decltype(Session::input_shape<0>(5)), std::array<std::size_t, 2>>);
static_assert(Session::input_shape<0>(5)[0] == 5 && Session::input_shape<0>(5)[1] == 2);
static_assert(Session::output_shape<0>(5)[0] == 5 && Session::output_shape<0>(5)[1] == 4);
static_assert(Session::input_size<0>(5) == 10 && Session::output_size<0>(5) == 20);
static_assert(Session::dimensions.size() == 1 && std::string_view(Session::dimensions[0]) == "n");
static_assert(Session::inputs.size() == 1 && std::string_view(Session::inputs[0].name) == "y");
static_assert(Session::outputs[0].rank == 2 && Session::outputs[0].type == demapper::Type::float32);
static_assert(sizeof(demapper::float16) == 2 && sizeof(demapper::bfloat16) == 2);

int main() {
  // The symbol of the bits 0110.
  const float y[] = {1.5F, -0.5F};
  const std::int16_t symbol[] = {240, -80};
  const std::int16_t magnitude[] = {160, 160};
  float ran[4] = {};
  std::int16_t llrs[4] = {};

  Session session;
  std::thread([&] { session = Session(); }).join();
  session.run(1, y, ran);
  const std::vector<float> inferred = session.infer(1, y);
  session.demap(1, symbol, magnitude, llrs, 256);
  session.run(0, nullptr, nullptr);
  session.demap(0, nullptr, nullptr, nullptr);

  for (std::size_t bit = 0; bit < 4; ++bit) {
    if (inferred.at(bit) != ran[bit] || std::abs(llrs[bit] - 256 * ran[bit]) > 1) return 1;
    std::printf("%d", ran[bit] < 0);
  }
  std::printf(" %zu %g %g %s\n", session.infer(0, y).size(), static_cast<float>(demapper::float16(2049.F)),
              static_cast<float>(demapper::bfloat16(257.F)), demapper::fingerprint);
}
