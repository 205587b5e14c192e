include(CheckCXXSourceRuns)
find_package(Threads REQUIRED)

onnx2cpp_add_test_program(resident_tests SOURCES budget_test.cpp protocol_test.cpp LIBRARIES Threads::Threads)

# ThreadSanitizer excludes the other sanitizers, and can't start under every kernel's address randomization.
set(CMAKE_REQUIRED_FLAGS -fsanitize=thread)
check_cxx_source_runs("int main() { return 0; }" ONNX2CPP_HAS_THREAD_SANITIZER)
if(ONNX2CPP_HAS_THREAD_SANITIZER)
  target_compile_options(resident_tests PRIVATE -fsanitize=thread)
  target_link_options(resident_tests PRIVATE -fsanitize=thread)
else()
  message(STATUS "The resident protocol is tested without ThreadSanitizer, which doesn't run here")
endif()
