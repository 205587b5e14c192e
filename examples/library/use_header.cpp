#include <cstdio>

#include "layer.hxx"

int main() {
  const float x[] = {3, 4};
  for (const float y : layer::Session().infer(1, x)) std::printf("%g\n", y);
}
