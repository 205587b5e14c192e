#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

struct NamedShape {
  std::string name;
  std::vector<std::int64_t> shape;
};

// The harness is compiled once, for any processor. What depends on a model or on an instruction set is in
// small libraries that it loads, and these are their functions.
#pragma GCC visibility push(default)
extern "C" {

// model.cpp
void* model_create(int threads);
void model_destroy(void* session);
void model_run(void* session, const std::size_t* dimensions, const void* const* inputs, void* const* outputs);
void model_demap(void* session, std::size_t count, const std::int16_t* symbols,
                 const std::int16_t* magnitudes, std::int16_t* llrs, float scale);

// openvino.cpp. Shapes are fixed, which it runs fastest. Bindings are numbered from 0 as they are made.
void* openvino_create(const char* path, int threads, const std::vector<NamedShape>& inputs);
void openvino_destroy(void* session);
void openvino_bind(void* session, const std::vector<NamedShape>& inputs, void* const* data);
void openvino_run(void* session, std::size_t binding);

// peak.cpp. Runs multiply-adds on registers alone, as fast as the processor can, and returns their number.
double peak_multiply_adds();

// blas.cpp. `weights` is [inputs][outputs].
void blas_dense_layer(int rows, int inputs, int outputs, const float* source, const float* weights,
                      const float* bias, bool relu, float* result);
}
#pragma GCC visibility pop
