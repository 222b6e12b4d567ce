//! Encodes and decodes messages. This is the only module that knows bincode.

use bincode::config::{Config, standard};
use lagswarm_metrics::DisconnectReason;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::player_snapshot::PackedPlayer;
use crate::protocol::{
    ActionKind, ClientMessage, MAX_CLIENT_MESSAGE_BYTES, ServerMessage, VERSION, WorldSnapshot,
};
use crate::rules::OutOfRange;

/// Without a limit, a length that claims terabytes aborts the process. bincode counts integers at
/// their size in memory, so the limit is well above the size of any real message.
const DECODE_LIMIT_BYTES: usize = 1 << 22;

fn config() -> impl Config {
    standard().with_limit::<DECODE_LIMIT_BYTES>()
}

/// Why a message could not be decoded.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DecodeError {
    /// The message ends early, has bytes left over, or holds an unknown variant.
    #[error("the message does not follow the protocol")]
    Malformed,
    /// The message is too long.
    #[error("the message is over {MAX_CLIENT_MESSAGE_BYTES} bytes")]
    Oversized,
    /// A number in the message is NaN or infinite.
    #[error("the message holds a number that is not finite")]
    NonFinite,
    /// The other end speaks this version of the protocol.
    #[error("the other end speaks version {0} of the protocol, and this one version {VERSION}")]
    WrongVersion(u16),
    /// The message is a welcome in which this rule is out of range.
    #[error("in the welcome's rules, {0}")]
    Rules(Box<OutOfRange>),
}

impl From<DecodeError> for DisconnectReason {
    fn from(error: DecodeError) -> Self {
        match error {
            DecodeError::Malformed | DecodeError::Rules(_) => Self::Malformed,
            DecodeError::Oversized => Self::Oversized,
            DecodeError::NonFinite => Self::NonFinite,
            DecodeError::WrongVersion(_) => Self::WrongVersion,
        }
    }
}

/// A message from the server, decoded.
#[derive(Clone, Debug, PartialEq)]
pub struct DecodedMessage<'a> {
    /// The message.
    pub message: ServerMessage<'static>,
    /// For a snapshot, the part that all clients share, and the players in rising order of id.
    pub world: Option<(WorldSnapshot<'static>, &'a [PackedPlayer])>,
}

/// Replaces the contents of `buffer` with the bytes of a message or of a [`WorldSnapshot`].
pub fn encode<'a>(value: &impl Serialize, buffer: &'a mut Vec<u8>) -> &'a [u8] {
    buffer.clear();
    bincode::serde::encode_into_std_write(value, buffer, config())
        .expect("every message has a known length, and a Vec takes any write");
    buffer
}

/// Reads what a client sent.
///
/// # Errors
/// Says what is wrong with the bytes.
pub fn decode_client(bytes: &[u8]) -> Result<ClientMessage, DecodeError> {
    if bytes.len() > MAX_CLIENT_MESSAGE_BYTES {
        return Err(DecodeError::Oversized);
    }
    check_version(bytes)?;
    let (message, []) = take(bytes)? else {
        return Err(DecodeError::Malformed);
    };
    if let ClientMessage::Input(input) = &message {
        for action in &input.actions {
            if let ActionKind::Fire(shot) = &action.kind {
                check_finite(&shot.origin)?;
            }
        }
    }
    Ok(message)
}

/// Reads what a server sent.
///
/// # Errors
/// Says what is wrong with the bytes.
pub fn decode_server(bytes: &[u8]) -> Result<DecodedMessage<'_>, DecodeError> {
    check_version(bytes)?;
    let (message, mut rest) = take(bytes)?;
    let mut world = None;
    match &message {
        ServerMessage::Snapshot(_) => {
            let (shared, tail) = take(rest)?;
            let (players, left_over) = tail.as_chunks();
            (world, rest) = (Some((shared, players)), left_over);
        }
        ServerMessage::Welcome(welcome) => {
            (welcome.rules.validate()).map_err(|error| DecodeError::Rules(error.into()))?;
            if !welcome.arena.is_valid() {
                return Err(DecodeError::Malformed);
            }
        }
        ServerMessage::Inspection(inspection) => {
            check_finite(inspection.rewound.as_flattened())?;
            check_finite(inspection.present.as_flattened())?;
        }
        ServerMessage::Pong { .. } | ServerMessage::Events { .. } => {}
    }
    rest.is_empty()
        .then_some(DecodedMessage { message, world })
        .ok_or(DecodeError::Malformed)
}

fn take<T: DeserializeOwned>(bytes: &[u8]) -> Result<(T, &[u8]), DecodeError> {
    let decoded = bincode::serde::decode_from_slice(bytes, config());
    let (value, used) = decoded.map_err(|_| DecodeError::Malformed)?;
    Ok((value, &bytes[used..]))
}

/// A join and a welcome are variant 0 and begin with the version, whatever may follow it.
fn check_version(bytes: &[u8]) -> Result<(), DecodeError> {
    let [0, rest @ ..] = bytes else {
        return Ok(());
    };
    match take(rest)?.0 {
        VERSION => Ok(()),
        other => Err(DecodeError::WrongVersion(other)),
    }
}

fn check_finite(numbers: &[f32]) -> Result<(), DecodeError> {
    let finite = numbers.iter().all(|number| number.is_finite());
    finite.then_some(()).ok_or(DecodeError::NonFinite)
}
