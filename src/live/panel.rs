//! Lays the live figures out.

use lagswarm_report::format::{bytes, count, number, or_none, percent, printable, time};
use ratatui::buffer::Buffer;
use ratatui::layout::Constraint::{Fill, Length, Max};
use ratatui::layout::{Layout, Position, Rect, Size};
use ratatui::style::{Color, Style, Stylize};
use ratatui::symbols;
use ratatui::text::{Line, Span};
use ratatui::widgets::{
    Block, BorderType, LineGauge, Padding, RenderDirection, Row, Sparkline, Table, Widget,
};

use super::pulse::{Load, ProfilePulse, Pulse, Trend};

const MAX_WIDTH: u16 = 100;
/// The border, four lines of figures, a gap and the table's head.
const FIXED_ROWS: u16 = 9;
const MAX_PROFILE_ROWS: usize = 12;
const NAME_WIDTH: u16 = 16;
const FIGURES_WIDTH: u16 = 18;
const AGREEMENT_WIDTH: u16 = 9;

pub(super) fn draw(pulse: &Pulse, room: Size) -> Buffer {
    let all = (pulse.profiles.len() > 1).then_some(&pulse.all);
    let profiles: Vec<_> = all
        .into_iter()
        .chain(&pulse.profiles)
        .take(MAX_PROFILE_ROWS)
        .collect();
    let height = (FIXED_ROWS + profiles.len() as u16).min(room.height);
    let mut buffer = Buffer::empty(
        (
            Position::ORIGIN,
            Size::new(room.width.min(MAX_WIDTH), height),
        )
            .into(),
    );
    let frame = Block::bordered()
        .border_type(BorderType::Rounded)
        .border_style(Color::DarkGray)
        .padding(Padding::horizontal(1))
        .title(
            format!(" lagswarm: {} ", printable(&pulse.info.name))
                .bold()
                .fg(Color::Reset),
        );
    let rows = [
        Length(1),
        Length(1),
        Length(1),
        Length(1),
        Length(1),
        Length(1),
        Fill(1),
    ];
    let [progress, bots, rates, tick, health, _, table] =
        Layout::vertical(rows).areas(frame.inner(buffer.area));
    frame.render(buffer.area, &mut buffer);
    let done = pulse.elapsed_s / pulse.info.planned.as_secs_f64();
    gauge(
        labelled(
            "run",
            [format!("{}, {}", pulse.clock(), pulse.activity()).into()],
        ),
        done,
        Color::Cyan,
    )
    .render(progress, &mut buffer);
    bots_line(pulse).render(bots, &mut buffer);
    rates_line(pulse).render(rates, &mut buffer);
    draw_tick(pulse, tick, &mut buffer);
    health_line(pulse).render(health, &mut buffer);
    draw_profiles(pulse, &profiles, table, &mut buffer);
    buffer
}

fn labelled(label: &str, rest: impl IntoIterator<Item = Span<'static>>) -> Line<'static> {
    std::iter::once(format!("{label:<7}").bold())
        .chain(rest)
        .collect()
}

/// Thick for what is used and thin for the rest, so that it reads without colour.
fn gauge(label: Line<'static>, share: f64, colour: Color) -> LineGauge<'static> {
    const LABEL_WIDTH: usize = 50;
    let padding = " ".repeat(LABEL_WIDTH.saturating_sub(label.width()));
    LineGauge::default()
        .label(label + Span::raw(padding))
        .ratio(if share.is_nan() {
            0.0
        } else {
            share.clamp(0.0, 1.0)
        })
        .filled_symbol(symbols::line::THICK_HORIZONTAL)
        .filled_style(colour)
        .unfilled_style(Color::DarkGray)
}

/// Red when above 0.
fn fault(times: u64, what: &str) -> Span<'static> {
    format!("{} {what}", count(times)).fg(if times > 0 { Color::Red } else { Color::Reset })
}

fn bots_line(pulse: &Pulse) -> Line<'static> {
    let playing = format!(
        "{} of {} playing, ",
        count(pulse.bots.into()),
        count(pulse.info.bots.into())
    );
    labelled(
        "bots",
        [
            playing.into(),
            fault(pulse.bots_lost, "dropped or turned away"),
        ],
    )
}

fn rates_line(pulse: &Pulse) -> Line<'static> {
    let [inputs, shots, up, down] = pulse.per_second;
    let shots = if shots > 0.0 {
        format!("{} shots/s, ", number(shots))
    } else {
        String::new()
    };
    labelled(
        "rates",
        [format!(
            "{} inputs/s, {shots}{}/s up, {}/s down",
            number(inputs),
            bytes(up),
            bytes(down)
        )
        .into()],
    )
}

fn draw_tick(pulse: &Pulse, area: Rect, buffer: &mut Buffer) {
    let text = |text: String| labelled("tick", [text.into()]);
    match (pulse.tick_p99_ns.latest(), pulse.tick_budget_ns) {
        (Some(p99), Some(budget)) => {
            let figures = format!("p99 {} of {}, ", time(p99), time(budget));
            let label = labelled(
                "tick",
                [figures.into(), fault(pulse.tick_overruns, "overruns")],
            );
            gauge(label, p99 / budget, alarm(p99, budget / 2.0, budget)).render(area, buffer);
        }
        (Some(p99), None) => text(format!("p99 {}", time(p99))).render(area, buffer),
        (None, _) if pulse.has_telemetry => {
            text("none reported in the last second".into()).render(area, buffer)
        }
        (None, _) => text("unavailable: no telemetry so far".into()).render(area, buffer),
    }
}

fn alarm(value: f64, warn: f64, bad: f64) -> Color {
    match value {
        _ if value > bad => Color::Red,
        _ if value > warn => Color::Yellow,
        _ => Color::Green,
    }
}

fn health_line(pulse: &Pulse) -> Line<'static> {
    let limits = pulse.info.lag_limits;
    let lag = match pulse.lag_p99_ns {
        _ if pulse.info.is_virtual => "on a virtual clock".into(),
        None => "idle".into(),
        Some(lag) => {
            let colour = alarm(
                lag,
                limits.warn.as_nanos() as f64,
                limits.invalid.as_nanos() as f64,
            );
            let state = match colour {
                Color::Green => "keeping up",
                Color::Yellow => "running late",
                _ => "OVERLOADED",
            };
            format!("{state}, lag p99 {}", time(lag)).fg(colour)
        }
    };
    let load = |lead: &str, load: &Load| {
        let (cpu, usage) = load
            .cpu
            .zip(load.usage)
            .filter(|_| !pulse.info.is_virtual)?;
        Some(
            format!(
                "{lead}CPU {:.0}%, {}",
                cpu * 100.0,
                bytes(usage.rss_bytes as f64)
            )
            .into(),
        )
    };
    labelled(
        "swarm",
        [
            Some(lag),
            load(", ", &pulse.swarm),
            load("; server ", &pulse.server),
        ]
        .into_iter()
        .flatten(),
    )
}

fn draw_profiles(pulse: &Pulse, profiles: &[&ProfilePulse], area: Rect, buffer: &mut Buffer) {
    // A squeezed column would cut digits off, so one that does not fit is left out.
    let room = area.width.saturating_sub(NAME_WIDTH);
    let latencies = pulse
        .latencies
        .len()
        .min((room / (FIGURES_WIDTH + 1)).into());
    let room = room - latencies as u16 * (FIGURES_WIDTH + 1);
    let has_hits = pulse.all.agreement().is_some() && room > AGREEMENT_WIDTH;
    let mut header = vec![Line::from("p50 / p99")];
    let mut widths = vec![NAME_WIDTH];
    for name in &pulse.latencies[..latencies] {
        header.push(Line::from(printable(name)).right_aligned());
        widths.push(FIGURES_WIDTH);
    }
    if has_hits {
        header.push(Line::from("agreement").right_aligned());
        widths.push(AGREEMENT_WIDTH);
    }
    let rows = profiles.iter().map(|profile| {
        let pairs = profile
            .latencies_ns
            .iter()
            .take(latencies)
            .map(|pair| pair.map(|value| or_none(value, time)));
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
fn sparkline(trend: &Trend) -> Sparkline<'static> {
    let values = trend
        .0
        .iter()
        .rev()
        .map(|value| value.map(|value| value as u64));
    Sparkline::default()
        .data(values.collect::<Vec<_>>())
        .direction(RenderDirection::RightToLeft)
        .style(Color::Cyan)
}
