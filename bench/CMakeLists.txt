add_library(bench_cases OBJECT cases.cpp)
target_link_libraries(bench_cases PUBLIC onefold)

add_executable(latency latency.cpp)
target_link_libraries(latency PRIVATE bench_cases)

add_executable(gpu_bench gpu.cpp)
target_link_libraries(gpu_bench PRIVATE bench_cases ${CMAKE_DL_LIBS})
