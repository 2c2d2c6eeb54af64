cmake_minimum_required(VERSION 3.14)
project({{ name }}_export LANGUAGES C)

find_package(OpenCL 1.2 REQUIRED)

add_library({{ name }}_library model.c)
set_target_properties({{ name }}_library PROPERTIES OUTPUT_NAME {{ name }} POSITION_INDEPENDENT_CODE ON)
target_compile_features({{ name }}_library PUBLIC c_std_99)
target_include_directories({{ name }}_library PUBLIC "${CMAKE_CURRENT_SOURCE_DIR}")
target_link_libraries({{ name }}_library PUBLIC OpenCL::OpenCL)

# A project that adds this folder gets only the library.
if(CMAKE_SOURCE_DIR STREQUAL CMAKE_CURRENT_SOURCE_DIR)
  set({{ NAME }}_TEST_DEVICE "" CACHE STRING "The self-test's device: an index, cpu, gpu, or part of a name")
  add_executable(self_test self_test.c)
  target_link_libraries(self_test PRIVATE {{ name }}_library)
  enable_testing()
  add_test(NAME self_test COMMAND self_test "${CMAKE_CURRENT_SOURCE_DIR}" ${ {{- NAME }}_TEST_DEVICE})
endif()
