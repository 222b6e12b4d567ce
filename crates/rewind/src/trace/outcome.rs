//! Verdicts as they are written in a trace and by a replay.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::fields::WholeNumber;
use super::path::ShotPath;
use crate::verdict::{Rejection, Verdict};

/// Distances that differ by no more than this agree.
const TOLERANCE_M: f64 = 0.002;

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

    /// Converts a verdict, with the names of the rig's boxes.
    fn of(verdict: Verdict, names: &[String]) -> Self {
        match verdict {
            Verdict::Hit(contact) => Self {
                victim: Some(WholeNumber(contact.victim)),
                box_name: names.get(contact.box_index).cloned(),
                distance: Some((f64::from(contact.distance) * 1e4).round() / 1e4),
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

    fn agrees_with(&self, ours: &Self) -> bool {
        fn same<T: PartialEq>(theirs: Option<&T>, ours: Option<&T>) -> bool {
            theirs.zip(ours).is_none_or(|(theirs, ours)| theirs == ours)
        }
        let distances = self.distance.zip(ours.distance);
        self.verdict == ours.verdict
            && same(self.victim.as_ref(), ours.victim.as_ref())
            && same(self.box_name.as_ref(), ours.box_name.as_ref())
            && same(self.reason.as_ref(), ours.reason.as_ref())
            && distances.is_none_or(|(theirs, ours)| (theirs - ours).abs() <= TOLERANCE_M)
    }
}

/// The fields of a shot's line that tell whether it carries a verdict, and where.
#[derive(Deserialize)]
pub(super) struct StatedFields {
    /// A word, beside the outcome's other fields, or an object that holds them all.
    pub(super) verdict: Option<Value>,
    pub(super) pellets: Option<Vec<VerdictFields>>,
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
    pub fn of(path: &ShotPath, verdicts: &[Verdict], names: &[String]) -> Self {
        let each: Vec<_> = verdicts
            .iter()
            .map(|&one| VerdictFields::of(one, names))
            .collect();
        Self {
            whole: each.iter().min_by_key(|one| one.verdict).cloned(),
            pellets: matches!(path, ShotPath::Pellets { .. }).then_some(each),
        }
    }

    pub(super) fn is_given(&self) -> bool {
        self.whole.is_some() || self.pellets.is_some()
    }

    pub(super) fn agrees_with(&self, ours: &Self) -> bool {
        let wholes = self.whole.iter().zip(&ours.whole);
        let pellets = (self.pellets.iter().flatten()).zip(ours.pellets.iter().flatten());
        (wholes.chain(pellets)).all(|(theirs, ours)| theirs.agrees_with(ours))
    }
}

impl fmt::Display for StatedVerdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&serde_json::to_string(self).map_err(|_| fmt::Error)?)
    }
}
