find_package(Catch2 REQUIRED)
include(Catch)

add_library(onnx2cpp_test_main STATIC support/main.cpp)
target_include_directories(onnx2cpp_test_main PUBLIC "${onnx2cpp_SOURCE_DIR}")
target_compile_features(onnx2cpp_test_main PUBLIC cxx_std_20)
target_compile_options(onnx2cpp_test_main PRIVATE -O0)
target_link_libraries(onnx2cpp_test_main PUBLIC Catch2::Catch2)

# onnx2cpp_add_test_program(<name> SOURCES <file>... [LIBRARIES <target>...])
# CTest runs each test case of the program in a process of its own.
function(onnx2cpp_add_test_program name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBRARIES")
  add_executable(${name} ${arg_SOURCES})
  onnx2cpp_configure_target(${name})
  onnx2cpp_compile_in_batches(${name})
  # Optimizing Catch2's macros takes longer than running them.
  target_compile_options(${name} PRIVATE -O0)
  target_link_libraries(${name} PRIVATE onnx2cpp_test_main ${arg_LIBRARIES})
  string(REGEX REPLACE "_tests$" "/" prefix ${name})
  catch_discover_tests(${name} TEST_PREFIX "${prefix}" PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 600)
endfunction()

# The libraries that a folder's tests may use: its own, or all of them if it mirrors none.
function(onnx2cpp_libraries_under_test folder result)
  if(folder STREQUAL "runtime")
    set(libraries "")
  elseif(folder MATCHES "^(rmodel|parser)$")
    set(libraries onnx2cpp::${folder})
  else()
    set(libraries onnx2cpp::codegen onnx2cpp::parser onnx2cpp::rmodel)
  endif()
  set(existing "")
  foreach(library IN LISTS libraries)
    if(TARGET ${library})
      list(APPEND existing ${library})
    endif()
  endforeach()
  set(${result} ${existing} PARENT_SCOPE)
endfunction()

# A folder describes itself in a CMakeLists.txt, or else its *_test.cpp files make the program <folder>_tests.
file(GLOB entries CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" */CMakeLists.txt */*_test.cpp */*/*_test.cpp)
list(TRANSFORM entries REPLACE "/.*" "" OUTPUT_VARIABLE folders)
list(REMOVE_DUPLICATES folders)
foreach(folder IN LISTS folders)
  if("${folder}/CMakeLists.txt" IN_LIST entries)
    add_subdirectory(${folder})
  else()
    set(sources ${entries})
    list(FILTER sources INCLUDE REGEX "^${folder}/")
    onnx2cpp_libraries_under_test(${folder} libraries)
    onnx2cpp_add_test_program(${folder}_tests SOURCES ${sources} LIBRARIES ${libraries})
  endif()
endforeach()

set_source_files_properties(rmodel/storage_test.cpp PROPERTIES
  COMPILE_DEFINITIONS "ONNX2CPP_TEST_DATA=\"${CMAKE_CURRENT_SOURCE_DIR}/rmodel/data\"")

# Each pytest file is one CTest test.
file(GLOB scripts CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" */test_*.py */*_test.py)
foreach(script IN LISTS scripts)
  add_test(NAME ${script} WORKING_DIRECTORY "${onnx2cpp_SOURCE_DIR}"
           COMMAND "${ONNX2CPP_PYTHON}" -m pytest -q -p no:cacheprovider -p tests.support.ctest_skip tests/${script})
  set(environment "ONNX2CPP_EXECUTABLE=${onnx2cpp_BINARY_DIR}/bin/onnx2cpp" "ONNX2CPP_BUILD_DIR=${onnx2cpp_BINARY_DIR}"
                  "PYTHONPATH=${onnx2cpp_BINARY_DIR}/python" OPENBLAS_NUM_THREADS=1)
  # The cost starts these, the longest tests, first.
  set_tests_properties(${script} PROPERTIES ENVIRONMENT "${environment}" SKIP_RETURN_CODE 77 TIMEOUT 1200 COST 100)
  if(NOT ONNX2CPP_PYTHON)
    set_tests_properties(${script} PROPERTIES DISABLED ON)
  endif()
endforeach()
