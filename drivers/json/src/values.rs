//! One bot's values for the fields of templates.

use std::fmt::{Debug, Write};
use std::sync::Arc;
use std::time::UNIX_EPOCH;

use fastrand::Rng;
use glam::{DVec3, Vec3};
use lagswarm_base::seed;
use lagswarm_bots::driver::{BotInfo, Time};

use crate::field::{Field, ShotField};
use crate::select::CapturedValue;
use crate::template::{Escape, Template};
use crate::walk::{RandomWalk, WalkArea};

/// Floats are written with this many decimals.
const DECIMALS: usize = 4;
const DECIMAL_SCALE: u64 = 10_u64.pow(DECIMALS as u32);

pub(crate) struct FieldValues {
    id: u32,
    session: u32,
    pub(crate) connect_data: u32,
    profile: Box<str>,
    account: Vec<String>,
    epoch_us: u64,
    walk: RandomWalk,
    pub(crate) rng: Rng,
    pub(crate) captured: Vec<Option<CapturedValue>>,
    /// The sequence number of the message that is being written.
    pub(crate) seq: u64,
    /// That message's id, if it is not the seq.
    pub(crate) request_id: Option<Arc<str>>,
    /// The latest shot.
    pub(crate) shot: Option<Box<ShotValues>>,
}

pub(crate) struct ShotValues {
    pub(crate) origin: Vec3,
    pub(crate) direction: DVec3,
    pub(crate) is_z_up: bool,
    pub(crate) view_time: f64,
    pub(crate) time: f64,
    pub(crate) target: String,
}

impl ShotValues {
    fn write(&self, field: ShotField, escape: Escape, out: &mut String) {
        let DVec3 { x, y, z } = self.direction;
        let (yaw, rise) = match self.is_z_up {
            true => (y.atan2(x), z),
            false => (x.atan2(z), y),
        };
        match field {
            ShotField::Origin(axis) => {
                write_axes(self.origin.to_array(), axis, escape, out, write_exact)
            }
            ShotField::Direction(axis) => write_axes([x, y, z], axis, escape, out, write_exact),
            ShotField::Yaw => write_exact(yaw, out),
            ShotField::Pitch => write_exact(rise.clamp(-1.0, 1.0).asin(), out),
            ShotField::ViewTime => write_exact(self.view_time, out),
            ShotField::Time => write_exact(self.time, out),
            ShotField::Target => escape.write_id(&self.target, out),
        }
    }
}

impl FieldValues {
    pub(crate) fn new(
        info: &BotInfo,
        accounts: &[Vec<String>],
        area: WalkArea,
        captures: usize,
    ) -> Self {
        let row = (info.id as usize).checked_rem(accounts.len());
        let epoch = info.epoch.duration_since(UNIX_EPOCH).unwrap_or_default();
        Self {
            id: info.id,
            session: info.session,
            connect_data: 0,
            profile: info.profile.as_str().into(),
            account: row.map_or(Vec::new(), |row| accounts[row].clone()),
            epoch_us: epoch.as_micros() as u64,
            walk: RandomWalk::new(area, seed::derive(info.seed, 1)),
            rng: Rng::with_seed(seed::derive(info.seed, 0)),
            captured: vec![None; captures],
            seq: 0,
            request_id: None,
            shot: None,
        }
    }

    /// Returns the bot's account and the strings that it has captured, also as JSON quotes them.
    pub(crate) fn secrets(&self) -> Vec<String> {
        let texts = self.captured.iter().filter_map(|value| match value {
            Some(CapturedValue::Text(text)) => Some(text),
            _ => None,
        });
        let forms = texts.chain(&self.account).flat_map(|text| {
            let quoted = serde_json::Value::from(text.as_str()).to_string();
            [text.clone(), quoted[1..quoted.len() - 1].into()]
        });
        let mut secrets: Vec<_> = forms.collect();
        secrets.dedup();
        secrets
    }

    /// Replaces `out` with the template filled in. Returns `None` if a capture is missing.
    pub(crate) fn fill(&mut self, template: &Template, time: Time, out: &mut String) -> Option<()> {
        out.clear();
        for (prefix, field, escape) in &template.parts {
            out.push_str(prefix);
            self.write(field, *escape, time, out)?;
        }
        out.push_str(&template.tail);
        Some(())
    }

    /// Fills in a template that does not depend on the time.
    pub(crate) fn text(&mut self, template: &Template) -> Option<String> {
        let mut text = String::new();
        self.fill(template, Time::ZERO, &mut text)?;
        Some(text)
    }

    fn write(&mut self, field: &Field, escape: Escape, time: Time, out: &mut String) -> Option<()> {
        let unix_us = self.epoch_us + time.as_micros();
        match field {
            Field::Bot => write_integer(self.id, out),
            Field::Session => write_integer(self.session, out),
            Field::ConnectData => write_integer(self.connect_data, out),
            Field::Profile => escape.write_text(&self.profile, out),
            Field::Constant(text) => escape.write_untyped(text, out),
            Field::Account(column) => escape.write_untyped(&self.account[*column], out),
            Field::Captured(index) => match self.captured[*index].as_ref()? {
                CapturedValue::Text(text) => escape.write_text(text, out),
                CapturedValue::Json(json) => escape.write_json(json, out),
            },
            Field::Seq => write_integer(self.seq, out),
            Field::Id => match &self.request_id {
                Some(id) => escape.write_id(id, out),
                None => write_integer(self.seq, out),
            },
            Field::UnixMillis => write_integer(unix_us / 1000, out),
            Field::UnixMicros => write_integer(unix_us, out),
            Field::ElapsedMillis => write_integer(time.as_micros() / 1000, out),
            Field::RandomInteger(low, high) => write_integer(self.rng.i64(low..=high), out),
            Field::RandomFloat(low, high) => write_float(low + self.rng.f64() * (high - low), out),
            Field::Choice(list) => escape.write_untyped(&list[self.rng.usize(..list.len())], out),
            Field::Uuid => {
                let random = uuid::Builder::from_random_bytes(self.rng.u128(..).to_be_bytes());
                escape.write_text(&random.into_uuid().to_string(), out);
            }
            Field::Position(axis) => {
                write_vector(self.walk.pose_at(time).position, *axis, escape, out)
            }
            Field::Aim(axis) => write_vector(self.walk.pose_at(time).aim(), *axis, escape, out),
            Field::Yaw => write_float(self.walk.pose_at(time).yaw, out),
            Field::Pitch => write_float(self.walk.pose_at(time).pitch, out),
            Field::Shot(field) => self.shot.as_ref()?.write(*field, escape, out),
        }
        Some(())
    }
}

fn write_integer(number: impl itoa::Integer, out: &mut String) {
    out.push_str(itoa::Buffer::new().format(number));
}

/// Always writes a decimal point, so that MessagePack encodes the number as a float.
fn write_float(number: f64, out: &mut String) {
    let scaled = (number.abs() * DECIMAL_SCALE as f64).round() as u64;
    if number < 0.0 && scaled > 0 {
        out.push('-');
    }
    write_integer(scaled / DECIMAL_SCALE, out);
    out.push('.');
    // The leading 1 keeps the zeros after the point.
    let fraction = DECIMAL_SCALE + scaled % DECIMAL_SCALE;
    out.push_str(&itoa::Buffer::new().format(fraction)[1..]);
}

/// Keeps every digit, so that the server traces the very ray that the bot did.
fn write_exact(number: impl Debug, out: &mut String) {
    _ = write!(out, "{number:?}");
}

fn write_vector(vector: DVec3, axis: Option<usize>, escape: Escape, out: &mut String) {
    write_axes(vector.to_array(), axis, escape, out, write_float);
}

fn write_axes<T: Copy>(
    vector: [T; 3],
    axis: Option<usize>,
    escape: Escape,
    out: &mut String,
    write: impl Fn(T, &mut String),
) {
    if let Some(axis) = axis {
        return write(vector[axis], out);
    }
    for (mark, coordinate) in ["[", ",", ","].into_iter().zip(vector) {
        escape.write_json(mark, out);
        write(coordinate, out);
    }
    escape.write_json("]", out);
}
