//! A history whose kind is chosen at run time.

use std::ops::Deref;

use lagswarm_base::geometry::Transform;

use crate::config::{Config, ConfigError};
use crate::history::History;
use crate::on_demand::OnDemandHistory;

/// Either kind of history, for programs that compare them. Not part of the stable surface.
#[derive(Debug)]
pub enum AnyHistory<S> {
    /// It stores poses.
    Stored(History),
    /// It stores states.
    OnDemand(OnDemandHistory<S>),
}

impl<S: Copy + Default + Send + Sync + 'static> AnyHistory<S> {
    /// It poses on demand if it is given a function for that.
    pub fn new(
        config: &Config,
        pose: Option<impl Fn(&S, &mut [Transform]) + Send + Sync + 'static>,
    ) -> Result<Self, ConfigError> {
        match pose {
            Some(pose) => OnDemandHistory::new(config, pose).map(Self::OnDemand),
            None => History::new(config).map(Self::Stored),
        }
    }

    /// Like [`History::clear`].
    pub fn clear(&mut self) {
        match self {
            Self::Stored(history) => history.clear(),
            Self::OnDemand(history) => history.clear(),
        }
    }
}

impl<S> Deref for AnyHistory<S> {
    type Target = History;

    #[inline]
    fn deref(&self) -> &History {
        match self {
            Self::Stored(history) => history,
            Self::OnDemand(history) => history,
        }
    }
}
