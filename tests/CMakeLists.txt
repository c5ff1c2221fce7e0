# Every test is found by its file's name. Those labelled `sanitize` are the ones that are worth
# repeating in a sanitized build: ctest -L sanitize. Those marked LONG run only with ctest -C long.

include(CheckCSourceRuns)
find_library(CMOCKA_LIBRARY cmocka REQUIRED)
if(NOT SNUG_PYTHON)
  set(SNUG_PYTHON python3)
endif()
set(SNUG_TEST_CACHE ${CMAKE_CURRENT_BINARY_DIR}/cache CACHE PATH
    "Where the tests keep compiled code; several builds may share it")

set(test_environment "SNUG=$<TARGET_FILE:snug>" "SNUG_CACHE=${SNUG_TEST_CACHE}"
    "SNUG_EMULATOR=${CMAKE_CURRENT_BINARY_DIR}/emulator"
    "SNUG_AARCH64=${CMAKE_CURRENT_BINARY_DIR}/aarch64")

# Registers a command that runs in the repository's root.
function(snug_test name)
  cmake_parse_arguments(PARSE_ARGV 1 test "LONG" "" "COMMAND;LABELS")
  set(when "")
  if(test_LONG)
    set(when CONFIGURATIONS long)
  endif()
  add_test(NAME ${name} COMMAND ${test_COMMAND} ${when} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  set_tests_properties(${name} PROPERTIES
    ENVIRONMENT "${test_environment}"
    LABELS "${test_LABELS}"
    TIMEOUT 900)
  # The long kinds start first, so that no core idles while the last test ends.
  if(name MATCHES "^(onnx|random|commands)/")
    set_tests_properties(${name} PROPERTIES COST 1000)
  endif()
endfunction()

add_subdirectory(emulator)

# Unit tests

file(GLOB unit_tests CONFIGURE_DEPENDS unit/*_test.c)
set(width_tests ${unit_tests})
list(FILTER width_tests INCLUDE REGEX "_widths_test\\.c$")
list(FILTER unit_tests EXCLUDE REGEX "_(widths|bf16)_test\\.c$")
# A dot product of bytes changes nothing for the others.
set(dot_tests ${width_tests})
list(FILTER dot_tests INCLUDE REGEX "/(blocks|bytes)_widths_test\\.c$")
set(kernels_without_dots "/kernels/(sort/|topk|gemm_f64|gemm_i32|gemm_i64)")

foreach(source ${unit_tests})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE ${CMOCKA_LIBRARY} snug_frontend snug_passes snug_codegen
                        snug_ir snug_support snug_runner snug_io snug_runtime_core)
  snug_test(unit/${name} COMMAND ${name} LABELS unit sanitize)
endforeach()
target_link_libraries(tokenizer_test PRIVATE snug_compiler)

# Builds the runtime's kernels, and the tests of its vector code, for one instruction set.
function(snug_width_tests width)
  # Sanitized kernels are slow to compile, and these two sets take nearly all their paths.
  if(SNUG_SANITIZE AND CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64" AND NOT width MATCHES "^(v3|v4_vnni)$")
    return()
  endif()
  get_target_property(kernels snug_runtime_core SOURCES)
  list(FILTER kernels INCLUDE REGEX "/runtime/core/kernels/")
  if(width MATCHES "vnni|bf16")
    list(FILTER kernels EXCLUDE REGEX ${kernels_without_dots})
  endif()
  add_library(core_${width} STATIC EXCLUDE_FROM_ALL ${kernels})
  target_compile_options(core_${width} PUBLIC -ffp-contract=fast ${ARGN})
  target_link_libraries(core_${width} PUBLIC snug_runtime_core)
  if(width MATCHES "vnni")
    set(width_tests ${dot_tests})
  elseif(width MATCHES "bf16")
    set(width_tests unit/pairs_bf16_test.c)
  endif()
  foreach(source ${width_tests})
    get_filename_component(name ${source} NAME_WE)
    add_executable(${name}_${width} ${source})
    target_link_libraries(${name}_${width} PRIVATE ${CMOCKA_LIBRARY} core_${width})
    snug_test(unit/${name}/${width} COMMAND ${name}_${width} LABELS unit sanitize)
    if(NOT SNUG_RUNS_${width})
      set_tests_properties(unit/${name}/${width} PROPERTIES DISABLED ON)
    endif()
  endforeach()
endfunction()

set(SNUG_RUNS_generic ON)
snug_width_tests(generic)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  check_c_source_runs("int main(void) { return !__builtin_cpu_supports(\"avx2\"); }" SNUG_RUNS_v3)
  check_c_source_runs("int main(void) { return !__builtin_cpu_supports(\"avx512vl\"); }"
                      SNUG_RUNS_v4)
  snug_width_tests(v3 -march=x86-64-v3)
  snug_width_tests(v4 -march=x86-64-v4)
  check_c_source_runs("int main(void) { return !__builtin_cpu_supports(\"avxvnni\"); }"
                      SNUG_RUNS_v3_vnni)
  check_c_source_runs("int main(void) { return !__builtin_cpu_supports(\"avx512vnni\"); }"
                      SNUG_RUNS_v4_vnni)
  snug_width_tests(v3_vnni -march=x86-64-v3 -mavxvnni)
  snug_width_tests(v4_vnni -march=x86-64-v4 -mavx512vnni)
  check_c_source_runs("int main(void) { return !__builtin_cpu_supports(\"avx512bf16\"); }"
                      SNUG_RUNS_v4_bf16)
  snug_width_tests(v4_bf16 -march=x86-64-v4 -mavx512bf16)
  if(NOT SNUG_SANITIZE)
    add_subdirectory(aarch64)
  endif()
endif()

# The commands, and the layout of the sources

# Sanitizers watch only the compiler, whose passes the model tests show them. These add its readers
# and its other commands.
set(sanitized "_files$|onnx_(import|ml)|downloaded|dataset|test_weights$|usage|verify|outputs|embed")
file(GLOB command_tests CONFIGURE_DEPENDS commands/test_*.py)
foreach(source ${command_tests})
  get_filename_component(name ${source} NAME_WE)
  set(labels commands)
  if(name MATCHES ${sanitized})
    list(APPEND labels sanitize)
  endif()
  set(when "")
  if(name MATCHES "ir_round_trip|contexts|toolchain|scale|llama_step|cuda_convolution")
    set(when LONG)
  endif()
  set(pytest ${SNUG_PYTHON} -m pytest -q -rs ${source})
  snug_test(commands/${name} ${when} COMMAND ${pytest} -m "not long" LABELS ${labels})
  file(STRINGS ${source} long_cases REGEX "mark\\.long")
  if(long_cases)
    snug_test(commands/${name}/rest LONG COMMAND ${pytest} -m long LABELS ${labels})
  endif()
endforeach()

if(TARGET snug_python)
  snug_test(python COMMAND ${SNUG_PYTHON} -m pytest -q -rs tests/python LABELS python)
endif()

# Model tests

file(GLOB_RECURSE model_tests CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} models/*.snug)
list(FILTER model_tests EXCLUDE REGEX "/_[^/]*$")
# Sanitizers watch the compiler here, and one configuration shows them nearly all of it.
# Three quarters of the files are left to a long run.
if(SNUG_SANITIZE)
  set(model_options --only native)
else()
  set(model_options --part usual)
endif()
foreach(source ${model_tests})
  string(REGEX REPLACE "\\.snug$" "" name ${source})
  string(MD5 digest ${name})
  set(when "")
  if(name MATCHES "^models/long/" OR (SNUG_SANITIZE AND digest MATCHES "^[0-9ab]"))
    set(when LONG)
  endif()
  snug_test(${name} ${when} LABELS models sanitize
            COMMAND ${SNUG_PYTHON} -m tests.models.run tests/${source} ${model_options})
  snug_test(${name}/rest LONG LABELS models
            COMMAND ${SNUG_PYTHON} -m tests.models.run tests/${source} --part rest)
endforeach()

# Random programs. The first 22 seeds go through the options one by one, and later ones mix them.

snug_test(random/0-5 COMMAND ${SNUG_PYTHON} -m tests.random.run 0-5 LABELS random sanitize)
snug_test(random/6-15 COMMAND ${SNUG_PYTHON} -m tests.random.run 6-15 LABELS random)
snug_test(random/16-27 LONG COMMAND ${SNUG_PYTHON} -m tests.random.run 16-27 LABELS random)
snug_test(random/cuda/0-6 COMMAND ${SNUG_PYTHON} -m tests.random.run 0-6 --cuda LABELS random)
snug_test(random/cuda/7-13 LONG COMMAND ${SNUG_PYTHON} -m tests.random.run 7-13 --cuda LABELS random)

# Those with large values: their smallest budgets grow as their inputs do, and their tiles are right.

set(large ${SNUG_PYTHON} -m tests.random.large.run)
snug_test(random/large/growth LONG COMMAND ${large} growth 0-19 --share 0.95 --no-shrink LABELS random)
snug_test(random/large/verify COMMAND ${large} verify 0-3 LABELS random)

# ONNX's conformance cases. Its whole networks run only on request: ctest -C light.

foreach(part 1 2 3)
  snug_test(onnx/cases/${part} COMMAND ${SNUG_PYTHON} -m tests.onnx.run --part ${part}/3 LABELS onnx)
endforeach()
snug_test(onnx/cuda COMMAND ${SNUG_PYTHON} -m tests.onnx.run --cuda --part 1/6 LABELS onnx)
snug_test(onnx/cuda/all LONG COMMAND ${SNUG_PYTHON} -m tests.onnx.run --cuda LABELS onnx)
snug_test(onnx/gradients LONG COMMAND ${SNUG_PYTHON} -m pytest -q tests/onnx/test_gradients.py LABELS onnx)
snug_test(onnx/page COMMAND ${SNUG_PYTHON} -m pytest -q tests/onnx/test_page.py LABELS onnx)
add_test(NAME onnx/light_models COMMAND ${SNUG_PYTHON} -m pytest -q tests/onnx/test_light_models.py
         CONFIGURATIONS light WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
set_tests_properties(onnx/light_models PROPERTIES
  ENVIRONMENT "${test_environment}" LABELS light TIMEOUT 1800)

# Real networks need PyTorch and downloads, so they run only on request: ctest -C pretrained.

set(SNUG_PRETRAINED_PYTHON ${SNUG_PYTHON} CACHE FILEPATH
    "A Python with the packages of tests/pretrained/requirements.txt")
file(GLOB pretrained_tests CONFIGURE_DEPENDS pretrained/test_*.py)
foreach(source ${pretrained_tests})
  get_filename_component(name ${source} NAME_WE)
  add_test(NAME pretrained/${name} COMMAND ${SNUG_PRETRAINED_PYTHON} -m pytest -q -rs ${source}
           CONFIGURATIONS pretrained WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  set_tests_properties(pretrained/${name} PROPERTIES
    ENVIRONMENT "${test_environment}" LABELS pretrained RUN_SERIAL ON TIMEOUT 7200)
endforeach()
