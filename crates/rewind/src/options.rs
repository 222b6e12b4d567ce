//! The options that every query takes.

/// How a shot is judged. By default: against everyone, by the nearest box, and rejected if too old.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Options<'a> {
    /// The player who fired. The shot passes through their boxes.
    pub shooter: Option<u32>,
    /// If given, the shot passes through every player but these.
    pub claimed: Option<&'a [u32]>,
    /// The index of a box, such as the head, that takes priority. If the ray crosses that box of
    /// the player who was hit, it is the box reported, even when another is nearer. For a
    /// projectile, only the step that hit is considered. An index that the rig lacks has no effect.
    pub head_first: Option<usize>,
    /// The same for each rig, by its index. `head_first` applies to the rigs beyond this list.
    pub head_first_by_rig: &'a [Option<usize>],
    /// Whether a shot that reaches too far back is judged at the limit.
    pub clamp: bool,
}

impl Options<'_> {
    /// The defaults, for a shot that this player fired.
    #[inline]
    pub fn by(shooter: u32) -> Self {
        Self {
            shooter: Some(shooter),
            ..Self::default()
        }
    }

    #[inline(always)]
    pub(crate) fn head_of(&self, rig: usize) -> Option<usize> {
        *self.head_first_by_rig.get(rig).unwrap_or(&self.head_first)
    }
}
