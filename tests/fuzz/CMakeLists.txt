# The libFuzzer targets, which -DSNUG_FUZZ=ON builds with clang. README.md says how to run them.

# No target calls the runtime's kernels, which take minutes to compile with all the checks.
get_target_property(core_sources snug_runtime_core SOURCES)
list(FILTER core_sources EXCLUDE REGEX "/runtime/core/kernels/")
set_target_properties(snug_runtime_core PROPERTIES SOURCES "${core_sources}")

# The compiler compares numbers all the time, and seldom those of its input.
foreach(library snug_ir snug_frontend snug_passes snug_codegen)
  target_compile_options(${library} PRIVATE -fno-sanitize-coverage=trace-cmp)
endforeach()
# Paths through a hash table depend on addresses, so their coverage would keep a run from repeating.
target_compile_options(snug_support PRIVATE -fno-sanitize=fuzzer-no-link)

# The targets' own code is left without coverage, which would only distract the fuzzer.
add_compile_options(-fno-sanitize=fuzzer-no-link)
add_library(fuzz_common OBJECT common/harness.c common/mutate_text.c)
add_library(fuzz_tensors OBJECT common/tensors.c)
add_library(fuzz_compiler OBJECT common/compiler.c)
add_custom_target(fuzzers)

# WRAP names the project's functions whose calls the linker sends through the target.
function(snug_fuzzer name)
  cmake_parse_arguments(PARSE_ARGV 1 fuzzer "" "" "LINK;WRAP")
  add_executable(fuzz_${name} targets/${name}.c)
  set_target_properties(fuzz_${name} PROPERTIES OUTPUT_NAME ${name})
  target_link_libraries(fuzz_${name} PRIVATE fuzz_common ${fuzzer_LINK})
  list(TRANSFORM fuzzer_WRAP PREPEND "LINKER:--wrap=")
  target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer ${fuzzer_WRAP})
  add_dependencies(fuzzers fuzz_${name})
endfunction()

foreach(name language onnx)
  snug_fuzzer(${name} LINK fuzz_compiler snug_frontend snug_passes snug_codegen
              WRAP budget_spend parse_file source_read)
endforeach()
target_sources(fuzz_onnx PRIVATE common/mutate_protobuf.c)

snug_fuzzer(gguf LINK fuzz_tensors snug_io)
snug_fuzzer(npy LINK fuzz_tensors snug_io)
snug_fuzzer(npz LINK fuzz_tensors snug_io WRAP snug_stream_open)
snug_fuzzer(safetensors LINK fuzz_tensors snug_io)

snug_fuzzer(checkpoint LINK snug_runner WRAP snug_digest_file)
target_sources(fuzz_checkpoint PRIVATE common/trainee.c)

# The readers of `snug dataset` belong to no library.
set(dataset_sources vocabulary.c vocabulary_file.c characters.c streams.c)
list(TRANSFORM dataset_sources PREPEND ${PROJECT_SOURCE_DIR}/cli/dataset/)
add_library(fuzz_dataset_readers OBJECT ${dataset_sources})
target_compile_options(fuzz_dataset_readers PRIVATE "SHELL:-fsanitize=fuzzer-no-link,address")
snug_fuzzer(dataset LINK fuzz_dataset_readers snug_compiler)

snug_fuzzer(tokenizer LINK snug_compiler)
