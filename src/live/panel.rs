//! Lays the live figures out.

use lagswarm_report::format::{bytes, count, number, or_none, percent, printable, time};
use ratatui::buffer::Buffer;
use ratatui::layout::Constraint::{Fill, Length, Max};
use ratatui::layout::{Layout, Rect, Size};
use ratatui::style::{Color, Style, Stylize};
use ratatui::symbols;
use ratatui::text::{Line, Span};
use ratatui::widgets::{
    Block, BorderType, LineGauge, Padding, RenderDirection, Row, Sparkline, Table, Widget,
};

use super::live_stats::{LiveProfileStats, LiveStats, ProcessLoad, RecentValues};

const MAX_WIDTH: u16 = 100;
/// The border, four lines of figures, a gap and the table's head.
const FIXED_ROWS: u16 = 9;
const MAX_PROFILE_ROWS: usize = 12;
const NAME_WIDTH: u16 = 16;
const FIGURES_WIDTH: u16 = 18;
const AGREEMENT_WIDTH: u16 = 9;

pub(super) fn draw(stats: &LiveStats, room: Size) -> Buffer {
    let all = (stats.profiles.len() > 1).then_some(&stats.all);
    let profiles = all.into_iter().chain(&stats.profiles);
    let profiles: Vec<_> = profiles.take(MAX_PROFILE_ROWS).collect();
    let height = (FIXED_ROWS + profiles.len() as u16).min(room.height);
    let mut buffer = Buffer::empty(Rect::new(0, 0, room.width.min(MAX_WIDTH), height));
    let title = format!(" lagswarm: {} ", printable(&stats.info.name));
    let frame = Block::bordered()
        .border_type(BorderType::Rounded)
        .border_style(Color::DarkGray)
        .padding(Padding::horizontal(1))
        .title(title.bold().fg(Color::Reset));
    let rows = [Length(1); 6].into_iter().chain([Fill(1)]);
    let [progress, bots, rates, tick, health, _, table] =
        Layout::vertical(rows).areas(frame.inner(buffer.area));
    frame.render(buffer.area, &mut buffer);
    let done = stats.elapsed_s / stats.info.planned.as_secs_f64();
    let status = format!("{}, {}", stats.clock(), stats.activity());
    gauge(labelled("run", [status.into()]), done, Color::Cyan).render(progress, &mut buffer);
    bots_line(stats).render(bots, &mut buffer);
    rates_line(stats).render(rates, &mut buffer);
    draw_tick(stats, tick, &mut buffer);
    health_line(stats).render(health, &mut buffer);
    draw_profiles(stats, &profiles, table, &mut buffer);
    buffer
}

fn labelled(label: &str, rest: impl IntoIterator<Item = Span<'static>>) -> Line<'static> {
    let label = format!("{label:<7}").bold();
    [label].into_iter().chain(rest).collect()
}

/// The used part is thick and the rest is thin, so that the gauge reads without colour.
fn gauge(label: Line<'static>, share: f64, colour: Color) -> LineGauge<'static> {
    const LABEL_WIDTH: usize = 50;
    let padding = " ".repeat(LABEL_WIDTH.saturating_sub(label.width()));
    let share = if share.is_nan() { 0.0 } else { share };
    LineGauge::default()
        .label(label + Span::raw(padding))
        .ratio(share.clamp(0.0, 1.0))
        .filled_symbol(symbols::line::THICK_HORIZONTAL)
        .filled_style(colour)
        .unfilled_style(Color::DarkGray)
}

/// A count of faults, which is red when it is above 0.
fn fault(times: u64, what: &str) -> Span<'static> {
    format!("{} {what}", count(times)).fg(if times > 0 { Color::Red } else { Color::Reset })
}

fn bots_line(stats: &LiveStats) -> Line<'static> {
    let [now, most] = [stats.bots, stats.info.bots].map(|bots| count(bots.into()));
    let lost = fault(stats.bots_lost, "dropped or turned away");
    labelled("bots", [format!("{now} of {most} playing, ").into(), lost])
}

fn rates_line(stats: &LiveStats) -> Line<'static> {
    let [inputs, shots, up, down] = stats.per_second;
    let mut rates = format!("{} inputs/s, ", number(inputs));
    if shots > 0.0 {
        rates += &format!("{} shots/s, ", number(shots));
    }
    rates += &format!("{}/s up, {}/s down", bytes(up), bytes(down));
    labelled("rates", [rates.into()])
}

fn draw_tick(stats: &LiveStats, area: Rect, buffer: &mut Buffer) {
    let text = |text: String| labelled("tick", [text.into()]);
    let figure = |nanos| format!("{} {}", stats.tick_figure(), time(nanos));
    match (stats.tick_ns.latest(), stats.tick_budget_ns) {
        (Some(tick), Some(budget)) => {
            let figures = format!("{} of {}, ", figure(tick), time(budget));
            let overruns = fault(stats.tick_overruns, "overruns");
            let label = labelled("tick", [figures.into(), overruns]);
            let colour = severity_colour(tick, budget / 2.0, budget);
            gauge(label, tick / budget, colour).render(area, buffer);
        }
        (Some(tick), None) => text(figure(tick)).render(area, buffer),
        (None, _) if stats.has_telemetry => {
            text("none reported in the last second".into()).render(area, buffer)
        }
        (None, _) => text("unavailable: no telemetry so far".into()).render(area, buffer),
    }
}

fn severity_colour(value: f64, warn: f64, bad: f64) -> Color {
    match value {
        _ if value > bad => Color::Red,
        _ if value > warn => Color::Yellow,
        _ => Color::Green,
    }
}

fn health_line(stats: &LiveStats) -> Line<'static> {
    let limits = stats.info.lag_limits;
    let lag = match stats.lag_p99_ns {
        _ if stats.info.is_virtual => "on a virtual clock".into(),
        None => "idle".into(),
        Some(lag) => {
            let [warn, invalid] = [limits.warn, limits.invalid].map(|at| at.as_nanos() as f64);
            let colour = severity_colour(lag, warn, invalid);
            let state = match colour {
                Color::Green => "keeping up",
                Color::Yellow => "running late",
                _ => "OVERLOADED",
            };
            format!("{state}, lag p99 {}", time(lag)).fg(colour)
        }
    };
    let load = |(lead, load): (&str, &ProcessLoad)| {
        let (cpu, memory) = (load.cpu? * 100.0, bytes(load.usage?.rss_bytes as f64));
        (!stats.info.is_virtual).then(|| format!("{lead}CPU {cpu:.0}%, {memory}").into())
    };
    let processes = [(", ", &stats.swarm), ("; server ", &stats.server)];
    let loads = processes.into_iter().filter_map(load);
    labelled("swarm", [lag].into_iter().chain(loads))
}

fn draw_profiles(
    stats: &LiveStats,
    profiles: &[&LiveProfileStats],
    area: Rect,
    buffer: &mut Buffer,
) {
    // A squeezed column would cut digits off, so one that does not fit is left out.
    let room = area.width.saturating_sub(NAME_WIDTH);
    let columns = usize::from(room / (FIGURES_WIDTH + 1));
    let latencies = stats.latencies.len().min(columns);
    let room = room - latencies as u16 * (FIGURES_WIDTH + 1);
    let has_hits = stats.all.agreement().is_some() && room > AGREEMENT_WIDTH;
    let mut header = vec![Line::from("p50 / p99")];
    let mut widths = vec![NAME_WIDTH];
    for name in &stats.latencies[..latencies] {
        header.push(Line::from(printable(name)).right_aligned());
        widths.push(FIGURES_WIDTH);
    }
    if has_hits {
        header.push(Line::from("agreement").right_aligned());
        widths.push(AGREEMENT_WIDTH);
    }
    let rows = profiles.iter().map(|profile| {
        let pairs = profile.latencies_ns.iter().take(latencies);
        let pairs = pairs.map(|pair| pair.map(|value| or_none(value, time)));
        let figures = pairs.map(|[p50, p99]| format!("{p50} / {p99:>7}"));
        let figures = figures.chain(has_hits.then(|| or_none(profile.agreement(), percent)));
        let figures = figures.map(|figure| Line::from(figure).right_aligned());
        std::iter::once(Line::from(printable(&profile.name)))
            .chain(figures)
            .collect::<Row<'_>>()
    });
    let table_width = widths.iter().map(|width| width + 1).sum::<u16>() - 1;
    let [table, _, trends] = Layout::horizontal([Length(table_width), Max(2), Fill(1)]).areas(area);
    Table::new(rows, widths)
        .header(Row::new(header).style(Style::new().bold()))
        .render(table, buffer);
    for (profile, row) in profiles.iter().zip(trends.rows().skip(1)) {
        sparkline(&profile.trend).render(row, buffer);
    }
}

/// The newest value stands on the right.
fn sparkline(trend: &RecentValues) -> Sparkline<'static> {
    let values = trend.0.iter().rev();
    let values = values.map(|value| value.map(|value| value as u64));
    Sparkline::default()
        .data(values.collect::<Vec<_>>())
        .direction(RenderDirection::RightToLeft)
        .style(Color::Cyan)
}
