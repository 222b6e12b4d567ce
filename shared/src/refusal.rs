//! The reasons for which the server refuses a shot.

use serde::{Deserialize, Serialize};
use strum::{AsRefStr, VariantArray};

/// Why a shot was not traced.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, AsRefStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum Refusal {
    /// It reaches back past the limit or the history.
    TooOld,
    /// It names a moment that is still in the future.
    Future,
    /// It arrived after the shooter's death.
    ShooterDead,
    /// The match is not in progress.
    NotInProgress,
    /// Its origin is wrong, but the shooter was pushed and the client did not know that yet.
    Displaced,
    /// It was fired with a weapon that a pick-up has since replaced.
    WrongWeapon,
    /// It is older than the connection's usual round trip explains, or came in a burst.
    Late,
    /// It names an older moment than its client can have had on screen.
    Backdated,
    /// Its number was used before.
    Repeated,
    /// It came before the weapon was ready.
    TooFast,
    /// The magazine was empty, or being changed.
    NoAmmo,
    /// It did not start at the shooter's eye.
    WrongOrigin,
    /// It names snapshots, pellets or steps that cannot exist.
    Impossible,
}

impl Refusal {
    /// Whether this refusal proves that the client broke the rules, whatever its network did.
    pub fn is_rule_break(self) -> bool {
        self as u8 >= Self::Backdated as u8
    }
}
