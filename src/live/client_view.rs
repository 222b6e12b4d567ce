//! A proxy's clients, each with its profile and its traffic.

use std::cmp::Reverse;
use std::time::Instant;

use lagswarm_metrics::{Interval, RunPhase, names};
use lagswarm_proxy::ClientActivity;
use lagswarm_report::RunInfo;
use lagswarm_report::format::{bytes, count, counted, printable, seconds, time};
use ratatui::buffer::Buffer;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect, Size};
use ratatui::style::{Color, Style, Stylize};
use ratatui::text::Line;
use ratatui::widgets::{Block, BorderType, Padding, Row, Table, Widget};

use super::live_stats::percentiles;
use super::terminal::{self, LINE_PAUSE, ProgressOutput};
use crate::output::print_stderr;

const MAX_WIDTH: u16 = 100;
const MAX_ROWS: usize = 20;
/// The border, the status, the table's head, and a line about the clients that do not fit.
const FIXED_ROWS: u16 = 5;
/// A log gets the traffic of each client only if there are this few.
const MAX_LOGGED: usize = 8;
const HEAD: [&str; 7] = ["#", "client", "profile", "up", "down", "lost", ""];

/// Shows intervals as they come. Dropping it takes the panel away.
pub(crate) struct ClientView {
    title: String,
    profiles: Vec<String>,
    output: ProgressOutput,
    logged_at: Option<Instant>,
    /// The number of the last client that the log has named.
    last_named: u64,
}

impl ClientView {
    pub(crate) fn new(info: &RunInfo, title: String, quiet: bool) -> Self {
        Self {
            title,
            profiles: info.profiles.iter().map(|it| printable(&it.name)).collect(),
            output: ProgressOutput::new(quiet),
            logged_at: None,
            last_named: 0,
        }
    }

    pub(crate) fn update(&mut self, interval: &Interval, clients: &[ClientActivity]) {
        match self.output {
            _ if interval.phase == RunPhase::Drain => {}
            ProgressOutput::Nothing => {}
            ProgressOutput::Lines => self.log(interval, clients),
            ProgressOutput::Panel(_) => {
                let panel = self.draw(interval, clients, terminal::available_size());
                if let ProgressOutput::Panel(terminal) = &mut self.output {
                    terminal.show(&panel);
                }
            }
        }
    }

    fn log(&mut self, interval: &Interval, clients: &[ClientActivity]) {
        for client in clients {
            if client.number > self.last_named {
                let [number, address, profile, ..] = self.cells(interval, client);
                print_stderr(format_args!("client {number} is {address}, on {profile}"));
                self.last_named = client.number;
            }
        }
        if self.logged_at.is_some_and(|at| at.elapsed() < LINE_PAUSE) {
            return;
        }
        self.logged_at = Some(Instant::now());
        print_stderr(status(interval, clients));
        let active: Vec<_> = clients.iter().filter(|it| is_active(it)).collect();
        for client in active.iter().filter(|_| active.len() <= MAX_LOGGED) {
            let [number, _, profile, up, down, lost, state] = self.cells(interval, client);
            let [up, down] =
                [up, down].map(|it| it.split_whitespace().collect::<Vec<_>>().join(" "));
            let line =
                format!("  client {number}, {profile}: up {up}, down {down}, {lost} lost {state}");
            print_stderr(line.trim_end());
        }
    }

    fn cells(&self, interval: &Interval, client: &ClientActivity) -> [String; 7] {
        let [up, down] = [0, 1].map(|flow| {
            let packets = per_second(interval, client.packets[flow]).round() as u64;
            let volume = bytes(per_second(interval, client.bytes[flow]));
            format!("{}/s {volume:>7}/s", count(packets))
        });
        let state = match client {
            _ if client.has_ended => "ended",
            _ if !client.is_answered => "no answer",
            _ if !is_active(client) => "idle",
            _ => "",
        };
        let (number, address) = (client.number.to_string(), client.address.to_string());
        let profile = self.profiles[client.profile].clone();
        [
            number,
            address,
            profile,
            up,
            down,
            count(client.lost),
            state.into(),
        ]
    }

    fn draw(&self, interval: &Interval, clients: &[ClientActivity], room: Size) -> Buffer {
        // The busiest are shown, in order of arrival so that rows keep their places.
        let mut shown: Vec<_> = clients.iter().collect();
        shown.sort_by_key(|client| {
            Reverse((client.packets[0] + client.packets[1]).checked_ilog10())
        });
        shown.truncate(MAX_ROWS.min(room.height.saturating_sub(FIXED_ROWS).into()));
        shown.sort_by_key(|client| client.number);
        let rest = match clients.len() - shown.len() {
            0 if clients.is_empty() => "waiting for a client".into(),
            0 => String::new(),
            rest => format!("and {} more", count(rest as u64)),
        };
        let height = FIXED_ROWS + shown.len() as u16 - u16::from(rest.is_empty());
        let area = Rect::new(0, 0, room.width.min(MAX_WIDTH), height.min(room.height));
        let mut buffer = Buffer::empty(area);
        let frame = Block::bordered()
            .border_type(BorderType::Rounded)
            .border_style(Color::DarkGray)
            .padding(Padding::horizontal(1))
            .title(format!(" {} ", self.title).bold().fg(Color::Reset));
        let [top, table, bottom] =
            Layout::vertical([Length(1), Length(shown.len() as u16 + 1), Fill(1)])
                .areas(frame.inner(area));
        frame.render(area, &mut buffer);
        Line::from(status(interval, clients)).render(top, &mut buffer);
        let mut rows = vec![HEAD.map(String::from)];
        rows.extend(shown.iter().map(|client| self.cells(interval, client)));
        draw_table(rows, table, &mut buffer);
        Line::from(rest).render(bottom, &mut buffer);
        buffer
    }
}

/// A squeezed column would cut digits off, so those that do not fit are left out.
fn draw_table(rows: Vec<[String; 7]>, area: Rect, buffer: &mut Buffer) {
    let width = |column: usize| rows.iter().map(|row| Line::raw(&row[column]).width()).max();
    let widths = (0..HEAD.len())
        .filter_map(width)
        .scan(area.width + 2, |room, width| {
            *room = room.checked_sub(u16::try_from(width + 2).ok()?)?;
            Some(width as u16)
        });
    let widths: Vec<_> = widths.collect();
    let mut rows = rows.into_iter().map(|row| {
        let cells = row.into_iter().enumerate().take(widths.len());
        Row::new(cells.map(|(column, cell)| match column {
            0 | 3..=5 => Line::from(cell).right_aligned(),
            _ => Line::from(cell),
        }))
    });
    let head = rows.next().unwrap_or_default().style(Style::new().bold());
    let table = Table::new(rows, widths.clone()).header(head);
    table.column_spacing(2).render(area, buffer);
}

fn is_active(client: &ClientActivity) -> bool {
    client.packets != [0, 0]
}

fn per_second(interval: &Interval, total: u64) -> f64 {
    total as f64 / (interval.end - interval.start).as_secs_f64().max(1e-6)
}

fn status(interval: &Interval, clients: &[ClientActivity]) -> String {
    let [up, down] = [0, 1].map(|flow| {
        bytes(per_second(
            interval,
            clients.iter().map(|it| it.bytes[flow]).sum(),
        ))
    });
    let mut text = format!(
        "[{}] {}, {up}/s up, {down}/s down",
        seconds(interval.end.as_micros() as f64 / 1e6),
        counted(interval.bots.into(), "client"),
    );
    let everyone: Vec<_> = interval.profiles.values().collect();
    let [_, lag] = percentiles(&everyone, names::GENERATOR_LAG);
    let [_, tick] = percentiles(interval.server.as_ref().as_slice(), names::TICK);
    text.extend(tick.map(|p99| format!(", tick p99 {}", time(p99))));
    text.extend(lag.map(|p99| format!(", proxy lag p99 {}", time(p99))));
    text
}

#[cfg(test)]
mod tests {
    use lagswarm_base::time::Time;
    use lagswarm_report::ProfileInfo;

    use super::*;

    #[test]
    fn the_panel_shows_the_busy_clients_and_fits_any_terminal() {
        let profile = ProfileInfo {
            name: "4g".into(),
            ..ProfileInfo::default()
        };
        let info = RunInfo {
            profiles: vec![profile],
            ..RunInfo::default()
        };
        let view = ClientView::new(&info, "proxy".into(), true);
        let interval = Interval {
            end: Time::from_micros(500_000),
            ..Interval::default()
        };
        let client = |number| ClientActivity {
            number,
            address: ([127, 0, 0, 1], 50_000).into(),
            profile: 0,
            packets: if number == 99 { [30, 10] } else { [0, 0] },
            bytes: [400, 2000],
            lost: 7,
            is_answered: true,
            has_ended: false,
        };
        let clients: Vec<_> = (1..=100).map(client).collect();
        let text = |width, height| {
            let panel = view.draw(&interval, &clients, Size::new(width, height));
            assert!(panel.area.width <= width && panel.area.height <= height);
            let text: String = panel.content.iter().map(|cell| cell.symbol()).collect();
            text.split_whitespace().collect::<Vec<_>>().join(" ")
        };
        let shown = text(79, 23);
        assert!(
            shown.contains("99 127.0.0.1:50000 4g 60/s 800 B/s 20/s"),
            "{shown}"
        );
        assert!(shown.contains("and 82 more"), "{shown}");
        for (width, height) in [(0, 0), (3, 2), (30, 6), (500, 500)] {
            text(width, height);
        }
    }
}
