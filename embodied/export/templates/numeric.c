#include "policy.h"

#include <math.h>
#include <string.h>

{% for name, values in program.arrays.items() %}
static const float {{ name }}[{{ values | length }}] = {{ values | braces }};
{% endfor %}

/* Without this, a strict C99 build multiplies and adds in two instructions. */
#ifdef __FP_FAST_FMAF
#define MULTIPLY_ADD(a, b, c) __builtin_fmaf(a, b, c)
#else
#define MULTIPLY_ADD(a, b, c) ((a) * (b) + (c))
#endif

/* By the bits, since -ffast-math would remove a comparison. */
static int all_finite(const float *values, int count) {
  for (int i = 0; i < count; i++) {
    uint32_t bits;
    memcpy(&bits, values + i, sizeof bits);
    if ((bits & 0x7f800000u) == 0x7f800000u) return 0;
  }
  return 1;
}

static int all_close(const float *values, const float *expected, const float *allowed, int count) {
  for (int i = 0; i < count; i++) {
    if (fabsf(values[i] - expected[i]) > allowed[i]) return 0;
  }
  return all_finite(values, count);
}

static inline float clamp(float x, float low, float high) {
  const float raised = x > low ? x : low;
  return raised < high ? raised : high;
}

{% if uses("sine") %}
/* sin(x + 2 pi turns). The C library's takes kilobytes of flash. */
static float sine(float x, float turns) {
  turns = clamp(x * 0.159154943f, -1e9f, 1e9f) + turns;
  turns -= (float)(int32_t)turns;
  if (fabsf(turns) > 0.5f) turns -= turns > 0.0f ? 1.0f : -1.0f;
  if (fabsf(turns) > 0.25f) turns = (turns > 0.0f ? 0.5f : -0.5f) - turns;
  const float angle = 6.28318531f * turns, square = angle * angle;
  float series = 1.0f;
  for (int n = 11; n > 1; n -= 2) series = 1.0f - series * square / (float)(n * (n - 1));
  return angle * series;
}

{% endif %}
{% if uses("normalise") %}
static void normalise(const float *in, float *out, int size, float epsilon) {
  float mean = 0.0f, variance = 0.0f;
  for (int i = 0; i < size; i++) mean += in[i];
  mean /= (float)size;
  for (int i = 0; i < size; i++) variance += (in[i] - mean) * (in[i] - mean);
  const float scale = 1.0f / sqrtf(variance / (float)size + epsilon);
  for (int i = 0; i < size; i++) out[i] = (in[i] - mean) * scale;
}

{% endif %}
/* Outputs come in groups of {{ group }}: their biases, then their weights for each input in turn. */
static void dense(const float *w, const float *in, int inputs, float *out, int outputs) {
  for (const float *last = out + outputs; out < last; out += {{ group }}) {
{% for k in range(group) %}
    float sum{{ k }} = w[{{ k }}];
{% endfor %}
    w += {{ group }};
    for (const float *x = in; x != in + inputs; w += {{ group }}) {
      const float value = *x++;
{% for k in range(group) %}
      sum{{ k }} = MULTIPLY_ADD(w[{{ k }}], value, sum{{ k }});
{% endfor %}
    }
{% for k in range(group) %}
    out[{{ k }}] = sum{{ k }};
{% endfor %}
  }
}
