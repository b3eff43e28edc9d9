/* Stands in for the Crazyflie firmware's headers: only the names that the controller uses, with
 * the firmware's units. */
#pragma once
#include <stdbool.h>
#include <stdint.h>

#define THRUST_MAX 0.12f
#define RATE_DO_EXECUTE(hz, step) ((step) % (1000 / (hz)) == 0)

typedef uint32_t stabilizerStep_t;
typedef enum { modeDisable, modeAbs, modeVelocity } stab_mode_t;
enum { controlModeForce = 2 };
enum { StateEstimatorTypeComplementary = 1 };
typedef struct { float x, y, z; } vector_t;
typedef struct { float x, y, z, w; } quaternion_t;
typedef struct { float yaw; } attitude_t; /* degrees */

typedef struct { vector_t gyro; /* degrees per second */ } sensorData_t;
typedef struct { vector_t position, velocity; quaternion_t attitudeQuaternion; } state_t;
typedef struct { float normalizedForces[4]; int controlMode; } control_t;
typedef struct {
  vector_t position, velocity, acceleration;
  quaternion_t attitudeQuaternion;
  attitude_t attitude, attitudeRate;
  struct { stab_mode_t x, y, z, yaw, quat; } mode;
  bool velocity_body;
} setpoint_t;

/* The test sets these. */
int armed, can_fly, flying, estimator, silence_ms;

static inline bool supervisorIsArmed(void) { return armed; }
static inline bool supervisorCanFly(void) { return can_fly; }
static inline bool supervisorIsFlying(void) { return flying; }
static inline int stateEstimatorGetType(void) { return estimator; }
static inline uint32_t commanderGetInactivityTime(void) { return silence_ms; }
