//! The rewind module, through its public interface.

use std::time::Duration;

use lagswarm_rewind::trace::TraceFrame;
use lagswarm_rewind::{Config, History, Options, Verdict, View};

use crate::{Design, Hit, Shot, timed};

pub(crate) struct Lagswarm(History);

impl Design for Lagswarm {
    fn new(config: &Config) -> Self {
        Self(History::new(config).expect("the scene is valid"))
    }

    fn record(&mut self, frame: &TraceFrame) -> Duration {
        let writer = frame.record(&mut self.0).expect("the scene is valid");
        timed(|| writer.finish())
    }

    fn judge(&mut self, shot: &Shot) -> Option<Hit> {
        let (view, options) = (View::At(shot.time), Options::by(shot.shooter));
        let judgement = (self.0).ray(view, shot.origin, shot.direction, shot.range, &options);
        let (contact, stale) = match judgement.verdict {
            Verdict::Hit(contact) => (contact, false),
            Verdict::Stale(contact) => (contact, true),
            Verdict::Miss => return None,
            other => panic!("no shot of this benchmark is {other:?}"),
        };
        Some(Hit {
            victim: contact.victim,
            box_index: contact.box_index,
            distance: contact.distance,
            stale,
        })
    }
}
