#define CATCH_CONFIG_RUNNER
#include "tests/support/catch.hpp"

#if __has_include(<catch2/catch_session.hpp>)
#include <catch2/catch_session.hpp>
#endif

#include <cstdio>
#include <cstdlib>

namespace {

constexpr int skipped_status = 77;  // SKIP_RETURN_CODE in tests/CMakeLists.txt.
bool skipped = false;

}  // namespace

void onnx2cpp::testing::mark_skipped(const std::string& reason) {
  std::printf("skipped: %s\n", reason.c_str());
  skipped = true;
}

std::string onnx2cpp::testing::public_models_folder() {
  const char* folder = std::getenv("ONNX2CPP_TEST_MODELS");
  return folder ? folder : "";
}

int main(int argc, char** argv) {
  // Catch2 returns the number of failures, which could be taken for a skip.
  if (Catch::Session().run(argc, argv) != 0) return EXIT_FAILURE;
  return skipped ? skipped_status : EXIT_SUCCESS;
}
