/* lagswarm's rewind: a history of hitboxes, and shots judged against the past.
 * This file is generated from the Rust source. The manual's docs/rewind-c.md explains it.
 *
 * Start each struct as all zeros, and set its `size` to its sizeof. Zero is the default for every
 * field, so a program keeps working when later versions add fields. A pointer must be null or
 * valid for the length of the call; the library keeps none. */

#ifndef LAGSWARM_REWIND_H
#define LAGSWARM_REWIND_H

#include <stdint.h>

// A box, which uses `half`.
#define LAGSWARM_SHAPE_BOX 0

// A sphere, which uses `radius`.
#define LAGSWARM_SHAPE_SPHERE 1

// A capsule, which uses `radius`, `half_length` and `axis`.
#define LAGSWARM_SHAPE_CAPSULE 2

// `teleport` also applies to the two frames of a view, however far apart they are.
#define LAGSWARM_CONFIG_TELEPORT_PER_VIEW 1

// This pose is not to be blended with any before it.
#define LAGSWARM_PLAYER_TELEPORTED 1

// The shooter saw the time `view_us`. This is the default.
#define LAGSWARM_VIEW_AT 0

// The shot is judged at the newest frame.
#define LAGSWARM_VIEW_PRESENT 1

// The shooter saw a blend of the frames at `view_us` and `newer_us`, by `fraction`.
#define LAGSWARM_VIEW_BETWEEN 2

// The configuration's `head` wins if it lies anywhere on the victim's part of the path.
#define LAGSWARM_SHOT_HEAD_FIRST 1

// A view beyond the rewind limit is judged at the limit.
#define LAGSWARM_SHOT_CLAMP 2

// Only the players in `claimed` can be hit.
#define LAGSWARM_SHOT_CLAIMED 4

// It met nothing.
#define LAGSWARM_MISS 0

// It met a player who is still living that life.
#define LAGSWARM_HIT 1

// It stopped at a player who has since died, respawned or left, and harms nobody.
#define LAGSWARM_STALE 2

// It met a wall before any player.
#define LAGSWARM_BLOCKED 3

// Its view is past the rewind limit, or before the oldest frame.
#define LAGSWARM_TOO_OLD 4

// Its view is more than a tick after the newest frame.
#define LAGSWARM_FUTURE 5

// It has no direction, or a number that is not finite or is out of range.
#define LAGSWARM_INVALID 6

// The Y axis, which is the default.
#define LAGSWARM_AXIS_Y 0

// The Z axis.
#define LAGSWARM_AXIS_Z 1

// The X axis.
#define LAGSWARM_AXIS_X 2

// One match's history. Many threads may judge shots at once; any other call needs it alone.
typedef struct LagswarmHistory LagswarmHistory;

// What a call gives: `LAGSWARM_OK`, or one of the `LAGSWARM_ERROR_` codes.
typedef int32_t LagswarmStatus;

// A point or a direction, in the game's unit. It never grows.
typedef struct {
  float x;
  float y;
  float z;
} LagswarmVec3;

// One hitbox of a rig, centred on its own origin.
typedef struct {
  // The size of this struct.
  uint32_t size;
  // One of the `LAGSWARM_SHAPE_` constants.
  uint32_t kind;
  // Its name in a trace, in UTF-8. The default is its index.
  const char *name;
  // Half a box's size.
  LagswarmVec3 half;
  // A sphere's or a capsule's radius.
  float radius;
  // Half the distance between the centres of a capsule's caps.
  float half_length;
  // The shape's own axis along which a capsule lies: one of the `LAGSWARM_AXIS_` constants.
  uint32_t axis;
} LagswarmShape;

// The shapes of one kind of player.
typedef struct {
  // The size of this struct.
  uint32_t size;
  // From 1 to 64.
  uint32_t shape_count;
  // The shapes.
  const LagswarmShape *shapes;
  // Its name in a trace, in UTF-8. The default is its index.
  const char *name;
} LagswarmRig;

// A quaternion, of any length but zero. It never grows.
typedef struct {
  float x;
  float y;
  float z;
  float w;
} LagswarmQuat;

// A box that stops shots.
typedef struct {
  // The size of this struct.
  uint32_t size;
  // In a frame, the wall blends with the one of the same id in other frames.
  uint32_t id;
  // Its centre.
  LagswarmVec3 center;
  // Half its size.
  LagswarmVec3 half;
  // From the wall's axes to the world's. All zeros mean no rotation.
  LagswarmQuat rotation;
} LagswarmWall;

// What a history is made with. Every length is in the game's unit.
typedef struct {
  // The size of this struct.
  uint32_t size;
  // From 1 to 100.
  uint32_t rig_count;
  // The rigs, which players name by index.
  const LagswarmRig *rigs;
  // The name of the shape that `LAGSWARM_SHOT_HEAD_FIRST` prefers, in each rig that has it.
  const char *head;
  // The walls that never move.
  const LagswarmWall *walls;
  // How many there are.
  uint32_t wall_count;
  // The usual time between frames, in microseconds. The default is 16,667.
  uint32_t tick_us;
  // How long frames are kept. The default is 4 s.
  uint32_t history_us;
  // How far back a shot may reach. The default is 500 ms.
  uint32_t max_rewind_us;
  // How many players to make room for; more allocate as they come. The default is 64.
  uint32_t players;
  // The same for walls that move.
  uint32_t moving_walls;
  // The game's unit, in metres. The default is 1.
  float unit_m;
  // The axis against gravity: one of the `LAGSWARM_AXIS_` constants.
  uint32_t up;
  // A first shape that moves further between two frames is not blended. The default is 3 m.
  float teleport;
  // Any of the `LAGSWARM_CONFIG_` flags.
  uint32_t flags;
} LagswarmConfig;

// Where one shape is. It never grows.
typedef struct {
  // The shape's centre.
  LagswarmVec3 position;
  // From the shape's axes to the world's.
  LagswarmQuat rotation;
} LagswarmTransform;

// One living player in a frame.
typedef struct {
  // The size of this struct.
  uint32_t size;
  // Any number that no other player in the frame has.
  uint32_t id;
  // It must change at each respawn.
  uint32_t life;
  // The index of the player's rig.
  uint32_t rig;
  // Multiplies the sizes of the shapes, but not their positions. The default is 1.
  float scale;
  // Any of the `LAGSWARM_PLAYER_` flags.
  uint32_t flags;
  // A transform for each shape of the rig.
  const LagswarmTransform *shapes;
  // How many there are.
  uint32_t shape_count;
  // It must be 0.
  uint32_t reserved;
} LagswarmPlayer;

// Everything that can be hit at one moment.
typedef struct {
  // The size of this struct.
  uint32_t size;
  // The number of players.
  uint32_t player_count;
  // Later than the frame before, and below 2^62.
  uint64_t time_us;
  // Leave out those who are dead or gone.
  const LagswarmPlayer *players;
  // The walls that move, such as doors.
  const LagswarmWall *walls;
  // How many there are.
  uint32_t wall_count;
  // It must be 0.
  uint32_t flags;
} LagswarmFrame;

// What every kind of shot has.
typedef struct {
  // The size of this struct.
  uint32_t size;
  // The player who fired, whose shapes the shot passes through.
  uint32_t shooter;
  // Its id in a trace.
  uint64_t id;
  // The time that the shooter saw, or that of the older frame.
  uint64_t view_us;
  // The time of the newer frame, for `LAGSWARM_VIEW_BETWEEN`.
  uint64_t newer_us;
  // The ids that `LAGSWARM_SHOT_CLAIMED` allows.
  const uint32_t *claimed;
  // How many there are.
  uint32_t claimed_count;
  // One of the `LAGSWARM_VIEW_` constants.
  uint32_t view;
  // From 0 at the older frame to 1 at the newer.
  float fraction;
  // Any of the `LAGSWARM_SHOT_` flags.
  uint32_t flags;
  // Where it starts.
  LagswarmVec3 origin;
  // How far a ray or a pellet goes. To keep your own level, give the distance to its first wall.
  float range;
} LagswarmShot;

// What became of a ray, a pellet or a projectile. Set `size` before the call.
typedef struct {
  // The size of this struct. In an array, only the first one needs it.
  uint32_t size;
  // `LAGSWARM_HIT`, `LAGSWARM_MISS` or another of those constants.
  uint32_t kind;
  // The time from the moment judged to the newest frame.
  uint64_t depth_us;
  // The player's id, for a hit or a stale shot.
  uint32_t victim;
  // The life that the victim was living.
  uint32_t life;
  // The index of the victim's rig.
  uint32_t rig;
  // The shape's index in that rig.
  uint32_t shape;
  // The distance along the path, to the victim or the wall.
  float distance;
  // The step, from 0, in which a projectile ended.
  uint32_t step;
  // 1 if it was judged at the rewind limit.
  uint32_t clamped;
  // It is 0.
  uint32_t reserved;
} LagswarmVerdict;

// A sphere in flight. Each step takes gravity from its velocity, and then moves it.
typedef struct {
  // The size of this struct.
  uint32_t size;
  // From 1 to 10,000. The first is seen at the shot's view, and each later one `step_s` later.
  uint32_t steps;
  // The length of a step, in seconds: above 0, and up to 10.
  float step_s;
  // The sphere's radius.
  float radius;
  // The distance that it covers in a second.
  LagswarmVec3 velocity;
  // Its downward acceleration.
  float gravity;
} LagswarmProjectile;

// The call did its work.
#define LAGSWARM_OK 0

// A pointer, a `size`, a count or a constant is wrong.
#define LAGSWARM_ERROR_ARGUMENT 1

// The configuration is out of range.
#define LAGSWARM_ERROR_CONFIG 2

// The frame, or a player or wall in it, was refused.
#define LAGSWARM_ERROR_RECORD 3

// The trace cannot be written.
#define LAGSWARM_ERROR_TRACE 4

// The library has a bug. Free the history, and report the message.
#define LAGSWARM_ERROR_INTERNAL 5

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// The message of the last error on this thread, in UTF-8. It lasts until the thread's next error.
const char *lagswarm_last_error(void);

// Makes a history, and stores it in `history`. On an error it stores null.
//
// # Safety
// Each pointer is null or valid.
LagswarmStatus lagswarm_history_new(const LagswarmConfig *config, LagswarmHistory **history);

// Frees a history. It ends a trace as `lagswarm_trace_end` does, and frees even if that fails.
//
// # Safety
// `history` is null, or came from `lagswarm_history_new` and is not used again.
LagswarmStatus lagswarm_history_free(LagswarmHistory *history);

// Records a frame. If a player or a wall is refused, the rest is kept, and the error is the first.
//
// # Safety
// Each pointer is null or valid.
LagswarmStatus lagswarm_record(LagswarmHistory *history, const LagswarmFrame *frame);

// Starts writing every frame and shot to a trace, for `lagswarm replay`. Call it before the first
// frame. `path` is in UTF-8, and no file may be there yet. Another thread does the writing.
//
// # Safety
// Each pointer is null or valid.
LagswarmStatus lagswarm_trace_begin(LagswarmHistory *history, const char *path);

// Writes the rest of the trace, if there is one, and says whether all of it was written.
//
// # Safety
// `history` is null or valid.
LagswarmStatus lagswarm_trace_end(LagswarmHistory *history);

// Judges one ray. `direction` may have any length.
//
// # Safety
// Each pointer is null or valid.
LagswarmStatus lagswarm_judge_ray(const LagswarmHistory *history,
                                  const LagswarmShot *shot,
                                  const LagswarmVec3 *direction,
                                  LagswarmVerdict *verdict);

// Judges from 1 to 1,024 rays from one origin, and fills a verdict for each.
//
// # Safety
// Each pointer is null or valid, and both arrays have `count` items.
LagswarmStatus lagswarm_judge_pellets(const LagswarmHistory *history,
                                      const LagswarmShot *shot,
                                      const LagswarmVec3 *directions,
                                      uint32_t count,
                                      LagswarmVerdict *verdicts);

// Flies a projectile until it meets something or its steps are over. The rewind limit applies to
// its last step. Its view cannot be `LAGSWARM_VIEW_BETWEEN`.
//
// # Safety
// Each pointer is null or valid.
LagswarmStatus lagswarm_judge_projectile(const LagswarmHistory *history,
                                         const LagswarmShot *shot,
                                         const LagswarmProjectile *projectile,
                                         LagswarmVerdict *verdict);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* LAGSWARM_REWIND_H */
