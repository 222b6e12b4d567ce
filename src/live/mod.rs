//! A run's progress, on standard error: a panel on a terminal, and a plain line elsewhere.

mod live_stats;
mod panel;
mod terminal;
#[cfg(test)]
mod tests;

use std::io;
use std::time::{Duration, Instant};

use lagswarm_metrics::Interval;
use lagswarm_report::RunInfo;

use self::live_stats::LiveStats;
use self::terminal::InlineTerminal;
use crate::output::{print_stderr, understands_escapes, uses_colour};

/// A virtual run brings intervals faster than anyone can read.
const PANEL_PAUSE: Duration = Duration::from_millis(100);
/// A little under three intervals, so that jitter does not make it four.
const LINE_PAUSE: Duration = Duration::from_millis(2900);

/// Shows intervals as they come. Dropping it takes the panel away.
pub(crate) struct ProgressView {
    stats: LiveStats,
    output: ProgressOutput,
    shown_at: Option<Instant>,
}

enum ProgressOutput {
    Nothing,
    Lines,
    Panel(InlineTerminal),
}

impl ProgressView {
    pub(crate) fn new(info: &RunInfo, quiet: bool) -> Self {
        let output = match understands_escapes(&io::stderr()) {
            _ if quiet => ProgressOutput::Nothing,
            true => ProgressOutput::Panel(InlineTerminal::new(uses_colour(&io::stderr()))),
            false => ProgressOutput::Lines,
        };
        let mut view = Self {
            stats: LiveStats::new(info),
            output,
            shown_at: None,
        };
        view.draw_panel();
        view
    }

    pub(crate) fn update(&mut self, interval: &Interval) {
        let pause = match self.output {
            ProgressOutput::Nothing => return,
            ProgressOutput::Lines => LINE_PAUSE,
            ProgressOutput::Panel(_) => PANEL_PAUSE,
        };
        self.stats.update(interval);
        if self.shown_at.is_some_and(|at| at.elapsed() < pause) {
            return;
        }
        self.shown_at = Some(Instant::now());
        match self.output {
            ProgressOutput::Lines => print_stderr(self.stats.line()),
            _ => self.draw_panel(),
        }
    }

    fn draw_panel(&mut self) {
        if let ProgressOutput::Panel(terminal) = &mut self.output {
            terminal.show(&panel::draw(&self.stats, terminal::available_size()));
        }
    }
}
