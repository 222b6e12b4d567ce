//! Snapshots, each of which is a change from an earlier one. Only what bots use is kept.

use lagswarm_bots::driver::audit::Vec3;

use super::Malformed;
use super::bits::BitReader;
use super::tables::{FieldKind, TABLES};

/// The entities with lower numbers are the clients' players.
pub(crate) const MAX_CLIENTS: usize = 64;
const LAST_ENTITY: u32 = 1023;
const NOT_IN_GAME: u32 = 2;
const PLAYER_KIND: u32 = 1;
const DEAD: u32 = 1;
const TELEPORTED: u32 = 4;

/// The bot's own player.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct PlayerState {
    /// The time of the last command that ran.
    pub(crate) command_time: i32,
    pub(crate) position: Vec3,
    pub(crate) velocity: Vec3,
    /// The milliseconds until the weapon is ready.
    pub(crate) weapon_time: i32,
    /// What the server adds to a command's pitch and yaw.
    pub(crate) angle_offsets: [u16; 2],
    pub(crate) eye_height: i32,
    /// It is 0 for a living player who may move.
    pub(crate) mode: u32,
    pub(crate) weapon: u32,
    pub(crate) health: i32,
    pub(crate) hits: i32,
    pub(crate) spawns: i32,
    pub(crate) rail_ammo: i32,
}

/// Another client's player.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct EntityState {
    pub(crate) position: Vec3,
    pub(crate) kind: u32,
    pub(crate) flags: u32,
    /// Lowest byte first: half its width, its depth below, and its height above plus 32.
    pub(crate) packed_box: u32,
}

pub(crate) type ClientEntities = [Option<EntityState>; MAX_CLIENTS];

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Snapshot {
    pub(crate) time: i32,
    pub(crate) is_in_game: bool,
    pub(crate) player: PlayerState,
    pub(crate) entities: ClientEntities,
}

impl Snapshot {
    /// Reads a snapshot. `base` finds the one from so many sequences before. If it has none, the
    /// snapshot is passed over.
    pub(crate) fn read<'a>(
        bits: &mut BitReader<'_>,
        baselines: &ClientEntities,
        base: impl FnOnce(u32) -> Option<&'a Self>,
    ) -> Result<Option<Self>, Malformed> {
        let time = bits.read(32)?.cast_signed();
        let (age, flags) = (bits.read(8)?, bits.read(8)?);
        for _ in 0..bits.read(8)? {
            bits.read(8)?;
        }
        let base = Some(age).filter(|&age| age > 0).and_then(base);
        let mut player = base.map(|it| it.player).unwrap_or_default();
        let mut entities = base.map_or([None; MAX_CLIENTS], |it| it.entities);
        player.read_change(bits)?;
        while let number @ ..LAST_ENTITY = bits.read(10)? {
            let index = number as usize;
            let from = |all: &ClientEntities| all.get(index).copied().flatten();
            let from = from(&entities).or(from(baselines)).unwrap_or_default();
            let changed = from.read_change(bits)?;
            if let Some(entity) = entities.get_mut(index) {
                *entity = changed;
            }
        }
        let snapshot = Self {
            time,
            is_in_game: flags & NOT_IN_GAME == 0,
            player,
            entities,
        };
        Ok((age == 0 || base.is_some()).then_some(snapshot))
    }
}

/// Reads how many of a record's fields follow.
fn listed(
    bits: &mut BitReader<'_>,
    fields: &'static [FieldKind],
) -> Result<impl Iterator<Item = (usize, FieldKind)> + use<>, Malformed> {
    let listed = fields.get(..bits.read(8)? as usize);
    let listed = listed.ok_or(Malformed("a record has more fields than protocol 71"))?;
    Ok(listed.iter().copied().enumerate())
}

fn coordinate(bits: u32) -> Result<f32, Malformed> {
    let value = Some(f32::from_bits(bits)).filter(|it| it.is_finite());
    value.ok_or(Malformed("a player's position or velocity is not a number"))
}

impl PlayerState {
    pub(crate) fn is_dead(&self) -> bool {
        self.health <= 0
    }

    fn read_change(&mut self, bits: &mut BitReader<'_>) -> Result<(), Malformed> {
        for (index, kind) in listed(bits, &TABLES.player_fields)? {
            if !bits.flag()? {
                continue;
            }
            let value = bits.field(kind)?;
            match index {
                0 => self.command_time = value.cast_signed(),
                1 => self.position.x = coordinate(value)?,
                2 => self.position.y = coordinate(value)?,
                9 => self.position.z = coordinate(value)?,
                4 => self.velocity.x = coordinate(value)?,
                5 => self.velocity.y = coordinate(value)?,
                10 => self.velocity.z = coordinate(value)?,
                8 => self.weapon_time = value.cast_signed(),
                35 => self.angle_offsets[0] = value as u16,
                26 => self.angle_offsets[1] = value as u16,
                28 => self.eye_height = value.cast_signed(),
                34 => self.mode = value,
                41 => self.weapon = value,
                _ => {}
            }
        }
        if !bits.flag()? {
            return Ok(());
        }
        let short = FieldKind::Signed(16);
        let lists = [short, short, short, FieldKind::Unsigned(32)];
        for (list, kind) in lists.into_iter().enumerate() {
            let mask = if bits.flag()? { bits.read(16)? } else { 0 };
            for index in (0..16).filter(|index| mask >> index & 1 == 1) {
                let value = bits.field(kind)?.cast_signed();
                match (list, index) {
                    (0, 0) => self.health = value,
                    (1, 1) => self.hits = value,
                    (1, 4) => self.spawns = value,
                    (2, 7) => self.rail_ammo = value,
                    _ => {}
                }
            }
        }
        Ok(())
    }
}

impl EntityState {
    /// Returns `None` if the entity is removed.
    pub(crate) fn read_change(
        mut self,
        bits: &mut BitReader<'_>,
    ) -> Result<Option<Self>, Malformed> {
        if bits.flag()? {
            return Ok(None);
        } else if !bits.flag()? {
            return Ok(Some(self));
        }
        for (index, kind) in listed(bits, &TABLES.entity_fields)? {
            if !bits.flag()? {
                continue;
            }
            let value = if bits.flag()? { bits.field(kind)? } else { 0 };
            match index {
                1 => self.position.x = f32::from_bits(value),
                2 => self.position.y = f32::from_bits(value),
                5 => self.position.z = f32::from_bits(value),
                11 => self.kind = value,
                17 => self.flags = value,
                27 => self.packed_box = value,
                _ => {}
            }
        }
        Ok(Some(self))
    }

    /// The centre and the half size of its box, if it is a living player.
    pub(crate) fn hitbox(&self) -> Option<(Vec3, Vec3)> {
        let [half_width, below, above, _] = self.packed_box.to_le_bytes().map(f32::from);
        let half = Vec3::new(half_width, half_width, (below + above - 32.0) / 2.0);
        let center = self.position + Vec3::Z * (half.z - below);
        let is_alive = self.kind == PLAYER_KIND && self.flags & DEAD == 0;
        (is_alive && half.min_element() > 0.0 && center.is_finite()).then_some((center, half))
    }

    /// It flips at each teleport and each spawn.
    pub(crate) fn teleport_flag(&self) -> bool {
        self.flags & TELEPORTED != 0
    }
}
