//! A run's progress, on standard error: a panel on a terminal, and a plain line elsewhere.

mod panel;
mod pulse;
mod screen;
#[cfg(test)]
mod tests;

use std::env;
use std::io::{self, IsTerminal};
use std::time::{Duration, Instant};

use lagswarm_metrics::Interval;
use lagswarm_report::RunInfo;

use self::pulse::Pulse;
use self::screen::Screen;
use crate::exit::note;

/// A virtual run brings intervals faster than anyone can read.
const PANEL_PAUSE: Duration = Duration::from_millis(100);
/// A little under three intervals, so that jitter does not make it four.
const LINE_PAUSE: Duration = Duration::from_millis(2900);

/// Whether to write colours to a stream.
pub(crate) fn colour(stream: &impl IsTerminal) -> bool {
    understands_escapes(stream) && env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
}

fn understands_escapes(stream: &impl IsTerminal) -> bool {
    stream.is_terminal() && env::var_os("TERM").is_none_or(|term| term != "dumb")
}

/// Shows intervals as they come. Dropping it takes the panel away.
pub(crate) struct View {
    pulse: Pulse,
    output: Output,
    shown_at: Option<Instant>,
}

enum Output {
    Nothing,
    Lines,
    Panel(Screen),
}

impl View {
    pub(crate) fn new(info: &RunInfo, quiet: bool) -> Self {
        let output = match understands_escapes(&io::stderr()) {
            _ if quiet => Output::Nothing,
            true => Output::Panel(Screen::new(colour(&io::stderr()))),
            false => Output::Lines,
        };
        let mut view = Self {
            pulse: Pulse::new(info),
            output,
            shown_at: None,
        };
        view.draw_panel();
        view
    }

    pub(crate) fn update(&mut self, interval: &Interval) {
        let pause = match self.output {
            Output::Nothing => return,
            Output::Lines => LINE_PAUSE,
            Output::Panel(_) => PANEL_PAUSE,
        };
        self.pulse.update(interval);
        if self
            .shown_at
            .is_some_and(|shown_at| shown_at.elapsed() < pause)
        {
            return;
        }
        self.shown_at = Some(Instant::now());
        match self.output {
            Output::Lines => note(self.pulse.line()),
            _ => self.draw_panel(),
        }
    }

    fn draw_panel(&mut self) {
        if let Output::Panel(screen) = &mut self.output {
            screen.show(&panel::draw(&self.pulse, screen::room()));
        }
    }
}
