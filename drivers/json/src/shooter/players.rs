//! Reads the players out of a snapshot.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::rc::Rc;

use lagswarm_bots::driver::Message;
use lagswarm_bots::driver::audit::{Hitbox, SimplePlayer, Vec3};
use serde_json::Value;

use crate::select::{BotPaths, Condition, Document, PathSet, Query, ValuePath};
use crate::template::find_field;

const MAX_ID_BYTES: usize = 128;
/// A bot remembers this many ids, and then starts afresh.
const MAX_KNOWN_IDS: usize = 8192;

/// An id as text, so that `7`, `7.0` and `"7"` are one player.
pub(super) type PlayerId = Rc<str>;
pub(super) type MappedPlayer = SimplePlayer<PlayerId>;

/// A key of the table that found nothing, and what it lacks.
#[derive(Clone, Copy)]
pub(super) struct UnmappedKey {
    pub(super) key: &'static str,
    pub(super) why: &'static str,
}

pub(super) const NO_PLAYERS: UnmappedKey = UnmappedKey {
    key: "players",
    why: "finds no array or object of players in",
};
const NO_ID: UnmappedKey = UnmappedKey {
    key: "id",
    why: "must point at a number or a short string, unless the players are keyed by id; a player is",
};
const NO_POSITION: UnmappedKey = UnmappedKey {
    key: "position",
    why: "finds no three numbers (a flat game goes by axis, as [\"/x\", 0, \"/y\"]) in the player",
};

/// A JSON pointer or a JSONPath within one player.
pub(super) enum PlayerPath {
    Pointer(String),
    Query(Query),
}

impl PlayerPath {
    pub(super) fn parse(text: &str) -> Result<Self, String> {
        let text = text.trim();
        match text.chars().next() {
            _ if find_field(text).is_some() => Err("no template can stand here".into()),
            None | Some('/') => Ok(Self::Pointer(text.into())),
            Some('$') => Query::parse(text.into())
                .map(Self::Query)
                .map_err(|why| format!("`{text}` is no JSONPath: {why}")),
            Some(_) => Err(format!(
                "`{text}` is no JSON pointer; did you mean `/{text}`?"
            )),
        }
    }

    fn find<'a>(&self, player: &'a Value) -> Option<&'a Value> {
        match self {
            Self::Pointer(pointer) => player.pointer(pointer),
            Self::Query(query) => query.path.query(player).first(),
        }
    }
}

pub(super) enum Coordinate {
    At(PlayerPath),
    Constant(f32),
}

pub(super) enum PlayerPosition {
    Whole(PlayerPath),
    ByAxis([Coordinate; 3]),
}

impl PlayerPosition {
    pub(super) fn is_constant(&self, axis: usize) -> bool {
        matches!(self, Self::ByAxis(axes) if matches!(axes[axis], Coordinate::Constant(_)))
    }

    fn read(&self, player: &Value) -> Option<Vec3> {
        let [x, y, z] = match self {
            Self::ByAxis(axes) => axes.each_ref().map(|axis| match axis {
                Coordinate::At(path) => coordinate(path.find(player)?),
                Coordinate::Constant(value) => Some(*value),
            }),
            Self::Whole(path) => match path.find(player)? {
                Value::Array(list) => <&[Value; 3]>::try_from(&list[..])
                    .ok()?
                    .each_ref()
                    .map(coordinate),
                object => [("x", "X"), ("y", "Y"), ("z", "Z")]
                    .map(|(name, capital)| coordinate(object.get(name).or(object.get(capital))?)),
            },
        };
        Some(Vec3::new(x?, y?, z?)).filter(|position| position.is_finite())
    }
}

/// JavaScript's `toFixed` makes strings of numbers.
fn coordinate(value: &Value) -> Option<f32> {
    match value {
        Value::String(text) => text.parse().ok(),
        _ => value.as_f64().map(|number| number as f32),
    }
}

pub(super) enum PlayerShape {
    /// Holds half its size.
    Box(Vec3),
    /// A capsule, or a sphere.
    Round { to_end: Vec3, radius: f32 },
}

impl PlayerShape {
    /// No point of it is further than this from its centre.
    pub(super) fn reach(&self) -> f32 {
        match *self {
            Self::Box(half) => half.length(),
            Self::Round { to_end, radius } => to_end.length() + radius,
        }
    }

    fn at(&self, center: Vec3) -> Hitbox {
        match *self {
            Self::Box(half) => Hitbox::aligned_box(center, half),
            Self::Round { to_end, radius } => {
                Hitbox::capsule(center - to_end, center + to_end, radius)
            }
        }
    }
}

/// The ids that one bot has seen. Its snapshots share them.
#[derive(Default)]
pub(super) struct KnownIds(BTreeSet<PlayerId>);

impl KnownIds {
    pub(super) fn contains(&self, id: &str) -> bool {
        self.0.contains(id)
    }

    fn add(&mut self, id: &str) -> PlayerId {
        self.0.get(id).cloned().unwrap_or_else(|| {
            let id = PlayerId::from(id);
            self.0.insert(id.clone());
            id
        })
    }
}

pub(super) struct PlayerMapping {
    pub(super) path: ValuePath,
    pub(super) id: Option<PlayerPath>,
    pub(super) position: PlayerPosition,
    /// It has paths of its own, since it reads one player and not a message.
    pub(super) dead: Option<(Condition, PathSet)>,
    pub(super) shape: PlayerShape,
}

/// What a snapshot says about its players.
#[derive(Default)]
pub(super) struct SnapshotPlayers {
    pub(super) living: Vec<MappedPlayer>,
    /// The first player that could not be read, and why.
    pub(super) unread: Option<(UnmappedKey, String)>,
}

impl PlayerMapping {
    /// Returns `None` if the snapshot has no list of players. `own` belongs to the paths of `dead`.
    pub(super) fn read(
        &self,
        (document, bot): (&Document<'_>, &BotPaths),
        own: &BotPaths,
        ids: &mut KnownIds,
    ) -> Option<SnapshotPlayers> {
        if ids.0.len() > MAX_KNOWN_IDS {
            ids.0.clear();
        }
        let mut players = SnapshotPlayers::default();
        let mut add = |key: Option<&str>, player: &Value| match self.player(key, player, own, ids) {
            Ok(living) => players.living.extend(living),
            Err(lack) => {
                _ = players
                    .unread
                    .get_or_insert_with(|| (lack, player.to_string()))
            }
        };
        let is_query = matches!(self.path, ValuePath::Query(_));
        let found = document.values(self.path, bot);
        for value in &found {
            match &**value {
                // A JSONPath may match the players one by one.
                player if is_query && self.position.read(player).is_some() => add(None, player),
                Value::Array(list) => list.iter().for_each(|player| add(None, player)),
                Value::Object(map) => map.iter().for_each(|(key, player)| add(Some(key), player)),
                _ => return None,
            }
        }
        (is_query || !found.is_empty()).then_some(players)
    }

    fn player(
        &self,
        key: Option<&str>,
        player: &Value,
        own: &BotPaths,
        ids: &mut KnownIds,
    ) -> Result<Option<MappedPlayer>, UnmappedKey> {
        if player.is_null() {
            return Ok(None);
        }
        let id = match self.id.as_ref().and_then(|path| path.find(player)) {
            Some(Value::String(text)) => Some(Cow::from(text)),
            Some(Value::Number(id)) if id.is_f64() => id.as_f64().map(|it| it.to_string().into()),
            Some(Value::Number(id)) => Some(id.to_string().into()),
            _ => key.map(Cow::from),
        };
        let id = ids.add(&id.filter(|id| id.len() <= MAX_ID_BYTES).ok_or(NO_ID)?);
        if let Some((dead, paths)) = &self.dead {
            let (text, mut found) = (player.to_string(), Vec::new());
            let document = paths.read(Message::Text(&text), own, &mut found);
            if document.is_ok_and(|document| dead.holds(&document, own)) {
                return Ok(None);
            }
        }
        let position = self.position.read(player).ok_or(NO_POSITION)?;
        Ok(Some(SimplePlayer::new(id, self.shape.at(position))))
    }
}
