cmake_minimum_required(VERSION 3.24)
project(rankcore LANGUAGES CXX)

option(RANKCORE_PYTHON "Build the Python extension; otherwise only the native test program" ON)

# MSVC is also true of clang-cl, which would ignore the flags below.
if(MSVC OR NOT CMAKE_CXX_COMPILER_ID MATCHES "GNU|Clang")
  message(FATAL_ERROR "rankcore needs GCC's vector extensions and flags: build with g++ or clang++. "
                      "On Windows, install LLVM, and set CXX=clang++ and CMAKE_GENERATOR=Ninja.")
endif()

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
include_directories(csrc)
# Without fused multiply-adds, every instruction set rounds alike and gives the same coreset.
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-ffp-contract=off;-fno-math-errno>")

find_package(Threads REQUIRED)
add_library(rankcore_cpu STATIC
  csrc/core/metrics.cpp
  csrc/core/ordering.cpp
  csrc/core/race/bound.cpp
  csrc/core/race/estimation.cpp
  csrc/core/race/field.cpp
  csrc/core/race/guide.cpp
  csrc/core/race/looks.cpp
  csrc/cpu/balanced_sample.cpp
  csrc/cpu/dispatch.cpp
  csrc/cpu/forward_selection.cpp
  csrc/cpu/greedy/eager.cpp
  csrc/cpu/greedy/graph_scorers.cpp
  csrc/cpu/greedy/lazy.cpp
  csrc/cpu/greedy/mixture.cpp
  csrc/cpu/greedy/queue.cpp
  csrc/cpu/greedy/scorer.cpp
  csrc/cpu/greedy/sieve.cpp
  csrc/cpu/greedy/similarities.cpp
  csrc/cpu/greedy/twins.cpp
  csrc/cpu/passes.cpp
  csrc/cpu/subspace.cpp
  csrc/cpu/team.cpp)
target_link_libraries(rankcore_cpu PUBLIC Threads::Threads)

function(add_instruction_set name)
  add_library(kernels_${name} OBJECT csrc/cpu/kernels/table.cpp)
  target_compile_definitions(kernels_${name} PRIVATE RANKCORE_ISA=${name})
  target_compile_options(kernels_${name} PRIVATE ${ARGN})
  target_sources(rankcore_cpu PRIVATE $<TARGET_OBJECTS:kernels_${name}>)
endfunction()

add_instruction_set(baseline)
include(CheckCXXSymbolExists)
check_cxx_symbol_exists(__x86_64__ "" RANKCORE_X86_64)
check_cxx_symbol_exists(__aarch64__ "" RANKCORE_ARM64)
if(RANKCORE_X86_64)
  add_instruction_set(avx2 -mavx2 -mbmi -mfma -mf16c)
  add_instruction_set(avx512 -mavx512f -mavx512bw -mavx512dq -mavx512vl -mbmi -mfma -mf16c)
  if(CMAKE_CXX_SIMULATE_ID STREQUAL "MSVC")
    # __builtin_cpu_supports lives in Clang's runtime, which is not linked by default beside Microsoft's.
    execute_process(COMMAND ${CMAKE_CXX_COMPILER} --rtlib=compiler-rt -print-libgcc-file-name
                    OUTPUT_VARIABLE builtins OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
    file(TO_CMAKE_PATH "${builtins}" builtins)
    target_link_libraries(rankcore_cpu PUBLIC "${builtins}")
  endif()
elseif(RANKCORE_ARM64)
  add_instruction_set(neon -DRANKCORE_NEON)
endif()

add_executable(kernel_digest tests/native/kernel_digest.cpp)
target_link_libraries(kernel_digest PRIVATE rankcore_cpu)

if(RANKCORE_PYTHON)
  set_target_properties(kernel_digest PROPERTIES EXCLUDE_FROM_ALL ON)
  set(PYBIND11_FINDPYTHON ON)
  find_package(pybind11 CONFIG REQUIRED)
  pybind11_add_module(_native NO_EXTRAS
    csrc/bindings/greedy.cpp
    csrc/bindings/metrics.cpp
    csrc/bindings/module.cpp
    csrc/bindings/race.cpp
    csrc/bindings/scoring.cpp
    csrc/bindings/selection.cpp
    csrc/bindings/solvers.cpp)
  target_link_libraries(_native PRIVATE rankcore_cpu)
  target_compile_definitions(_native PRIVATE RANKCORE_COMPILER="${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}")
  install(TARGETS _native DESTINATION rankcore)
  include(cmake/cuda.cmake)
endif()
