// A tiny match in metres with Y up, as in Unity. It writes a trace to the path that it is given,
// and exits with 1 if a verdict is not the one that the shooter expects.

using System;
using System.Runtime.InteropServices;
using Lagswarm;
using static Lagswarm.Native;

static unsafe class Program
{
    const uint TickUs = 20000, Shooter = 1, Runner = 2, Head = 0, Trunk = 1;
    // The runner is half as large again as the rig, and takes a portal at this time.
    const float Scale = 1.5f;
    const ulong PortalUs = 1000000;

    static ulong shots;
    static bool right = true;

    static float RunnerX(ulong timeUs) => 5 * (timeUs / 1e6f) + (timeUs < PortalUs ? 0 : 2);

    static IntPtr MakeHistory()
    {
        IntPtr head = Marshal.StringToCoTaskMemUTF8("head"), trunk = Marshal.StringToCoTaskMemUTF8("trunk");
        var size = (uint)sizeof(Shape);
        Shape* shapes = stackalloc Shape[2];
        shapes[Head] = new Shape { Size = size, Name = head, Kind = ShapeKind.Sphere, Radius = 0.12f };
        shapes[Trunk] = new Shape
        {
            Size = size, Name = trunk, Kind = ShapeKind.Capsule, Radius = 0.22f, HalfLength = 0.55f,
        };
        var rig = new Rig { Size = (uint)sizeof(Rig), Shapes = shapes, ShapeCount = 2 };
        var crate = new Wall { Size = (uint)sizeof(Wall), Center = new Vec3(-4, 1, 10), Half = new Vec3(1, 1, 1) };
        var config = new Config
        {
            Size = (uint)sizeof(Config), Rigs = &rig, RigCount = 1, Walls = &crate, WallCount = 1, TickUs = TickUs,
        };
        IntPtr history;
        int status = lagswarm_history_new(&config, out history);
        Marshal.FreeCoTaskMem(head);
        Marshal.FreeCoTaskMem(trunk);
        Check(status);
        return history;
    }

    static void Record(IntPtr history, ulong nowUs)
    {
        var upright = new Quat { W = 1 };
        Transform* pose = stackalloc Transform[2];
        pose[Head] = new Transform { Position = new Vec3(RunnerX(nowUs), 1.7f * Scale, 20), Rotation = upright };
        pose[Trunk] = new Transform { Position = new Vec3(RunnerX(nowUs), 0.8f * Scale, 20), Rotation = upright };
        var runner = new Player
        {
            Size = (uint)sizeof(Player), Id = Runner, Scale = Scale, Shapes = pose, ShapeCount = 2,
            Flags = nowUs == PortalUs ? PlayerFlags.Teleported : PlayerFlags.None,
        };
        var frame = new Frame { Size = (uint)sizeof(Frame), TimeUs = nowUs, Players = &runner, PlayerCount = 1 };
        Check(lagswarm_record(history, &frame));
    }

    static Shot ShotAt(ulong seenUs) => new Shot
    {
        Size = (uint)sizeof(Shot), Id = ++shots, Shooter = Shooter, ViewUs = seenUs,
        Origin = new Vec3(0, 1.7f, 0), Range = 200,
    };

    static void Expect(string what, Verdict verdict, VerdictKind kind, uint shape = 0)
    {
        Console.WriteLine($"{what}: {verdict.Kind}, victim {verdict.Victim}, shape {verdict.Shape}, at {verdict.Distance:F2} m");
        right &= verdict.Kind == kind && verdict.Shape == shape;
    }

    static Verdict Rifle(IntPtr history, ulong aimedUs, ulong seenUs)
    {
        var shot = ShotAt(seenUs);
        var direction = new Vec3(RunnerX(aimedUs), 1.7f * Scale - shot.Origin.Y, 20);
        var verdict = new Verdict { Size = (uint)sizeof(Verdict) };
        Check(lagswarm_judge_ray(history, &shot, &direction, &verdict));
        return verdict;
    }

    static void Shotgun(IntPtr history, ulong seenUs)
    {
        var shot = ShotAt(seenUs);
        Vec3* directions = stackalloc Vec3[2];
        directions[0] = new Vec3(RunnerX(seenUs), -0.5f, 20);
        directions[1] = new Vec3(-4, -0.5f, 10);
        Verdict* verdicts = stackalloc Verdict[2];
        verdicts[0].Size = (uint)sizeof(Verdict);
        Check(lagswarm_judge_pellets(history, &shot, directions, 2, verdicts));
        Expect("first pellet", verdicts[0], VerdictKind.Hit, Trunk);
        Expect("second pellet", verdicts[1], VerdictKind.Blocked);
    }

    static void Grenade(IntPtr history, ulong firedUs)
    {
        var shot = ShotAt(firedUs);
        var grenade = new Projectile
        {
            Size = (uint)sizeof(Projectile), Steps = 21, StepS = TickUs / 1e6f, Radius = 0.05f,
            Velocity = new Vec3(RunnerX(firedUs + 400000) / 0.4f, 0, 50), Gravity = 9.8f,
        };
        var verdict = new Verdict { Size = (uint)sizeof(Verdict) };
        Check(lagswarm_judge_projectile(history, &shot, &grenade, &verdict));
        Expect("grenade", verdict, VerdictKind.Hit, Trunk);
    }

    static int Main(string[] args)
    {
        if (args.Length != 1)
        {
            Console.Error.WriteLine("usage: match.exe TRACE");
            return 2;
        }
        IntPtr history = MakeHistory();
        Check(lagswarm_trace_begin(history, args[0]));
        for (ulong nowUs = 0; nowUs <= 1100000; nowUs += TickUs)
        {
            Record(history, nowUs);
            if (nowUs != 800000) continue;
            ulong seenUs = nowUs - 130000;
            Expect("rifle, as seen", Rifle(history, seenUs, seenUs), VerdictKind.Hit, Head);
            Expect("rifle, with no rewind", Rifle(history, seenUs, nowUs), VerdictKind.Miss);
            Shotgun(history, seenUs);
            Grenade(history, nowUs - 500000);
        }
        // Nobody slides through a portal: until the marked frame, the runner stays before it.
        Expect("rifle, at the portal", Rifle(history, PortalUs - TickUs, PortalUs - 5000), VerdictKind.Hit, Head);
        Check(lagswarm_history_free(history));
        return right ? 0 : 1;
    }
}
