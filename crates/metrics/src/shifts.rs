//! How many verdicts are right at each shift of the shooter's screen.
//!
//! Run folders store these counts by index, so the shifts never change.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// The earliest shift. A positive one is later than the screen.
pub const FIRST_SHIFT_MS: f64 = -300.0;
/// The distance between two shifts.
pub const SHIFT_STEP_MS: f64 = 10.0;
/// How many shifts there are.
pub const SHIFTS: usize = 101;
/// The latest shift.
pub const LAST_SHIFT_MS: f64 = shift_ms(SHIFTS - 1);
/// The index of the screen itself.
pub const NO_SHIFT: usize = (-FIRST_SHIFT_MS / SHIFT_STEP_MS) as usize;

/// The shift with this index.
pub const fn shift_ms(index: usize) -> f64 {
    FIRST_SHIFT_MS + SHIFT_STEP_MS * index as f64
}

/// Some of the shifts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ShiftSet(u128);

impl ShiftSet {
    /// Adds the shift with this index.
    pub fn insert(&mut self, index: usize) {
        self.0 |= 1 << index;
    }

    /// The shift nearest to 0.
    pub fn least_ms(self) -> Option<f64> {
        let nearest = self.indices().min_by_key(|index| index.abs_diff(NO_SHIFT));
        nearest.map(shift_ms)
    }

    fn indices(self) -> impl Iterator<Item = usize> {
        (0..SHIFTS).filter(move |index| self.0 >> index & 1 == 1)
    }
}

/// One shot that was traced at every shift.
#[derive(Clone, Copy, Debug)]
pub struct RetracedShot {
    /// Whether it hit on the shooter's screen.
    pub was_seen_to_hit: bool,
    /// Whether the server said that it hit.
    pub is_hit: bool,
    /// The shifts at which the server was right.
    pub agreeing: ShiftSet,
    /// The shooter's interpolation delay.
    pub interpolation: Duration,
}

/// The agreement of some shots at each shift.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct AgreementCurve {
    /// How many shots were retraced.
    pub shots: u64,
    /// Those whose verdict is right at no shift.
    pub unexplained: u64,
    /// Those whose verdict is right, by the index of the shift. It is empty without shots.
    agreeing: Vec<u64>,
}

impl AgreementCurve {
    /// How many verdicts are right at the shift with this index.
    pub fn agreeing(&self, index: usize) -> u64 {
        self.agreeing.get(index).map_or(0, |&n| n.min(self.shots))
    }

    /// Applies `operation` to each count and its counterpart in `other`.
    pub fn combine(&mut self, other: &Self, operation: fn(u64, u64) -> u64) {
        if other.shots == 0 {
            return;
        }
        self.shots = operation(self.shots, other.shots);
        self.unexplained = operation(self.unexplained, other.unexplained);
        self.agreeing.resize(SHIFTS, 0);
        for (index, count) in self.agreeing.iter_mut().enumerate() {
            *count = operation(*count, other.agreeing(index));
        }
    }

    fn is_empty(&self) -> bool {
        self.shots == 0
    }
}

/// The retraced shots of one profile, by what the shooter saw and what the server said.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ShiftCounts {
    /// Both found a hit.
    #[serde(skip_serializing_if = "AgreementCurve::is_empty")]
    pub confirmed: AgreementCurve,
    /// Only the shooter found a hit.
    #[serde(skip_serializing_if = "AgreementCurve::is_empty")]
    pub denied: AgreementCurve,
    /// Only the server found a hit.
    #[serde(skip_serializing_if = "AgreementCurve::is_empty")]
    pub unseen: AgreementCurve,
    /// Neither found a hit.
    #[serde(skip_serializing_if = "AgreementCurve::is_empty")]
    pub missed: AgreementCurve,
    /// The sum of the shots' interpolation delays.
    pub interpolation_us: u64,
}

impl ShiftCounts {
    /// Counts one shot.
    pub fn add(&mut self, shot: &RetracedShot) {
        let curve = match (shot.was_seen_to_hit, shot.is_hit) {
            (true, true) => &mut self.confirmed,
            (true, false) => &mut self.denied,
            (false, true) => &mut self.unseen,
            (false, false) => &mut self.missed,
        };
        curve.shots += 1;
        curve.unexplained += u64::from(shot.agreeing == ShiftSet::default());
        curve.agreeing.resize(SHIFTS, 0);
        for index in shot.agreeing.indices() {
            curve.agreeing[index] += 1;
        }
        let delay_us = lagswarm_base::time::micros(shot.interpolation);
        self.interpolation_us = self.interpolation_us.saturating_add(delay_us);
    }

    /// Applies `operation` to each count and its counterpart in `other`.
    pub fn combine(&mut self, other: &Self, operation: fn(u64, u64) -> u64) {
        self.confirmed.combine(&other.confirmed, operation);
        self.denied.combine(&other.denied, operation);
        self.unseen.combine(&other.unseen, operation);
        self.missed.combine(&other.missed, operation);
        self.interpolation_us = operation(self.interpolation_us, other.interpolation_us);
    }

    /// All four curves.
    pub fn curves(&self) -> [&AgreementCurve; 4] {
        [&self.confirmed, &self.denied, &self.unseen, &self.missed]
    }

    /// How many shots were retraced.
    pub fn shots(&self) -> u64 {
        crate::saturating_sum(self.curves().map(|curve| curve.shots))
    }
}
