//! The rewind's error: the shift of the shooter's screen at which the server's verdicts are right.
//!
//! The wrong verdicts form a valley around that shift. Its floor is wide when targets are slow or
//! large, so the estimate is the middle between its walls, and not its lowest point.

use lagswarm_metrics::Measurements;
use lagswarm_metrics::shifts::{
    AgreementCurve, NO_SHIFT, SHIFT_STEP_MS, SHIFTS, ShiftCounts, shift_ms,
};

const FEWEST_SHOTS: u64 = 20;
const FEWEST_HITS: u64 = 5;
/// The best shift must explain this share of all verdicts, and this share of the server's hits.
const LEAST_AGREEMENT: (f64, f64) = (0.7, 0.5);
/// A shift is ruled out by so many more wrong verdicts than the best, beyond what chance gives.
const DECISIVE_SHOTS: f64 = 3.0;
/// The shifts that are not ruled out may reach this far to each side, or this share of the offset.
const WIDEST_MARGIN: (f64, f64) = (20.0, 0.25);
/// Profiles whose offsets are this close have the same error.
pub(crate) const SAME_OFFSET_MS: f64 = 15.0;

/// How much later than the shooter's screen the server judged.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct RewindOffset {
    pub(crate) ms: f64,
    /// Half the width of the shifts that the shots do not rule out.
    pub(crate) margin_ms: f64,
}

/// Why the shots cannot tell the offset.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum NoOffset {
    NotRetraced,
    TooFewShots,
    Motionless,
    Unexplained,
    Uncertain,
}

impl NoOffset {
    pub(crate) fn why(self) -> &'static str {
        match self {
            Self::NotRetraced => "no ray was traced again at other moments",
            Self::TooFewShots => "too few shots were traced again at other moments",
            Self::Motionless => "nobody moved enough for the moment to change a verdict",
            Self::Unexplained => "no shift of the shooter's screen explains the verdicts",
            Self::Uncertain => "the shots are too few, or the targets too slow, to pin it down",
        }
    }
}

impl RewindOffset {
    /// The offset of one profile.
    pub(crate) fn of(counts: &ShiftCounts) -> Result<Self, NoOffset> {
        let hits = sum([&counts.confirmed, &counts.unseen]);
        match estimate(&evidence(counts), &hits) {
            // Hits may be denied for reasons that bots cannot see. The server's own hits still tell.
            Err(NoOffset::Unexplained) => estimate(&hits, &hits).or(Err(NoOffset::Unexplained)),
            found => found,
        }
    }

    pub(crate) fn of_measured(measured: &Measurements) -> Result<Self, NoOffset> {
        Self::of(measured.shifts.as_deref().ok_or(NoOffset::NotRetraced)?)
    }

    /// The offset of several profiles. Where theirs differ, it is their mean by shots.
    pub(crate) fn overall<'a>(
        profiles: impl IntoIterator<Item = &'a ShiftCounts>,
    ) -> Result<Self, NoOffset> {
        let (mut pooled, mut known) = (ShiftCounts::default(), Vec::new());
        for counts in profiles {
            pooled.combine(counts, u64::saturating_add);
            known.extend(Self::of(counts).map(|offset| (offset, counts.shots() as f64)));
        }
        let shots: f64 = known.iter().map(|(_, shots)| shots).sum();
        let mean = |of: fn(&Self) -> f64| {
            let weighted = known.iter().map(|(offset, shots)| of(offset) * shots);
            rounded(weighted.sum::<f64>() / shots)
        };
        let mean = Self {
            ms: mean(|it| it.ms),
            margin_ms: mean(|it| it.margin_ms),
        };
        let are_alike =
            (known.iter()).all(|(it, _)| (it.ms - mean.ms).abs() <= SAME_OFFSET_MS / 2.0);
        match Self::of(&pooled) {
            Ok(pooled) if are_alike => Ok(pooled),
            Err(why) if known.is_empty() => Err(why),
            _ => Ok(mean),
        }
    }

    pub(crate) fn of_profiles<'a>(
        profiles: impl IntoIterator<Item = &'a Measurements>,
    ) -> Result<Self, NoOffset> {
        Self::overall(profiles.into_iter().filter_map(|it| it.shifts.as_deref()))
    }
}

/// The shots whose verdicts depend on the moment.
pub(crate) fn evidence(counts: &ShiftCounts) -> AgreementCurve {
    // A server that tests only the victims whom the client names misses whatever the client missed.
    match counts.unseen.shots == 0 && counts.denied.shots >= FEWEST_HITS {
        true => sum([&counts.confirmed, &counts.denied]),
        false => sum(counts.curves()),
    }
}

fn sum<const N: usize>(curves: [&AgreementCurve; N]) -> AgreementCurve {
    let mut sum = AgreementCurve::default();
    for curve in curves {
        sum.combine(curve, u64::saturating_add);
    }
    sum
}

fn estimate(all: &AgreementCurve, hits: &AgreementCurve) -> Result<RewindOffset, NoOffset> {
    match all.shots {
        0 => return Err(NoOffset::NotRetraced),
        1..FEWEST_SHOTS => return Err(NoOffset::TooFewShots),
        _ => {}
    }
    let wrong: [f64; SHIFTS] = std::array::from_fn(|at| (all.shots - all.agreeing(at)) as f64);
    let best = (0..SHIFTS).fold(
        0,
        |best, at| if wrong[at] < wrong[best] { at } else { best },
    );
    let (least, most) = (wrong[best], wrong.into_iter().fold(0.0, f64::max));
    if least > (1.0 - LEAST_AGREEMENT.0) * all.shots as f64 {
        return Err(NoOffset::Unexplained);
    }
    if most - least <= (0.01 * all.shots as f64).min(DECISIVE_SHOTS) {
        return Err(NoOffset::Motionless);
    }
    if hits.shots < FEWEST_HITS && wrong[NO_SHIFT] < FEWEST_HITS as f64 {
        return Err(NoOffset::TooFewShots);
    }
    // Any shift at which the targets are elsewhere explains a server that never finds a hit.
    if hits.shots < FEWEST_HITS
        || (hits.agreeing(best) as f64) < LEAST_AGREEMENT.1 * hits.shots as f64
    {
        return Err(NoOffset::Unexplained);
    }
    // Verdicts that are wrong at every shift add nothing to the noise between shifts.
    let noise = (least - all.unexplained as f64).max(0.0);
    let decisive = DECISIVE_SHOTS + 1.5 * noise.sqrt();
    let (low, high) = walls(&wrong, least + decisive).ok_or(NoOffset::Uncertain)?;
    // A server whose error varies from shot to shot leaves a rough floor, so go above that.
    let roughness = noise.sqrt().max(noise.min((most - least) / 8.0));
    let (from, to) = walls(&wrong, least + 0.5 + roughness).unwrap_or((low, high));
    let ms = match wrong[NO_SHIFT] {
        // No verdict speaks for any other shift than the screen's own.
        0.0 => 0.0,
        // Higher up, a lopsided valley could pull the middle out of the shifts that are possible.
        _ => (from.midpoint(to)).clamp(low - SHIFT_STEP_MS / 2.0, high + SHIFT_STEP_MS / 2.0),
    };
    let margin_ms = (high - low) / 2.0;
    match margin_ms <= WIDEST_MARGIN.0.max(WIDEST_MARGIN.1 * ms.abs()) {
        true => Ok(RewindOffset {
            ms: rounded(ms),
            margin_ms: rounded(margin_ms),
        }),
        false => Err(NoOffset::Uncertain),
    }
}

/// The outermost shifts at which the wrong verdicts cross `level`, unless one is out of range.
fn walls(wrong: &[f64; SHIFTS], level: f64) -> Option<(f64, f64)> {
    let first = wrong.iter().position(|&count| count <= level)?;
    let last = wrong.iter().rposition(|&count| count <= level)?;
    let beyond = |inside: usize, outside: usize| {
        Some(SHIFT_STEP_MS * (level - wrong[inside]) / (wrong.get(outside)? - wrong[inside]))
    };
    Some((
        shift_ms(first) - beyond(first, first.checked_sub(1)?)?,
        shift_ms(last) + beyond(last, last + 1)?,
    ))
}

/// Adding 0 turns −0 into 0.
fn rounded(ms: f64) -> f64 {
    (ms * 10.0).round() / 10.0 + 0.0
}
