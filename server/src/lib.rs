//! Server-side rewind for shooters, and lagswarm's reference game server.

pub mod rewind;
