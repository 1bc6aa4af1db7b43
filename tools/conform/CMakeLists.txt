add_executable(onefold-conform
  cases.cpp compare.cpp guarded.cpp main.cpp operators.cpp options.cpp report.cpp run.cpp)
target_link_libraries(onefold-conform PRIVATE onefold)
target_compile_options(onefold-conform PRIVATE -O1)
set_target_properties(onefold-conform PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
