find_package(BISON 3.6 REQUIRED)
find_package(FLEX 2.6 REQUIRED)

bison_target(parser parser.y ${CMAKE_CURRENT_BINARY_DIR}/parser.tab.c
  DEFINES_FILE ${CMAKE_CURRENT_BINARY_DIR}/parser.tab.h
  COMPILE_FLAGS "-Werror=conflicts-sr -Werror=conflicts-rr")
flex_target(lexer lexer.l ${CMAKE_CURRENT_BINARY_DIR}/lexer.yy.c)
add_flex_bison_dependency(lexer parser)
set_source_files_properties(${BISON_parser_OUTPUT_SOURCE} ${FLEX_lexer_OUTPUTS} PROPERTIES
  COMPILE_OPTIONS "-Wno-unused-function;-Wno-unused-but-set-variable;-Wno-sign-compare")

snug_library(snug_frontend frontend snug_ir snug_runtime_io)
target_sources(snug_frontend PRIVATE ${BISON_parser_OUTPUTS} ${FLEX_lexer_OUTPUTS})
target_include_directories(snug_frontend PRIVATE ${PROJECT_BINARY_DIR})

file(GLOB_RECURSE library_files CONFIGURE_DEPENDS lib/*.snug)
snug_embed(snug_frontend library_files ${CMAKE_CURRENT_SOURCE_DIR}/lib ${library_files})
