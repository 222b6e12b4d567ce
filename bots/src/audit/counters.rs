//! The audit's counters, which are kept as a total and again for each weapon.

use lagswarm_metrics::catalogue::{declared, member, member_of};
use lagswarm_metrics::{Origin, SeriesKind, names};

use crate::driver::Context;

pub(super) const MISMATCH: &str = "mismatch";
pub(super) const HIGH_PING: &str = "high_ping";
pub(super) const STALE: &str = "stale";
pub(super) const TOO_OLD: &str = "too_old";
pub(super) const UNVERIFIED: &str = "unverified";
pub(super) const REFUSED: &str = "refused";

/// A weapon's place among those declared, or `None` for any other.
pub(super) type WeaponIndex = Option<u16>;

/// Holds every name, so that counting allocates nothing.
#[derive(Debug)]
pub(super) struct AuditCounters {
    weapons: Vec<String>,
    /// Each counter, with its name for each weapon.
    counters: Vec<(String, Vec<String>)>,
}

impl AuditCounters {
    pub(super) fn new(weapons: &[&str], refusals: &[&str]) -> Self {
        let usual = [MISMATCH, HIGH_PING, STALE, TOO_OLD, REFUSED];
        let causes = usual
            .iter()
            .chain(refusals.iter().filter(|it| !usual.contains(it)));
        let denied = causes.map(|cause| member(names::SHOTS_DENIED, cause));
        let all = declared(Origin::Audit, SeriesKind::Counter).chain(denied);
        let with_weapons = |name: String| {
            let by_weapon = weapons.iter().map(|it| of_weapon(it, &name)).collect();
            (name, by_weapon)
        };
        Self {
            weapons: weapons.iter().map(|&weapon| weapon.into()).collect(),
            counters: all.map(with_weapons).collect(),
        }
    }

    pub(super) fn weapons(&self) -> impl Iterator<Item = &str> {
        self.weapons.iter().map(String::as_str)
    }

    pub(super) fn find_weapon(&self, name: &str) -> WeaponIndex {
        self.weapons().position(|it| it == name)?.try_into().ok()
    }

    pub(super) fn weapon_name(&self, weapon: WeaponIndex) -> &str {
        weapon.map_or("other", |index| &self.weapons[usize::from(index)])
    }

    pub(super) fn names(&self, has_unknown_walls: bool) -> Vec<String> {
        let rows = self.counters.iter();
        let all = rows.flat_map(|(overall, by_weapon)| by_weapon.iter().chain([overall]));
        let mut all: Vec<_> = all.cloned().collect();
        if has_unknown_walls {
            let unverified = member(names::SHOTS_DENIED, UNVERIFIED);
            all.extend(self.weapons().map(|weapon| of_weapon(weapon, &unverified)));
            all.push(unverified);
        }
        all
    }

    /// Only declared reasons get a counter, or a server could use up the run's names.
    pub(super) fn refusal<'a>(&self, reason: &'a str) -> &'a str {
        let is_declared = self.denial(reason).is_some() && ![MISMATCH, STALE].contains(&reason);
        if is_declared { reason } else { REFUSED }
    }

    pub(super) fn count(&self, counter: &str, weapon: WeaponIndex, cx: &mut Context<'_>) {
        cx.count(counter, 1);
        let Some(index) = weapon.map(usize::from) else {
            return;
        };
        match self.counters.iter().find(|row| row.0 == counter) {
            Some((_, by_weapon)) => cx.count(&by_weapon[index], 1),
            None => cx.count(&of_weapon(&self.weapons[index], counter), 1),
        }
    }

    pub(super) fn count_denial(&self, cause: &str, weapon: WeaponIndex, cx: &mut Context<'_>) {
        match self.denial(cause) {
            Some(counter) => self.count(counter, weapon, cx),
            None => self.count(&member(names::SHOTS_DENIED, cause), weapon, cx),
        }
    }

    fn denial(&self, cause: &str) -> Option<&str> {
        let mut all = self.counters.iter().map(|row| row.0.as_str());
        all.find(|name| member_of(names::SHOTS_DENIED, name) == Some(cause))
    }
}

fn of_weapon(weapon: &str, counter: &str) -> String {
    member(&member(names::BY_WEAPON, weapon), counter)
}
