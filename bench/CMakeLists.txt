add_library(bench_cases OBJECT cases.cpp)
target_link_libraries(bench_cases PUBLIC onefold)

add_executable(latency latency.cpp)
target_link_libraries(latency PRIVATE bench_cases)

add_executable(growth growth.cpp)
target_link_libraries(growth PRIVATE bench_cases)

if(TARGET diopi_host)
  add_executable(diopi_overhead diopi_overhead.cpp)
  target_link_libraries(diopi_overhead PRIVATE bench_cases diopi_impl diopi_host)
endif()

find_package(OpenMP)
if(OpenMP_CXX_FOUND)
  add_library(plain MODULE plain.cpp)
  target_link_libraries(plain PRIVATE OpenMP::OpenMP_CXX)
  set_target_properties(plain PROPERTIES CXX_VISIBILITY_PRESET default)
endif()
