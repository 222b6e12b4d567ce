// A tiny match in centimetres with Z up, as in Unreal. It writes a trace to the path that it is
// given, and exits with 1 if a verdict is not the one that the shooter expects.

#include <cmath>
#include <cstdio>
#include <cstdlib>

#include "lagswarm_rewind.h"

namespace {

constexpr uint32_t kTickUs = 16667;
constexpr uint32_t kShooter = 1, kRunner = 2;
constexpr uint32_t kHead = 0, kTrunk = 1;
constexpr LagswarmVec3 kEye{0, 0, 170};

template <typename T>
T Blank() {
    T value{};
    value.size = sizeof value;
    return value;
}

void Check(LagswarmStatus status) {
    if (status != LAGSWARM_OK) {
        std::fprintf(stderr, "lagswarm: %s\n", lagswarm_last_error());
        std::exit(2);
    }
}

// The runner crosses the shooter's view at 600 cm/s, 20 m away.
float RunnerY(uint64_t time_us) { return -300 + 600 * static_cast<float>(time_us) / 1e6f; }

// The engine's own level is one wall, at x = 3000. A real engine would trace its world here.
float DistanceToLevel(LagswarmVec3 origin, LagswarmVec3 direction) {
    const float length = std::hypot(direction.x, direction.y, direction.z);
    return direction.x > 0 ? (3000 - origin.x) * length / direction.x : 100000;
}

LagswarmHistory* MakeHistory() {
    LagswarmShape shapes[] = {Blank<LagswarmShape>(), Blank<LagswarmShape>()};
    shapes[kHead].name = "head";
    shapes[kHead].kind = LAGSWARM_SHAPE_SPHERE;
    shapes[kHead].radius = 12;
    shapes[kTrunk].name = "trunk";
    shapes[kTrunk].kind = LAGSWARM_SHAPE_CAPSULE;
    shapes[kTrunk].radius = 22;
    shapes[kTrunk].half_length = 55;
    shapes[kTrunk].axis = LAGSWARM_AXIS_Z;

    auto rig = Blank<LagswarmRig>();
    rig.name = "soldier";
    rig.shapes = shapes;
    rig.shape_count = 2;

    auto config = Blank<LagswarmConfig>();
    config.rigs = &rig;
    config.rig_count = 1;
    config.tick_us = kTickUs;
    config.moving_walls = 1;
    config.unit_m = 0.01f;
    config.up = LAGSWARM_AXIS_Z;

    LagswarmHistory* history = nullptr;
    Check(lagswarm_history_new(&config, &history));
    return history;
}

void Record(LagswarmHistory* history, uint64_t now_us) {
    const float y = RunnerY(now_us);
    const LagswarmTransform pose[] = {{{2000, y, 170}, {0, 0, 0, 1}}, {{2000, y, 80}, {0, 0, 0, 1}}};
    auto runner = Blank<LagswarmPlayer>();
    runner.id = kRunner;
    runner.shapes = pose;
    runner.shape_count = 2;

    // A shutter comes down between the two, and covers the runner from 1.2 s on.
    auto shutter = Blank<LagswarmWall>();
    shutter.center = {1000, 0, std::fmax(150.f, 620 - 250 * static_cast<float>(now_us) / 1e6f)};
    shutter.half = {5, 1000, 150};

    auto frame = Blank<LagswarmFrame>();
    frame.time_us = now_us;
    frame.players = &runner;
    frame.player_count = 1;
    frame.walls = &shutter;
    frame.wall_count = 1;
    Check(lagswarm_record(history, &frame));
}

LagswarmShot Shot(uint64_t seen_us) {
    static uint64_t shots = 0;
    auto shot = Blank<LagswarmShot>();
    shot.id = ++shots;
    shot.shooter = kShooter;
    shot.view_us = seen_us;
    shot.origin = kEye;
    return shot;
}

bool Expect(const char* what, const LagswarmVerdict& verdict, uint32_t kind, uint32_t shape = 0) {
    std::printf("%s: kind %u, victim %u, shape %u, at %.1f cm\n", what, verdict.kind, verdict.victim,
                verdict.shape, static_cast<double>(verdict.distance));
    return verdict.kind == kind && verdict.shape == shape;
}

// A ray at where the head was at `aimed_us`, judged at `seen_us`.
LagswarmVerdict Rifle(const LagswarmHistory* history, uint64_t aimed_us, uint64_t seen_us) {
    const LagswarmVec3 direction{2000, RunnerY(aimed_us), 0};
    auto shot = Shot(seen_us);
    shot.range = DistanceToLevel(shot.origin, direction);
    auto verdict = Blank<LagswarmVerdict>();
    Check(lagswarm_judge_ray(history, &shot, &direction, &verdict));
    return verdict;
}

bool Shotgun(const LagswarmHistory* history, uint64_t seen_us) {
    const float y = RunnerY(seen_us);
    const LagswarmVec3 directions[] = {{2000, y, -80}, {2000, y + 60, -80}};
    auto shot = Shot(seen_us);
    shot.range = 2500;
    LagswarmVerdict verdicts[] = {Blank<LagswarmVerdict>(), Blank<LagswarmVerdict>()};
    Check(lagswarm_judge_pellets(history, &shot, directions, 2, verdicts));
    return Expect("first pellet", verdicts[0], LAGSWARM_HIT, kTrunk) &&
           Expect("second pellet", verdicts[1], LAGSWARM_MISS);
}

// It flies for 0.4 s, and drops from the head's height to the trunk's.
bool Grenade(const LagswarmHistory* history, uint64_t fired_us) {
    auto grenade = Blank<LagswarmProjectile>();
    grenade.steps = 26;
    grenade.step_s = kTickUs / 1e6f;
    grenade.radius = 5;
    grenade.velocity = {5000, RunnerY(fired_us + 400000) / 0.4f, 0};
    grenade.gravity = 980;
    const auto shot = Shot(fired_us);
    auto verdict = Blank<LagswarmVerdict>();
    Check(lagswarm_judge_projectile(history, &shot, &grenade, &verdict));
    return Expect("grenade", verdict, LAGSWARM_HIT, kTrunk);
}

}  // namespace

int main(int argc, char** argv) {
    if (argc != 2) {
        std::fprintf(stderr, "usage: %s TRACE\n", argv[0]);
        return 2;
    }
    LagswarmHistory* history = MakeHistory();
    Check(lagswarm_trace_begin(history, argv[1]));
    bool right = true;
    for (uint64_t tick = 0; tick <= 100; tick++) {
        const uint64_t now_us = tick * kTickUs;
        Record(history, now_us);
        const uint64_t seen_us = now_us - 140000;
        if (tick == 50) {
            right &= Expect("rifle, as seen", Rifle(history, seen_us, seen_us), LAGSWARM_HIT, kHead);
            right &= Expect("rifle, with no rewind", Rifle(history, seen_us, now_us), LAGSWARM_MISS);
            right &= Shotgun(history, seen_us);
            right &= Grenade(history, now_us - 500000);
        }
        if (tick == 100) {
            right &= Expect("rifle, at the shutter", Rifle(history, seen_us, seen_us), LAGSWARM_BLOCKED);
        }
    }
    Check(lagswarm_history_free(history));
    return right ? 0 : 1;
}
