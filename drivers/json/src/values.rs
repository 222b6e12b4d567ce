//! One bot's values for the fields of templates.

use std::fmt::Write;
use std::time::UNIX_EPOCH;

use fastrand::Rng;
use glam::DVec3;
use lagswarm_base::seed;
use lagswarm_base::time::Time;

use crate::field::Field;
use crate::script::Script;
use crate::template::{Place, Template};
use crate::walk::Walk;
use lagswarm_bots::driver::BotInfo;

/// Real numbers are written with this many decimals.
const DECIMALS: usize = 4;
const DECIMAL_SCALE: u64 = 10_u64.pow(DECIMALS as u32);

/// A value taken from a message.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Captured {
    Text(String),
    /// Anything but a string, as JSON.
    Json(String),
}

pub(crate) struct Values {
    id: u32,
    session: u32,
    profile: String,
    account: Vec<String>,
    epoch_us: u64,
    walk: Walk,
    pub(crate) rng: Rng,
    pub(crate) captured: Vec<Option<Captured>>,
    /// That of the message being written.
    pub(crate) seq: u64,
}

impl Values {
    pub(crate) fn new(script: &Script, info: &BotInfo) -> Self {
        let row = (info.id as usize).checked_rem(script.accounts.len());
        let epoch = info.epoch.duration_since(UNIX_EPOCH).unwrap_or_default();
        Self {
            id: info.id,
            session: info.session,
            profile: info.profile.clone(),
            account: row.map_or(Vec::new(), |row| script.accounts[row].clone()),
            epoch_us: epoch.as_micros() as u64,
            walk: Walk::new(script.ground, seed::derive(info.seed, 1)),
            rng: Rng::with_seed(seed::derive(info.seed, 0)),
            captured: vec![None; script.captures],
            seq: 0,
        }
    }

    /// Its account, and the strings that it has captured.
    pub(crate) fn private_texts(&self) -> Vec<String> {
        let texts = self.captured.iter().filter_map(|value| match value {
            Some(Captured::Text(text)) => Some(text),
            _ => None,
        });
        texts.chain(&self.account).cloned().collect()
    }

    /// Replaces `out` with the template filled in. `None` if it needs something not yet captured.
    pub(crate) fn fill(&mut self, template: &Template, time: Time, out: &mut String) -> Option<()> {
        out.clear();
        for (lead, field, place) in &template.parts {
            out.push_str(lead);
            self.write(field, *place, time, out)?;
        }
        out.push_str(&template.tail);
        Some(())
    }

    /// For a template that does not depend on the time.
    pub(crate) fn text(&mut self, template: &Template) -> Option<String> {
        let mut text = String::new();
        self.fill(template, Time::ZERO, &mut text)?;
        Some(text)
    }

    fn write(&mut self, field: &Field, place: Place, time: Time, out: &mut String) -> Option<()> {
        let unix_us = self.epoch_us + time.as_micros();
        match field {
            Field::Bot => write_whole(self.id, out),
            Field::Session => write_whole(self.session, out),
            Field::Profile => place.write_text(&self.profile, out),
            Field::Constant(text) => place.write_untyped(text, out),
            Field::Account(column) => place.write_untyped(&self.account[*column], out),
            Field::Captured(index) => match self.captured[*index].as_ref()? {
                Captured::Text(text) => place.write_text(text, out),
                Captured::Json(json) => place.write_json(json, out),
            },
            Field::Seq => write_whole(self.seq, out),
            Field::UnixMillis => write_whole(unix_us / 1000, out),
            Field::UnixMicros => write_whole(unix_us, out),
            Field::ElapsedMillis => write_whole(time.as_micros() / 1000, out),
            Field::RandomWhole(low, high) => write_whole(self.rng.i64(low..=high), out),
            Field::RandomReal(low, high) => write_real(low + self.rng.f64() * (high - low), out),
            Field::Choice(words) => place.write_untyped(&words[self.rng.usize(..words.len())], out),
            Field::Uuid => place.write_text(&uuid(self.rng.u128(..)), out),
            Field::Position(axis) => {
                write_vector(self.walk.stance_at(time).position, *axis, place, out)
            }
            Field::Aim(axis) => write_vector(self.walk.stance_at(time).aim(), *axis, place, out),
            Field::Yaw => write_real(self.walk.stance_at(time).yaw, out),
            Field::Pitch => write_real(self.walk.stance_at(time).pitch, out),
        }
        Some(())
    }
}

pub(crate) fn write_whole(number: impl itoa::Integer, out: &mut String) {
    out.push_str(itoa::Buffer::new().format(number));
}

/// Always with a point, so that MessagePack keeps it a float.
fn write_real(number: f64, out: &mut String) {
    let scaled = (number.abs() * DECIMAL_SCALE as f64).round() as u64;
    if number < 0.0 && scaled > 0 {
        out.push('-');
    }
    write_whole(scaled / DECIMAL_SCALE, out);
    out.push('.');
    // The leading 1 keeps the zeros after the point.
    let fraction = DECIMAL_SCALE + scaled % DECIMAL_SCALE;
    out.push_str(&itoa::Buffer::new().format(fraction)[1..]);
}

fn write_vector(vector: DVec3, axis: Option<usize>, place: Place, out: &mut String) {
    if let Some(axis) = axis {
        return write_real(vector[axis], out);
    }
    for (mark, coordinate) in ["[", ",", ","].into_iter().zip(vector.to_array()) {
        place.write_json(mark, out);
        write_real(coordinate, out);
    }
    place.write_json("]", out);
}

/// A version 4 UUID.
fn uuid(random: u128) -> String {
    let bits = random & !(0xF << 76 | 0x3 << 62) | (0x4 << 76 | 0x2 << 62);
    let mut text = String::new();
    _ = write!(text, "{bits:032x}");
    for at in [20, 16, 12, 8] {
        text.insert(at, '-');
    }
    text
}
