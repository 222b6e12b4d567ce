//! The history itself.

use std::panic::AssertUnwindSafe;

use lagswarm_base::time::Time;

use crate::config::{Config, ConfigError};
use crate::frame_writer::FrameWriter;
use crate::pose_source::PoseSource;
use crate::record_error::RecordError;
use crate::storage::Storage;
use crate::walls::Walls;

/// The recent past of one match's hitboxes.
#[derive(Debug)]
#[repr(C)]
pub struct History {
    pub(crate) walls: Walls,
    /// It is `None` if the poses are stored. Queries only read, so a panic in it harms nothing.
    pub(crate) poses: AssertUnwindSafe<Option<Box<dyn PoseSource>>>,
    pub(crate) storage: Storage,
}

impl History {
    /// An empty history, with all the memory that `config` calls for.
    ///
    /// # Errors
    /// Names what in `config` is out of range.
    pub fn new(config: &Config) -> Result<Self, ConfigError> {
        Self::create(config, None)
    }

    pub(crate) fn create(config: &Config, state_bytes: Option<usize>) -> Result<Self, ConfigError> {
        config.validate()?;
        Ok(Self {
            walls: Walls::new(&config.walls).map_err(ConfigError::Wall)?,
            poses: AssertUnwindSafe(None),
            storage: Storage::new(config, state_bytes)?,
        })
    }

    /// The instructions in use: `avx2`, `neon` or `portable`.
    #[doc(hidden)]
    pub fn code_path(&self) -> &'static str {
        self.storage.backend.name()
    }

    /// The time of the newest frame.
    #[inline]
    pub fn present(&self) -> Option<Time> {
        self.storage.ring.present()
    }

    /// Forgets every frame and keeps the memory, for a new match or a clock that starts again.
    pub fn clear(&mut self) {
        self.storage.ring.clear();
        self.storage.slots.clear();
    }

    /// Starts the frame at `time`, and forgets what falls out of the window. Frames need not be
    /// evenly spaced. Leave out of it the players who are dead or gone.
    ///
    /// # Errors
    /// If `time` is not after the newest frame, or frames come too densely.
    #[inline]
    pub fn begin_frame(&mut self, time: Time) -> Result<FrameWriter<'_>, RecordError> {
        self.storage.begin_frame(time)?;
        Ok(FrameWriter::new(&mut self.storage, time))
    }
}
