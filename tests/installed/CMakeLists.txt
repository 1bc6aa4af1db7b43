# A user's project. tests/python/test_installing.py builds it.
cmake_minimum_required(VERSION 3.22)
project(app LANGUAGES CXX)

if(ONEFOLD_SOURCE)
  add_subdirectory(${ONEFOLD_SOURCE} onefold EXCLUDE_FROM_ALL)
else()
  find_package(onefold 0.1 REQUIRED)
endif()
add_executable(app ${MAIN})
target_link_libraries(app PRIVATE onefold::onefold)
