add_executable(ode ode.cpp)
target_link_libraries(ode PRIVATE onefold)
add_test(NAME example_ode COMMAND ode)
