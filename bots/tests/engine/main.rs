//! The engine, through its public API: on virtual time, and over sockets against broken servers.

mod enet;
mod enet_peers;
mod faults;
mod live;
mod mock;
mod pinger;
mod results;
mod virtual_runs;
