// A ROOT macro: defines a column from a model, under implicit multithreading.
#include <ROOT/RDataFrame.hxx>
#include <array>
#include <cstdio>
#include <vector>

#include "model.hxx"

void score(ULong64_t events = 1000000, unsigned threads = 0) {
  ROOT::EnableImplicitMT(threads);
  ROOT::RDataFrame frame(events);

  // A session serves one thread at a time, and so does a slot. The sessions share the weights.
  std::vector<model::Session> sessions(frame.GetNSlots());
  const auto first_output = [&sessions](unsigned slot, float x, float y) {
    const std::array<float, 2> inputs{x, y};
    std::array<float, model::Session::output_size<0>(1)> outputs{};
    sessions[slot].run(1, inputs.data(), outputs.data());
    return outputs[0];
  };

  auto scored = frame
                    .Define("x", [](ULong64_t entry) { return static_cast<float>(entry % 101) / 50 - 0.75F; },
                            {"rdfentry_"})
                    .Define("y", [](ULong64_t entry) { return static_cast<float>(entry % 103) / 51 - 1; },
                            {"rdfentry_"})
                    .DefineSlot("score", first_output, {"x", "y"});
  auto mean = scored.Mean<float>("score");
  auto selected = scored.Filter([](float value) { return value > 0; }, {"score"}).Count();
  std::printf("%llu events in %zu slots: mean score %.6f, %llu above 0\n", events, sessions.size(), *mean,
              *selected);
}
