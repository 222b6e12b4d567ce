//! Uses every public item of `lagswarm` and `lagswarm_server::rewind` as they were released.

pub mod audit;
pub mod datagrams;
mod driver;
pub mod enet;
mod engines;
mod rewind;

fn main() -> std::process::ExitCode {
    rewind::judge_shots();
    engines::judge_shots();
    lagswarm::main_with(driver::Echo)
}
