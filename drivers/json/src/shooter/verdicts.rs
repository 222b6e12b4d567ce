//! Reads what a verdict says about its shot.

use std::fmt;

use lagswarm_bots::driver::audit::ServerVerdict;
use lagswarm_metrics::shots::shortened;

use super::players::PlayerId;
use crate::select::{BotPaths, Condition, Document, SelectedValue, ValuePath};

pub(super) struct VerdictMapping {
    pub(super) list: Option<ValuePath>,
    pub(super) victim: Option<ValuePath>,
    pub(super) hit: Option<Condition>,
    pub(super) refusal: Option<ValuePath>,
}

pub(super) enum MappedVerdict {
    Miss,
    /// The verdict has nothing that `victim` or `hit` names, which is a miss too.
    Unstated,
    Hit(Option<PlayerId>),
    Refused(String),
}

impl VerdictMapping {
    /// Reads the verdict of this `rank` among the `count` that `reply` found in a message. Returns
    /// `None` if the message does not show which part belongs to which.
    pub(super) fn read(
        &self,
        (rank, count): (usize, usize),
        (document, bot): (&Document<'_>, &BotPaths),
    ) -> Option<MappedVerdict> {
        let own_match = |path: Option<ValuePath>| {
            let matches = path.map(|it| document.select(it, bot)).unwrap_or_default();
            (matches.is_empty() || matches.len() == count).then(|| matches.get(rank).cloned())
        };
        let (victim, refusal) = (own_match(self.victim)?, own_match(self.refusal)?);
        if let Some(reason) = refusal.as_ref().and_then(named) {
            return Some(MappedVerdict::Refused(reason.into()));
        }
        let id = victim.as_ref().and_then(named).map(PlayerId::from);
        Some(match &self.hit {
            Some(_) if count > 1 => return None,
            Some(hit) if hit.holds(document, bot) => MappedVerdict::Hit(id),
            Some(_) => MappedVerdict::Unstated,
            None if id.is_some() => MappedVerdict::Hit(id),
            None if victim.is_some() => MappedVerdict::Miss,
            None => MappedVerdict::Unstated,
        })
    }

    /// The key that tells a hit from a miss.
    pub(super) fn key(&self) -> &'static str {
        if self.hit.is_some() { "hit" } else { "victim" }
    }
}

/// Returns `None` for the ways to say "nobody". A list or a map is no id, and is no miss either.
fn named(value: &SelectedValue) -> Option<&str> {
    let text = value.scalar().unwrap_or("(a list or a map)");
    (!matches!(text, "" | "null" | "false")).then(|| shortened(text))
}

impl From<MappedVerdict> for ServerVerdict<PlayerId> {
    fn from(verdict: MappedVerdict) -> Self {
        match verdict {
            MappedVerdict::Miss | MappedVerdict::Unstated => Self::miss(),
            MappedVerdict::Hit(None) => Self::hit(),
            MappedVerdict::Hit(victim) => Self::victim(victim),
            MappedVerdict::Refused(reason) => Self::refused(&reason),
        }
    }
}

impl fmt::Display for MappedVerdict {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Miss | Self::Unstated => write!(out, "a miss"),
            Self::Hit(None) => write!(out, "a hit"),
            Self::Hit(Some(victim)) => write!(out, "a hit on {victim}"),
            Self::Refused(reason) => write!(out, "a refusal ({reason})"),
        }
    }
}
