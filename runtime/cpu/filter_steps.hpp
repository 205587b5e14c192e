#pragma once

// How a depthwise filter of bytes goes through its taps, on which the generator and the kernel must agree.
//
// The columns under a group of outputs are put one after the other, so each window is a run of that sequence.
// The sequence is cut into words of 2 or 4 terms. A window starts at some *phase* of a word, and takes a word
// in each *step*. Its weights are [panel][step][phase][channel], with zeros where a word leaves the window.
namespace onnx2cpp_runtime {
namespace layout {

/// So many outputs are computed together.
constexpr int filter_group = 4;

/// `advance` is how many terms one window starts after the other.
constexpr int filter_steps(int taps, int advance, int terms_per_word) {
  int latest = 0;
  for (int place = 0; place < filter_group; ++place) {
    if (const int phase = place * advance % terms_per_word; phase > latest) latest = phase;
  }
  return (latest + taps + terms_per_word - 1) / terms_per_word;
}

}  // namespace layout
}  // namespace onnx2cpp_runtime
