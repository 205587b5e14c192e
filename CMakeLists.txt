cmake_minimum_required(VERSION 3.22)
project(onnx2cpp VERSION 0.1.0 LANGUAGES CXX DESCRIPTION "Compiles ONNX models to self-contained C++ and CUDA headers")

include(cmake/onnx2cpp-models.cmake)

if(PROJECT_IS_TOP_LEVEL)
  option(BUILD_TESTING "Build the tests" ON)
  if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "The build type" FORCE)
  endif()
elseif(ONNX2CPP_EXECUTABLE OR CMAKE_CROSSCOMPILING)
  # The parent runs a generator that is already built, and needs only the functions.
  return()
else()
  # A plain variable, which the parent doesn't see.
  set(BUILD_TESTING OFF)
endif()

if(BUILD_TESTING)
  set(cache "$ENV{XDG_CACHE_HOME}")
  if(NOT cache)
    set(cache "$ENV{HOME}/.cache")
  endif()
  find_program(ONNX2CPP_PYTHON python PATHS "${cache}/onnx2cpp/venv/bin" NO_DEFAULT_PATH
               DOC "A Python with the packages of scripts/support/requirements.txt, as scripts/test makes it")
endif()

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

if(PROJECT_IS_TOP_LEVEL AND TARGET onnx2cpp_cli)
  include(cmake/install.cmake)
endif()

if(BUILD_TESTING)
  enable_testing()
  add_subdirectory(tests)
endif()
