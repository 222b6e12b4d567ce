//! Looks names up in the catalogue.

use crate::entry::{Entry, Origin, SeriesKind};
use crate::names::ENTRIES;

/// The entry for a name, or for the family that it belongs to.
pub fn find(name: &str) -> Option<&'static Entry> {
    let is_member = |entry: &Entry| member_of(entry.name, name).is_some();
    let exact = ENTRIES.iter().find(|entry| entry.name == name);
    exact.or_else(|| (ENTRIES.iter()).find(|entry| entry.member.is_some() && is_member(entry)))
}

/// The names that `origin` records, without families, whose members only their recorder knows.
pub fn declared(origin: Origin, kind: SeriesKind) -> impl Iterator<Item = String> {
    let wanted =
        move |entry: &&Entry| (entry.origin, entry.kind, entry.member) == (origin, kind, None);
    ENTRIES.iter().filter(wanted).map(|entry| entry.name.into())
}

/// The name of one member of a family, as `disconnects.reset`.
pub fn member(family: &str, member: &str) -> String {
    format!("{family}.{member}")
}

/// `reset`, given `disconnects` and `disconnects.reset`.
pub fn member_of<'a>(family: &str, name: &'a str) -> Option<&'a str> {
    name.strip_prefix(family)?.strip_prefix('.')
}
