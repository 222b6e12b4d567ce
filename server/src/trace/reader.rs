//! Reads a trace line by line, and checks what it says.

use std::io::{BufRead, Read};
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::fields::{
    FrameLine, HeaderLine, Kind, Micros, Projectile, ShotLine, StatedFields, Tag, Version,
    ViewField,
};
use super::{Event, FORMAT, Frame, Header, Path, Shot, Stated};
use crate::rewind::{Config, Flight, MAX_COORDINATE, Quat, Time, Transform, Vec3, View, Wall};

const MAX_LINE_BYTES: u64 = 64 << 20;
const MAX_PELLETS: usize = 1024;
const MAX_STEPS: usize = 10_000;
const MAX_HISTORY_MS: f64 = 600_000.0;

/// What is wrong with a trace, and where.
#[derive(Debug, thiserror::Error)]
#[error("line {line}: {problem}")]
pub struct TraceError {
    /// Counted from 1.
    pub line: u64,
    /// In a few words.
    pub problem: String,
}

/// A trace being read. Its times are all moved forward alike, so that none is negative.
pub struct Reader<R> {
    lines: Lines<R>,
    header: Header,
    newest_us: Option<i64>,
}

impl<R: BufRead> Reader<R> {
    /// Reads as far as the header.
    pub fn new(input: R) -> Result<Self, TraceError> {
        let mut lines = Lines {
            input,
            text: Vec::new(),
            number: 0,
        };
        let header = read_header(&mut lines).map_err(|problem| lines.error(problem))?;
        Ok(Self {
            lines,
            header,
            newest_us: None,
        })
    }

    /// The trace's header.
    pub fn header(&self) -> &Header {
        &self.header
    }

    /// The number of the line last read.
    pub fn line(&self) -> u64 {
        self.lines.number
    }

    /// Blames the line last read.
    pub fn error(&self, problem: impl ToString) -> TraceError {
        self.lines.error(problem.to_string())
    }

    /// The next frame or shot, or nothing at the end.
    pub fn next_event(&mut self) -> Result<Option<Event>, TraceError> {
        self.read_event().map_err(|problem| self.error(problem))
    }

    fn read_event(&mut self) -> Result<Option<Event>, String> {
        Ok(match self.lines.advance()? {
            None => None,
            Some(Kind::Header) => return Err("a second header; replay each trace by itself".into()),
            Some(Kind::Frame) => Some(Event::Frame(self.frame()?)),
            Some(Kind::Shot) => Some(Event::Shot(Box::new(self.shot()?))),
        })
    }

    fn frame(&mut self) -> Result<Frame, String> {
        let FrameLine { time_us, players } = self.lines.parse()?;
        if let Some(newest) = self.newest_us.filter(|&newest| newest >= time_us.0) {
            let fault = if newest == time_us.0 {
                "stands still"
            } else {
                "goes backwards"
            };
            return Err(format!(
                "time {fault}: time_us is {}, after a frame at {newest}",
                time_us.0
            ));
        }
        self.newest_us = Some(time_us.0);
        let mut frame = Frame {
            time: time(time_us),
            ..Frame::default()
        };
        for player in players {
            let (id, given, rig) = (player.id.0, player.boxes.len(), self.header.names.len());
            if given != rig {
                return Err(format!(
                    "player {id} has {given} boxes, but the rig has {rig}"
                ));
            }
            frame.players.push((id, player.life.0));
            frame.boxes.extend(player.boxes.iter().map(|numbers| {
                Transform::new(Vec3::from_slice(numbers), Quat::from_slice(&numbers[3..]))
            }));
        }
        Ok(frame)
    }

    fn shot(&self) -> Result<Shot, String> {
        let line: ShotLine = self.lines.parse()?;
        let head_first = line.head_first.as_ref().map(|name| {
            let index = self.header.names.iter().position(|known| known == name);
            index.ok_or_else(|| format!("head_first is {name:?}, which is not a box of the rig"))
        });
        let shot = Shot {
            path: path(&line)?,
            id: whole_if_possible(line.id),
            shooter: line.shooter.0,
            claimed: (line.claimed).map(|ids| ids.iter().map(|id| id.0).collect()),
            head_first: head_first.transpose()?,
            clamp: line.clamp.unwrap_or(false),
            stated: self.stated()?,
        };
        match (&shot.stated.pellets, &shot.path) {
            (None, _) => Ok(shot),
            (Some(stated), Path::Pellets { directions, .. })
                if stated.len() == directions.len() =>
            {
                Ok(shot)
            }
            _ => Err("`pellets` must hold one verdict for each of `dirs`".into()),
        }
    }

    fn stated(&self) -> Result<Stated, String> {
        let StatedFields { verdict, pellets } = self.lines.parse()?;
        let whole = match verdict {
            None => None,
            Some(Value::String(_)) => Some(self.lines.parse()?),
            Some(nested) => {
                serde_json::from_value(nested).map_err(|error| format!("verdict: {error}"))?
            }
        };
        Ok(Stated { whole, pellets })
    }
}

struct Lines<R> {
    input: R,
    text: Vec<u8>,
    number: u64,
}

impl<R: BufRead> Lines<R> {
    /// Moves to the next line that is not blank, and gives its type.
    fn advance(&mut self) -> Result<Option<Kind>, String> {
        loop {
            self.text.clear();
            self.number += 1;
            let mut bounded = (&mut self.input).take(MAX_LINE_BYTES + 1);
            let read = bounded.read_until(b'\n', &mut self.text);
            match read.map_err(|error| format!("cannot be read: {error}"))? as u64 {
                0 => return Ok(None),
                1..=MAX_LINE_BYTES => {}
                _ => return Err(format!("is longer than {} MiB", MAX_LINE_BYTES >> 20)),
            }
            match self.text[..] {
                [0xEF, 0xBB, 0xBF, ..] => drop(self.text.drain(..3)),
                [0xFF, 0xFE, ..] | [0xFE, 0xFF, ..] | [b'{', 0, ..] | [0, b'{', ..] => {
                    return Err("the trace is in UTF-16; save it as UTF-8".into());
                }
                [0x1F, 0x8B, ..] => {
                    return Err("the trace is compressed; pipe it through gunzip".into());
                }
                _ => {}
            }
            match self.text.trim_ascii().first() {
                None => {}
                Some(b'{') => return self.parse().map(|tag: Tag| Some(tag.kind)),
                Some(_) => return Err("is not a JSON object; a trace has one on each line".into()),
            }
        }
    }

    fn parse<T: DeserializeOwned>(&self) -> Result<T, String> {
        serde_json::from_slice(self.text.trim_ascii_end()).map_err(|error| {
            if error.is_eof() {
                return "is cut off: its JSON object does not end on this line".into();
            }
            // Its own line number is always 1.
            let message = error.to_string();
            let cause = message
                .rsplit_once(" at line ")
                .map_or(&*message, |(cause, _)| cause);
            format!(
                "{} at column {}",
                cause.replace(char::is_control, "\u{FFFD}"),
                error.column()
            )
        })
    }

    fn error(&self, problem: String) -> TraceError {
        TraceError {
            line: self.number,
            problem,
        }
    }
}

fn read_header<R: BufRead>(lines: &mut Lines<R>) -> Result<Header, String> {
    match lines.advance()? {
        Some(Kind::Header) => {}
        Some(_) => return Err("a trace must begin with its header".into()),
        None => return Err("the trace is empty".into()),
    }
    let Version { format } = lines.parse()?;
    if !(1..=FORMAT).contains(&format.0) {
        return Err(format!(
            "the trace has format {}; this lagswarm reads format {FORMAT}",
            format.0
        ));
    }
    let line: HeaderLine = lines.parse()?;
    if !(0.1..=10_000.0).contains(&line.tick_rate) {
        return Err(format!(
            "tick_rate is {}, but must be from 0.1 to 10000",
            line.tick_rate
        ));
    }
    let mut config = Config::new(line.rig.iter().map(|part| part.half.into()).collect());
    // Rounded up, less a hair for rates that were themselves worked out from whole microseconds.
    config.tick = Duration::from_micros((1e6 / line.tick_rate - 1e-6).ceil() as u64);
    config.history = span("history_ms", line.history_ms)?;
    config.max_rewind = span("max_rewind_ms", line.max_rewind_ms)?;
    let walls = line.walls.iter().flatten();
    config.walls = walls
        .map(|wall| Wall::new(wall.center.into(), wall.half.into()))
        .collect();
    config.players = 0;
    let names = line.rig.into_iter().map(|part| part.name).collect();
    Ok(Header { config, names })
}

fn span(field: &str, millis: f64) -> Result<Duration, String> {
    if !(0.0..=MAX_HISTORY_MS).contains(&millis) {
        return Err(format!(
            "{field} is {millis}, but must be from 0 to {MAX_HISTORY_MS}"
        ));
    }
    Ok(Duration::from_micros((millis * 1e3).round() as u64))
}

fn time(micros: Micros) -> Time {
    Time::from_micros((micros.0 + Micros::BOUND) as u64)
}

/// Makes an id of `7.0` into `7`.
fn whole_if_possible(id: Value) -> Value {
    match id.as_f64() {
        Some(number) if id.is_f64() && f64::from(number as u32) == number => (number as u32).into(),
        _ => id,
    }
}

fn path(line: &ShotLine) -> Result<Path, String> {
    let origin = Vec3::from(line.origin);
    if origin.abs().max_element() > MAX_COORDINATE {
        return Err(format!(
            "origin is not within {MAX_COORDINATE} m of the world's"
        ));
    }
    let range = match line.range {
        Some(range) if range >= 0.0 => Ok(range),
        Some(range) => Err(format!("range is {range}, but cannot be negative")),
        None => Err("missing field `range`".to_owned()),
    };
    match (line.dir, &line.dirs, &line.projectile) {
        (Some(dir), None, None) => Ok(Path::Ray {
            view: shot_view(line)?,
            origin,
            direction: direction(dir)?,
            range: range?,
        }),
        (None, Some(dirs), None) if (1..=MAX_PELLETS).contains(&dirs.len()) => {
            let directions = dirs
                .iter()
                .map(|&dir| direction(dir))
                .collect::<Result<_, _>>()?;
            Ok(Path::Pellets {
                view: shot_view(line)?,
                origin,
                directions,
                range: range?,
            })
        }
        (None, Some(_), None) => Err(format!(
            "`dirs` must hold from 1 to {MAX_PELLETS} directions"
        )),
        (None, None, Some(projectile)) => flight(line, projectile),
        _ => Err("a shot needs exactly one of `dir`, `dirs` and `projectile`".into()),
    }
}

fn direction(dir: [f32; 3]) -> Result<Vec3, String> {
    match Vec3::from(dir) {
        Vec3::ZERO => Err("the direction is zero".into()),
        direction if direction.is_finite() => Ok(direction),
        _ => Err("the direction is too long to be measured".into()),
    }
}

fn flight(line: &ShotLine, projectile: &Projectile) -> Result<Path, String> {
    let &Projectile {
        velocity,
        gravity,
        radius,
        step_s,
        ..
    } = projectile;
    if !(step_s > 0.0 && step_s <= 10.0 && radius >= 0.0) {
        return Err(
            "a projectile needs a step_s above 0 and up to 10, and a radius of 0 or more".into(),
        );
    }
    let steps = match (&projectile.views, projectile.steps) {
        (Some(views), None) => views.len(),
        (None, Some(steps)) => steps.0 as usize,
        _ => return Err("a projectile needs exactly one of `steps` and `views`".into()),
    };
    if !(1..=MAX_STEPS).contains(&steps) {
        return Err(format!(
            "the projectile has {steps} steps, but must have from 1 to {MAX_STEPS}"
        ));
    }
    let views = match &projectile.views {
        Some(views) => views.iter().map(view).collect::<Result<_, _>>()?,
        None => evenly_spaced(shot_view(line)?, step_s, steps)?,
    };
    let (position, velocity) = (line.origin.into(), velocity.into());
    let flight = Flight {
        position,
        velocity,
        gravity,
        radius,
    };
    Ok(Path::Projectile {
        flight,
        step_seconds: step_s,
        views,
    })
}

fn evenly_spaced(first: View, step_s: f32, steps: usize) -> Result<Vec<View>, String> {
    let later =
        |step| Duration::from_micros((f64::from(step_s) * 1e6 * step as f64).round() as u64);
    match first {
        View::Present => Ok(vec![first; steps]),
        View::At(start) => Ok((0..steps)
            .map(|step| View::At(start + later(step)))
            .collect()),
        View::Between { .. } => Err("a projectile seen between snapshots needs `views`".into()),
    }
}

fn shot_view(line: &ShotLine) -> Result<View, String> {
    match (line.view_us, &line.view) {
        (Some(micros), None) => Ok(View::At(time(micros))),
        (None, Some(field)) => view(field),
        _ => Err("a shot needs exactly one of `view_us` and `view`".into()),
    }
}

fn view(field: &ViewField) -> Result<View, String> {
    match *field {
        ViewField::At(micros) => Ok(View::At(time(micros))),
        ViewField::Named(_) => Ok(View::Present),
        ViewField::Between {
            older_us,
            newer_us,
            fraction,
        } => {
            if older_us.0 > newer_us.0 || !(0.0..=1.0).contains(&fraction) {
                return Err(
                    "a view needs older_us up to newer_us, and a fraction from 0 to 1".into(),
                );
            }
            Ok(View::Between {
                older: time(older_us),
                newer: time(newer_us),
                fraction,
            })
        }
    }
}
