cmake_minimum_required(VERSION 3.22)
project(onnx2cpp VERSION 0.1.0 LANGUAGES CXX)

option(BUILD_TESTING "Build the tests" ${PROJECT_IS_TOP_LEVEL})

find_package(fmt REQUIRED)

# Gives a target of this project its language level, include root and warnings.
function(onnx2cpp_configure_target target)
  target_compile_features(${target} PUBLIC cxx_std_20)
  target_include_directories(${target} PUBLIC "$<BUILD_INTERFACE:${onnx2cpp_SOURCE_DIR}>")
  # Contraction is off so that folded constants don't depend on the machine that built the generator.
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wno-missing-field-initializers -ffp-contract=off)
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON CXX_EXTENSIONS OFF)
endfunction()

file(GLOB parts CONFIGURE_DEPENDS RELATIVE "${onnx2cpp_SOURCE_DIR}" */CMakeLists.txt)
foreach(folder IN ITEMS rmodel parser codegen cli python)
  if("${folder}/CMakeLists.txt" IN_LIST parts)
    add_subdirectory(${folder})
  endif()
endforeach()

if(BUILD_TESTING AND PROJECT_IS_TOP_LEVEL)
  enable_testing()
  add_subdirectory(tests)
endif()
