// The library that NVRTC loads by name when it first compiles.

extern "C" void mock_builtins() {}
