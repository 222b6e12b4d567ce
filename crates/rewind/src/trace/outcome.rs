//! Verdicts as they are written in a trace and by a replay.

use std::fmt;

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::fields::WholeNumber;
use super::header::TraceHeader;
use super::path::ShotPath;
use crate::verdict::{Rejection, Verdict};

/// Distances that differ by no more than this agree.
pub(super) const TOLERANCE_M: f64 = 0.002;

/// The variants are in order of priority: a shot's verdict is the first that any pellet has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum VerdictKind {
    Hit,
    Stale,
    Blocked,
    Miss,
    Rejected,
}

/// One verdict. When it comes from another server, only the fields that are present are compared.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub(super) struct VerdictFields {
    pub(super) verdict: VerdictKind,
    #[serde(skip_serializing_if = "Option::is_none")]
    victim: Option<WholeNumber>,
    #[serde(rename = "box", skip_serializing_if = "Option::is_none")]
    box_name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    distance: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<String>,
}

impl VerdictFields {
    fn plain(verdict: VerdictKind) -> Self {
        Self {
            verdict,
            victim: None,
            box_name: None,
            distance: None,
            reason: None,
        }
    }

    fn of(verdict: Verdict, header: &TraceHeader) -> Self {
        // Four decimals, or more if the unit is over a metre.
        let precision = 1e4 * 10_f64.powi(header.config.unit_m.log10().ceil().max(0.0) as i32);
        match verdict {
            Verdict::Hit(contact) => Self {
                victim: Some(WholeNumber(contact.victim)),
                box_name: (header.names.get(contact.rig))
                    .and_then(|names| names.shapes.get(contact.box_index).cloned()),
                distance: Some((f64::from(contact.distance) * precision).round() / precision),
                ..Self::plain(VerdictKind::Hit)
            },
            Verdict::Stale(_) => Self::plain(VerdictKind::Stale),
            Verdict::Blocked { .. } => Self::plain(VerdictKind::Blocked),
            Verdict::Miss => Self::plain(VerdictKind::Miss),
            Verdict::Rejected(rejection) => {
                let reason = match rejection {
                    Rejection::TooOld => "too_old",
                    Rejection::Future => "future",
                    Rejection::Invalid => "invalid",
                };
                Self {
                    reason: Some(reason.into()),
                    ..Self::plain(VerdictKind::Rejected)
                }
            }
        }
    }

    /// Whether one of `ours` says the same, at a distance among those that they give.
    fn is_among<'a>(&self, ours: impl Iterator<Item = &'a Self> + Clone, tolerance: f64) -> bool {
        fn same<T: PartialEq>(theirs: &Option<T>, ours: &Option<T>) -> bool {
            theirs.is_none() || ours.is_none() || theirs == ours
        }
        let alike =
            ours.filter(|ours| self.verdict == ours.verdict && same(&self.victim, &ours.victim));
        let is_reached = |sign: f64| {
            let mut distances = alike.clone().map(|ours| self.distance.zip(ours.distance));
            distances
                .any(|both| both.is_none_or(|(theirs, ours)| sign * (theirs - ours) <= tolerance))
        };
        alike
            .clone()
            .any(|ours| same(&self.box_name, &ours.box_name) && same(&self.reason, &ours.reason))
            && is_reached(1.0)
            && is_reached(-1.0)
    }
}

/// The fields of a shot's line that tell whether it carries a verdict, and where.
#[derive(Deserialize)]
pub(super) struct StatedFields {
    /// A word, beside the outcome's other fields, or an object that holds them all.
    pub(super) verdict: Option<Value>,
    pub(super) pellets: Option<Value>,
    victim: Option<IgnoredAny>,
    #[serde(rename = "box")]
    shape: Option<IgnoredAny>,
    distance: Option<IgnoredAny>,
    reason: Option<IgnoredAny>,
}

impl StatedFields {
    /// The keys that count only beside a verdict that is a word, if this one is not.
    pub(super) fn unused_keys(&self) -> impl Iterator<Item = &'static str> {
        let is_word = self.verdict.as_ref().is_some_and(Value::is_string);
        let keys = [
            ("shot.victim", self.victim),
            ("shot.box", self.shape),
            ("shot.distance", self.distance),
            ("shot.reason", self.reason),
        ];
        (keys.into_iter()).filter_map(move |(key, value)| value.and((!is_word).then_some(key)))
    }
}

/// A server's verdict on a whole shot.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct StatedVerdict {
    #[serde(flatten)]
    pub(super) whole: Option<VerdictFields>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) pellets: Option<Vec<VerdictFields>>,
}

impl StatedVerdict {
    /// Converts the verdicts of a shot. A shot with pellets takes the verdict of highest priority.
    pub fn of(path: &ShotPath, verdicts: &[Verdict], header: &TraceHeader) -> Self {
        let each: Vec<_> = verdicts
            .iter()
            .map(|&one| VerdictFields::of(one, header))
            .collect();
        Self {
            whole: each.iter().min_by_key(|one| one.verdict).cloned(),
            pellets: matches!(path, ShotPath::Pellets { .. }).then_some(each),
        }
    }

    pub(super) fn is_given(&self) -> bool {
        self.whole.is_some() || self.pellets.is_some()
    }

    /// Whether each of its parts is among those of `ours`, which all judge the same shot.
    pub(super) fn is_among(&self, ours: &[Self], tolerance: f64) -> bool {
        let wholes = ours.iter().flat_map(|ours| &ours.whole);
        let mut pellets = self.pellets.iter().flatten().enumerate();
        self.whole
            .iter()
            .all(|whole| whole.is_among(wholes.clone(), tolerance))
            && pellets.all(|(index, pellet)| {
                let ours = ours
                    .iter()
                    .flat_map(|ours| ours.pellets.as_ref()?.get(index));
                pellet.is_among(ours, tolerance)
            })
    }
}

impl fmt::Display for StatedVerdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&serde_json::to_string(self).map_err(|_| fmt::Error)?)
    }
}
