// The declarations of lagswarm_rewind.h, for C#. The header explains each field.

using System;
using System.Runtime.InteropServices;

namespace Lagswarm
{
    public enum Axis : uint { Y, Z, X }
    public enum ShapeKind : uint { Box, Sphere, Capsule }
    public enum View : uint { At, Present, Between }
    public enum VerdictKind : uint { Miss, Hit, Stale, Blocked, TooOld, Future, Invalid }
    [Flags] public enum PlayerFlags : uint { None = 0, Teleported = 1 }
    [Flags] public enum ShotFlags : uint { None = 0, HeadFirst = 1, Clamp = 2, Claimed = 4 }

    public struct Vec3
    {
        public float X, Y, Z;
        public Vec3(float x, float y, float z) { X = x; Y = y; Z = z; }
    }

    public struct Quat { public float X, Y, Z, W; }

    public struct Transform { public Vec3 Position; public Quat Rotation; }

    public struct Wall { public uint Size, Id; public Vec3 Center, Half; public Quat Rotation; }

    public struct Shape
    {
        public uint Size;
        public ShapeKind Kind;
        public IntPtr Name;
        public Vec3 Half;
        public float Radius, HalfLength;
        public Axis Axis;
    }

    public unsafe struct Rig { public uint Size, ShapeCount; public Shape* Shapes; public IntPtr Name; }

    public unsafe struct Config
    {
        public uint Size, RigCount;
        public Rig* Rigs;
        public IntPtr Head;
        public Wall* Walls;
        public uint WallCount, TickUs, HistoryUs, MaxRewindUs, Players, MovingWalls;
        public float UnitM;
        public Axis Up;
        public float Teleport;
        public uint Flags;
    }

    public unsafe struct Player
    {
        public uint Size, Id, Life, Rig;
        public float Scale;
        public PlayerFlags Flags;
        public Transform* Shapes;
        public uint ShapeCount, Reserved;
    }

    public unsafe struct Frame
    {
        public uint Size, PlayerCount;
        public ulong TimeUs;
        public Player* Players;
        public Wall* Walls;
        public uint WallCount, Flags;
    }

    public unsafe struct Shot
    {
        public uint Size, Shooter;
        public ulong Id, ViewUs, NewerUs;
        public uint* Claimed;
        public uint ClaimedCount;
        public View View;
        public float Fraction;
        public ShotFlags Flags;
        public Vec3 Origin;
        public float Range;
    }

    public struct Projectile
    {
        public uint Size, Steps;
        public float StepS, Radius;
        public Vec3 Velocity;
        public float Gravity;
    }

    public struct Verdict
    {
        public uint Size;
        public VerdictKind Kind;
        public ulong DepthUs;
        public uint Victim, Life, Rig, Shape;
        public float Distance;
        public uint Step, Clamped, Reserved;
    }

    public static unsafe class Native
    {
        const string Library = "lagswarm_rewind_c";

        [DllImport(Library)] public static extern IntPtr lagswarm_last_error();
        [DllImport(Library)] public static extern int lagswarm_history_new(Config* config, out IntPtr history);
        [DllImport(Library)] public static extern int lagswarm_history_free(IntPtr history);
        [DllImport(Library)] public static extern int lagswarm_record(IntPtr history, Frame* frame);
        [DllImport(Library)] public static extern int lagswarm_trace_end(IntPtr history);

        [DllImport(Library)]
        public static extern int lagswarm_trace_begin(IntPtr history, [MarshalAs(UnmanagedType.LPUTF8Str)] string path);

        [DllImport(Library)]
        public static extern int lagswarm_judge_ray(IntPtr history, Shot* shot, Vec3* direction, Verdict* verdict);

        [DllImport(Library)]
        public static extern int lagswarm_judge_pellets(
            IntPtr history, Shot* shot, Vec3* directions, uint count, Verdict* verdicts);

        [DllImport(Library)]
        public static extern int lagswarm_judge_projectile(
            IntPtr history, Shot* shot, Projectile* projectile, Verdict* verdict);

        public static void Check(int status)
        {
            if (status != 0) throw new InvalidOperationException(Marshal.PtrToStringUTF8(lagswarm_last_error()));
        }
    }
}
