# The mocks are compiled against NVIDIA's headers, from the toolkit or from the Python packages of the test extra.
find_package(Python QUIET COMPONENTS Interpreter)
set(hints "$ENV{CUDA_HOME}/include" /usr/local/cuda/include "${Python_SITELIB}/nvidia/cu13/include")
find_path(CUDA_DRIVER_INCLUDE_DIR cuda.h HINTS ${hints})
find_path(NVRTC_INCLUDE_DIR nvrtc.h HINTS ${hints})
if(NOT CUDA_DRIVER_INCLUDE_DIR OR NOT NVRTC_INCLUDE_DIR)
  message(STATUS "Without cuda.h and nvrtc.h, the CUDA tests are not built")
  return()
endif()
find_package(GTest REQUIRED)
find_package(Threads REQUIRED)

# Each has a folder of its own, so that a test can choose which of them LD_LIBRARY_PATH finds.
function(add_mock name version)
  add_library(mock_${name} SHARED ${ARGN})
  target_compile_features(mock_${name} PUBLIC cxx_std_20)
  target_compile_options(mock_${name} PRIVATE -O1)
  target_include_directories(mock_${name} SYSTEM PUBLIC ${CUDA_DRIVER_INCLUDE_DIR} ${NVRTC_INCLUDE_DIR})
  set_target_properties(mock_${name} PROPERTIES
    OUTPUT_NAME ${name} SOVERSION ${version} LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/${name})
endfunction()

add_mock(cuda 1 mock/driver.cpp mock/kernel.cpp mock/machine.cpp)
target_link_libraries(mock_cuda PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
target_compile_definitions(mock_cuda PRIVATE
  HOST_COMPILER="${CMAKE_CXX_COMPILER}" SHIM_HEADER="${CMAKE_CURRENT_SOURCE_DIR}/mock/shim.h")
add_mock(nvrtc 13 mock/nvrtc.cpp)
add_mock(cublas 13 mock/cublas.cpp)
target_link_libraries(mock_cublas PRIVATE mock_cuda)
if(EXISTS ${CUDA_DRIVER_INCLUDE_DIR}/cublas_v2.h AND EXISTS ${CUDA_DRIVER_INCLUDE_DIR}/crt/host_defines.h)
  target_compile_definitions(mock_cublas PRIVATE HAS_CUBLAS_HEADER)
endif()

add_executable(cuda_tests driver_test.cpp dialect_test.cpp)
target_link_libraries(cuda_tests PRIVATE onefold mock_cuda GTest::gtest_main)
target_compile_options(cuda_tests PRIVATE -O0)
add_dependencies(cuda_tests mock_nvrtc mock_cublas)

set(here ${CMAKE_CURRENT_BINARY_DIR})
set(environment LD_LIBRARY_PATH=${here}/cuda:${here}/nvrtc:${here}/cublas ONEFOLD_CACHE_DIR=${here}/cache)
add_test(NAME cuda_driver COMMAND cuda_tests --gtest_filter=-CudaDialect.*)
set_tests_properties(cuda_driver PROPERTIES ENVIRONMENT "${environment}")
add_test(NAME cuda_dialect COMMAND cuda_tests --gtest_filter=CudaDialect.*)
set_tests_properties(cuda_dialect PROPERTIES ENVIRONMENT "${environment};MOCK_CUDA_EMULATE=1" TIMEOUT 600)
