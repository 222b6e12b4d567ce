//! A run's progress, on standard error: a panel on a terminal, and a plain line elsewhere.

mod client_view;
mod live_stats;
mod panel;
mod terminal;
#[cfg(test)]
mod tests;

use std::time::{Duration, Instant};

use lagswarm_metrics::Interval;
use lagswarm_report::RunInfo;

pub(crate) use self::client_view::ClientView;
use self::live_stats::LiveStats;
use self::terminal::{LINE_PAUSE, ProgressOutput};
use crate::output::print_stderr;

/// A virtual run brings intervals faster than anyone can read.
const PANEL_PAUSE: Duration = Duration::from_millis(100);

/// Shows intervals as they come. Dropping it takes the panel away.
pub(crate) struct ProgressView {
    stats: LiveStats,
    output: ProgressOutput,
    shown_at: Option<Instant>,
}

impl ProgressView {
    pub(crate) fn new(info: &RunInfo, quiet: bool) -> Self {
        let output = ProgressOutput::new(quiet);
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
