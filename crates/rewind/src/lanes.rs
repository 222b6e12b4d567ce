//! Eight-lane arithmetic, and the choice of instructions for it.
//!
//! The kernel is written once, over [`Simd`]. Whatever decides a verdict uses no fused
//! multiply-add and no estimate, so every path rounds it alike; only the culls, which allow for
//! rounding, are fused. Whatever takes an `S` is `#[inline(always)]`: only code inlined into
//! [`with_simd!`] is compiled with AVX2.

use fearless_simd::{Simd, f32x4, f32x8, prelude::*};
use glam::{Vec3A, Vec4};

use crate::config::CodePath;

pub(crate) const LANES: usize = 8;

/// The instruction set in use. Holding a variant proves that the processor supports it.
#[derive(Clone, Copy, Debug)]
pub(crate) enum SimdBackend {
    #[cfg(target_arch = "x86_64")]
    Avx2(fearless_simd::Avx2),
    #[cfg(target_arch = "aarch64")]
    Neon(fearless_simd::Neon),
    Portable,
}

impl SimdBackend {
    pub(crate) fn choose(wanted: CodePath) -> Self {
        match wanted {
            #[cfg(target_arch = "x86_64")]
            CodePath::Fastest => {
                (fearless_simd::Level::new().as_avx2()).map_or(Self::Portable, Self::Avx2)
            }
            #[cfg(target_arch = "aarch64")]
            CodePath::Fastest => {
                (fearless_simd::Level::new().as_neon()).map_or(Self::Portable, Self::Neon)
            }
            _ => Self::Portable,
        }
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            #[cfg(target_arch = "x86_64")]
            Self::Avx2(_) => "avx2",
            #[cfg(target_arch = "aarch64")]
            Self::Neon(_) => "neon",
            Self::Portable => "portable",
        }
    }
}

/// Compiles `$body` once for each [`SimdBackend`], with `$simd` bound to its token, and runs one.
macro_rules! with_simd {
    ($path:expr, $simd:ident => $body:expr) => {
        match $path {
            #[cfg(target_arch = "x86_64")]
            $crate::lanes::SimdBackend::Avx2($simd) => fearless_simd::Simd::vectorize(
                $simd,
                #[inline(always)]
                || $body,
            ),
            #[cfg(target_arch = "aarch64")]
            $crate::lanes::SimdBackend::Neon($simd) => $crate::lanes::out_of_line(|| $body),
            $crate::lanes::SimdBackend::Portable => {
                let $simd = fearless_simd::Fallback::new();
                $crate::lanes::out_of_line(|| $body)
            }
        }
    };
}
pub(crate) use with_simd;

/// Keeps the portable path's large stack frame out of callers that take another.
#[inline(never)]
pub(crate) fn out_of_line<R>(body: impl FnOnce() -> R) -> R {
    body()
}

/// Eight points or directions.
#[derive(Clone, Copy)]
pub(crate) struct Vec3x8<S: Simd>(pub(crate) [f32x8<S>; 3]);

impl<S: Simd> Vec3x8<S> {
    #[inline(always)]
    pub(crate) fn splat(simd: S, v: Vec3A) -> Self {
        Self([
            f32x8::splat(simd, v.x),
            f32x8::splat(simd, v.y),
            f32x8::splat(simd, v.z),
        ])
    }

    #[inline(always)]
    pub(crate) fn load(simd: S, rows: &[[f32; LANES]; 3]) -> Self {
        Self([
            f32x8::load_array_ref(simd, &rows[0]),
            f32x8::load_array_ref(simd, &rows[1]),
            f32x8::load_array_ref(simd, &rows[2]),
        ])
    }

    #[inline(always)]
    pub(crate) fn plus(self, Self([x, y, z]): Self) -> Self {
        Self([self.0[0] + x, self.0[1] + y, self.0[2] + z])
    }

    #[inline(always)]
    pub(crate) fn minus(self, Self([x, y, z]): Self) -> Self {
        Self([self.0[0] - x, self.0[1] - y, self.0[2] - z])
    }

    #[inline(always)]
    pub(crate) fn times(self, factor: f32x8<S>) -> Self {
        Self([self.0[0] * factor, self.0[1] * factor, self.0[2] * factor])
    }

    /// Use this only for culling, because it rounds differently on each path.
    #[inline(always)]
    pub(crate) fn rough_dot(self, Self([x, y, z]): Self) -> f32x8<S> {
        self.0[0].mul_add(x, self.0[1].mul_add(y, self.0[2] * z))
    }

    #[inline(always)]
    pub(crate) fn dot(self, Self([x, y, z]): Self) -> f32x8<S> {
        self.0[0] * x + self.0[1] * y + self.0[2] * z
    }
}

/// The indices of a mask's set bits, lowest first.
#[derive(Clone, Copy)]
pub(crate) struct Bits(pub(crate) u64);

impl Iterator for Bits {
    type Item = usize;

    #[inline(always)]
    fn next(&mut self) -> Option<usize> {
        if self.0 == 0 {
            return None;
        }
        let index = self.0.trailing_zeros() as usize;
        self.0 &= self.0 - 1;
        Some(index)
    }
}

/// The reciprocal of a direction, kept finite so that a slab test never meets a NaN.
#[inline(always)]
pub(crate) fn finite_reciprocal(direction: Vec3A) -> Vec3A {
    const LARGE: Vec3A = Vec3A::splat(1e20);
    direction.recip().clamp(-LARGE, LARGE)
}

/// Two vectors side by side.
#[inline(always)]
pub(crate) fn joined<S: Simd>(simd: S, low: Vec4, high: Vec4) -> f32x8<S> {
    f32x4::load_array(simd, low.to_array()).combine(f32x4::load_array(simd, high.to_array()))
}

/// Transposes the low halves of four vectors, and their high halves.
#[inline(always)]
pub(crate) fn transpose<S: Simd>(simd: S, rows: [f32x8<S>; 4]) -> [f32x8<S>; 4] {
    let [a, b, c, d] = rows;
    let ((ac_low, ac_high), (bd_low, bd_high)) = (zip_halves(simd, a, c), zip_halves(simd, b, d));
    let ((x, y), (z, w)) = (
        zip_halves(simd, ac_low, bd_low),
        zip_halves(simd, ac_high, bd_high),
    );
    [x, y, z, w]
}

/// Interleaves the first two lanes of each half, and the last two.
#[inline(always)]
#[cfg_attr(not(target_arch = "x86_64"), allow(unused_variables))]
fn zip_halves<S: Simd>(simd: S, a: f32x8<S>, b: f32x8<S>) -> (f32x8<S>, f32x8<S>) {
    // AVX2 does both halves in one instruction, which fearless_simd has no word for.
    #[cfg(target_arch = "x86_64")]
    if let Some(avx2) = simd.level().as_avx2() {
        use std::arch::x86_64::{__m256, _mm256_unpackhi_ps, _mm256_unpacklo_ps};
        fearless_simd::kernel!(
            #[inline(always)]
            fn zip(_avx2: Avx2, a: __m256, b: __m256) -> (__m256, __m256) {
                (_mm256_unpacklo_ps(a, b), _mm256_unpackhi_ps(a, b))
            }
        );
        let (low, high) = zip(avx2, a.into(), b.into());
        return (low.simd_into(simd), high.simd_into(simd));
    }
    let ((a_low, a_high), (b_low, b_high)) = (a.split(), b.split());
    (
        a_low.zip_low(b_low).combine(a_high.zip_low(b_high)),
        a_low.zip_high(b_low).combine(a_high.zip_high(b_high)),
    )
}
