//! Uses every public item of `lagswarm` and `lagswarm_server::rewind` as they were released.

mod add_all;
pub mod audit;
pub mod datagrams;
mod driver;
pub mod enet;
mod engines;
mod rewind;

fn main() -> std::process::ExitCode {
    rewind::judge_shots();
    engines::judge_shots();
    add_all::record();
    lagswarm::main_with(driver::Echo)
}
