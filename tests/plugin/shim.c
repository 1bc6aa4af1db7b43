/* A plug-in whose table the test sets. */

#include "onefold/plugin.h"

const OnefoldPlugin* shim_table = NULL;

const OnefoldPlugin* onefold_plugin(const OnefoldHost* host) {
  (void)host;
  return shim_table;
}
