add_library(diopi_host SHARED host.cpp)
target_compile_features(diopi_host PUBLIC cxx_std_20)
target_include_directories(diopi_host PUBLIC ${PROJECT_SOURCE_DIR}/adaptors/diopi ${CMAKE_CURRENT_SOURCE_DIR})
