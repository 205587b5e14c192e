// Times the generated header beside SOFIE's, the two taking turns. It is both a ROOT macro and a program.
#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <stdexcept>
#include <vector>

#include "batch.hxx"
#include "model.hxx"
#include "single.hxx"

template <class Call>
double nanoseconds_per_event(std::size_t rows, Call call) {
  constexpr std::size_t events = 1024;
  const auto start = std::chrono::steady_clock::now();
  for (std::size_t done = 0; done < events; done += rows) call();
  return std::chrono::duration<double, std::nano>(std::chrono::steady_clock::now() - start).count() / events;
}

template <class Sofie>
void compare(std::size_t rows) {
  constexpr int rounds = 31;
  model::Session session;
  Sofie sofie;
  std::vector<float> inputs(model::Session::input_size<0>(rows));
  for (std::size_t position = 0; position < inputs.size(); ++position)
    inputs[position] = std::sin(static_cast<float>(position));
  std::vector<float> got;
  std::vector<float> wanted;
  std::vector<double> ours;
  std::vector<double> theirs;
  // Read anew for each call, so that the compiler can't keep an earlier result.
  float* volatile data = inputs.data();
  for (int round = 0; round < rounds; ++round) {
    ours.push_back(nanoseconds_per_event(rows, [&] { got = session.infer(rows, data); }));
    theirs.push_back(nanoseconds_per_event(rows, [&] { wanted = sofie.infer(data); }));
  }
  const auto is_close = [](float left, float right) { return std::abs(left - right) < 1e-4F; };
  if (!std::equal(got.begin(), got.end(), wanted.begin(), wanted.end(), is_close))
    throw std::runtime_error("the results differ");
  std::sort(ours.begin(), ours.end());
  std::sort(theirs.begin(), theirs.end());
  std::printf("  %3zu events a call: onnx2cpp %6.0f ns an event, SOFIE %6.0f ns, ratio %.1f\n", rows,
              ours[rounds / 2], theirs[rounds / 2], theirs[rounds / 2] / ours[rounds / 2]);
}

void time_events() {
  compare<TMVA_SOFIE_single::Session>(1);
  compare<TMVA_SOFIE_batch::Session>(256);
}

#if !defined(__CLING__)
int main() { time_events(); }
#endif
