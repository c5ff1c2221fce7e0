find_package(BISON 3.6 REQUIRED)
find_package(FLEX 2.6 REQUIRED)

bison_target(parser syntax/parser.y ${CMAKE_CURRENT_BINARY_DIR}/parser.tab.c
  DEFINES_FILE ${CMAKE_CURRENT_BINARY_DIR}/parser.tab.h
  COMPILE_FLAGS "-Werror=conflicts-sr -Werror=conflicts-rr")
flex_target(lexer syntax/lexer.l ${CMAKE_CURRENT_BINARY_DIR}/lexer.yy.c)
add_flex_bison_dependency(lexer parser)
set_source_files_properties(${BISON_parser_OUTPUT_SOURCE} ${FLEX_lexer_OUTPUTS} PROPERTIES
  COMPILE_OPTIONS "-Wno-unused-function;-Wno-unused-but-set-variable;-Wno-sign-compare")

find_program(PROTOC_C protoc-c REQUIRED)
find_library(PROTOBUF_C_LIBRARY libprotobuf-c.a REQUIRED)
set(schema ${CMAKE_CURRENT_BINARY_DIR}/schema.pb-c.c ${CMAKE_CURRENT_BINARY_DIR}/schema.pb-c.h)
add_custom_command(OUTPUT ${schema} DEPENDS onnx/schema.proto
  COMMAND ${PROTOC_C} --c_out=${CMAKE_CURRENT_BINARY_DIR} schema.proto
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/onnx)

snug_library(snug_frontend frontend snug_ir snug_io ${PROTOBUF_C_LIBRARY})
target_sources(snug_frontend PRIVATE ${BISON_parser_OUTPUTS} ${FLEX_lexer_OUTPUTS} ${schema})
target_include_directories(snug_frontend PRIVATE ${PROJECT_BINARY_DIR})

file(GLOB_RECURSE library_files CONFIGURE_DEPENDS lib/*.snug)
snug_embed(snug_frontend library_files ${CMAKE_CURRENT_SOURCE_DIR}/lib ${library_files})
