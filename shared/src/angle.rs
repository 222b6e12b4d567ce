//! Angles in 65,536ths of a turn, with a sine that gives the same bits on every machine.

use glam::Vec3;

/// A quarter of a turn.
pub(crate) const QUARTER: i32 = 16_384;
/// The value that [`sin`] returns for a quarter turn, which stands for 1.
pub const ONE: i32 = 65_536;

/// The sine, in 65,536ths. Any angle is taken modulo a turn.
#[inline]
pub fn sin(angle: i32) -> i32 {
    let wrapped = i64::from(angle as i16);
    let z = 4 * wrapped.abs().min(32_768 - wrapped.abs());
    let square = (z * z) >> 16;
    let mut series = 5206 - ((284 * square) >> 16);
    series = 42_329 - ((series * square) >> 16);
    series = 102_943 - ((series * square) >> 16);
    (((series * z) >> 16) * wrapped.signum()) as i32
}

/// The cosine, in 65,536ths.
#[inline]
pub fn cos(angle: i32) -> i32 {
    sin(angle.wrapping_add(QUARTER))
}

/// The sine and cosine as floats.
#[inline]
pub(crate) fn sin_cos(angle: i32) -> (f32, f32) {
    let scale = 1.0 / ONE as f32;
    (sin(angle) as f32 * scale, cos(angle) as f32 * scale)
}

/// The unit vector of an aim. Yaw 0 faces +Z and a quarter turn faces +X; pitch is upward.
#[inline]
pub fn direction(yaw: u16, pitch: i16) -> Vec3 {
    let (sin_yaw, cos_yaw) = sin_cos(yaw.into());
    let (sin_pitch, cos_pitch) = sin_cos(pitch.into());
    Vec3::new(sin_yaw * cos_pitch, sin_pitch, cos_yaw * cos_pitch).normalize()
}

/// The yaw and pitch that point along `offset`. They are the same on every system, where each
/// system's own `atan2` rounds in its own way.
pub fn aim_along(offset: Vec3) -> (u16, i16) {
    let units = |radians: f32| (radians * (32_768.0 / std::f32::consts::PI)) as i32;
    let level = (offset.x * offset.x + offset.z * offset.z).sqrt();
    (
        units(libm::atan2f(offset.x, offset.z)) as u16,
        units(libm::atan2f(offset.y, level)) as i16,
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_sine_is_close_at_every_angle() {
        for angle in -65_536..=65_536 {
            let exact = (f64::from(angle) * std::f64::consts::TAU / 65_536.0).sin();
            assert!(
                (f64::from(sin(angle)) - exact * 65_536.0).abs() < 4.0,
                "{angle}"
            );
        }
    }

    #[test]
    fn aiming_along_an_offset_points_at_it() {
        for offset in [Vec3::new(3.0, 1.0, -8.0), Vec3::new(-5.0, -2.0, 0.5)] {
            let (yaw, pitch) = aim_along(offset);
            assert!(direction(yaw, pitch).distance(offset.normalize()) < 3e-4);
        }
    }
}
