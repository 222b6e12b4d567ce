//! Verdicts as a trace and a replay spell them.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::Path;
use super::fields::Whole;
use crate::{Rejection, Verdict};

/// Distances that differ by no more than this agree.
const TOLERANCE_M: f64 = 0.002;

/// In the order in which one pellet's speaks for the whole shot.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Word {
    Hit,
    Stale,
    Blocked,
    Miss,
    Rejected,
}

/// One verdict. Of another server's, only the fields that it gives are compared.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub(super) struct Outcome {
    pub(super) verdict: Word,
    #[serde(skip_serializing_if = "Option::is_none")]
    victim: Option<Whole>,
    #[serde(rename = "box", skip_serializing_if = "Option::is_none")]
    box_name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    distance: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<String>,
}

impl Outcome {
    fn plain(verdict: Word) -> Self {
        Self {
            verdict,
            victim: None,
            box_name: None,
            distance: None,
            reason: None,
        }
    }

    /// Spells a verdict, with the names of the rig's boxes.
    fn of(verdict: Verdict, names: &[String]) -> Self {
        match verdict {
            Verdict::Hit(contact) => Self {
                victim: Some(Whole(contact.victim)),
                box_name: names.get(contact.box_index).cloned(),
                distance: Some((f64::from(contact.distance) * 1e4).round() / 1e4),
                ..Self::plain(Word::Hit)
            },
            Verdict::Stale(_) => Self::plain(Word::Stale),
            Verdict::Blocked { .. } => Self::plain(Word::Blocked),
            Verdict::Miss => Self::plain(Word::Miss),
            Verdict::Rejected(rejection) => {
                let reason = match rejection {
                    Rejection::TooOld => "too_old",
                    Rejection::Future => "future",
                    Rejection::Invalid => "invalid",
                };
                Self {
                    reason: Some(reason.into()),
                    ..Self::plain(Word::Rejected)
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

/// What a server made of a whole shot.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Stated {
    #[serde(flatten)]
    pub(super) whole: Option<Outcome>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) pellets: Option<Vec<Outcome>>,
}

impl Stated {
    /// Spells the verdicts of a shot. With pellets, the shot's own is the first that did most.
    pub fn of(path: &Path, verdicts: &[Verdict], names: &[String]) -> Self {
        let each: Vec<_> = verdicts
            .iter()
            .map(|&one| Outcome::of(one, names))
            .collect();
        Self {
            whole: each.iter().min_by_key(|one| one.verdict).cloned(),
            pellets: matches!(path, Path::Pellets { .. }).then_some(each),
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

impl fmt::Display for Stated {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&serde_json::to_string(self).map_err(|_| fmt::Error)?)
    }
}
