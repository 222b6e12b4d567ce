//! The WebSocket edge of lagswarm's bots and server.
