/* The sample plug-in with one fault planted in it. The build sets FAULT, and renames the sample's entry point. */

#include <stdlib.h>

#include "onefold/plugin.h"

enum Fault { wrong_value, overrun, zero_dim, idle, changed_operand, error, crash, lax_composite, never_equal };
static const enum Fault fault = FAULT;

const OnefoldPlugin* sample_plugin(const OnefoldHost* host);
static const OnefoldPlugin* sample;

static OnefoldReason open_device(int32_t index, OnefoldLimits* limits, void** device) {
  const OnefoldReason reason = sample->open(index, limits, device);
  if (fault == zero_dim) limits->min_rank = 0;
  return reason;
}

/* The spare room keeps an overrun from harming the process. */
static void* allocate(void* device, size_t bytes) { return sample->allocate(device, bytes + sizeof(float)); }

static float* end_of(const OnefoldTensor* x) {
  int64_t size = 1;
  for (int axis = 0; axis < x->rank; ++axis) size *= x->shape[axis];
  return (float*)x->data + size;
}

static OnefoldReason supports(void* device, const OnefoldCall* call) {
  return call->op == ONEFOLD_OP_COMPOSITE ? NULL : sample->supports(device, call);
}

/* A vendor's relu for float32, which turns NaN into 0. */
static OnefoldReason lax_relu(void* device, const OnefoldTensor* out, const OnefoldTensor* x) {
  const float* from = x->data;
  for (float* to = out->data; to != end_of(out); ++to, ++from) {
    float value = 0;
    sample->download(device, &value, from, sizeof value);
    value = value > 0 ? value : 0;
    sample->upload(device, to, &value, sizeof value);
  }
  return NULL;
}

/* Most faults are in float32 exp alone, so that the tests can see other operators pass. */
static OnefoldReason run(void* device, const OnefoldCall* call) {
  const OnefoldTensor* out = call->outputs[0];
  if (fault == idle || (fault == zero_dim && out->rank == 0)) return NULL;
  if (call->op == ONEFOLD_OP_COMPOSITE) return lax_relu(device, out, call->inputs[0]);
  OnefoldCall altered = *call;
  if (fault == never_equal && call->op == ONEFOLD_OP_EQ) altered.op = ONEFOLD_OP_LT;
  const OnefoldReason reason = sample->run(device, &altered);
  if (call->op != ONEFOLD_OP_EXP) return reason;
  float last = 0;
  sample->download(device, &last, end_of(out) - 1, sizeof last);
  switch (fault) {
    case wrong_value: last *= 1 + 12 * 0x1p-23F; return sample->upload(device, end_of(out) - 1, &last, sizeof last);
    case overrun: return sample->upload(device, end_of(out), &last, sizeof last);
    case changed_operand: return sample->upload(device, call->inputs[0]->data, &last, sizeof last);
    case error: return "the \"exp\" unit\\core\tfailed";
    case crash: abort();
    default: return reason;
  }
}

const OnefoldPlugin* onefold_plugin(const OnefoldHost* host) {
  static const char* const composites[] = {"relu", NULL};
  static OnefoldPlugin plugin;
  sample = sample_plugin(host);
  plugin = *sample;
  plugin.name = "faulty";
  plugin.open = open_device;
  plugin.allocate = allocate;
  plugin.supports = supports;
  plugin.run = run;
  if (fault == lax_composite) plugin.composites = composites;
  return &plugin;
}
