//! The moment that a shot names.

use lagswarm_base::time::Time;

/// The moment that a shooter saw.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum View {
    /// The newest frame.
    Present,
    /// A time, blended from the frames on each side of it.
    At(Time),
    /// A blend of two frames that need not be neighbours, as a client shows two snapshots. If
    /// either time is not that of a kept frame, the view is treated as [`View::At`] the time that
    /// lies `fraction` of the way from `older` to `newer`.
    ///
    /// The reach limit applies to that blended time, and `older` may lie anywhere in the history.
    /// If a client names the pair, check that they are snapshots which it was sent one after the
    /// other.
    Between {
        /// The time of the older frame.
        older: Time,
        /// The time of the newer frame.
        newer: Time,
        /// From 0 at the older frame to 1 at the newer.
        fraction: f32,
    },
}
