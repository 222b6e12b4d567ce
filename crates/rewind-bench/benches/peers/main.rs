//! Times the rewind beside other designs, on the same frames and shots.
//!
//! Each design judges the nearest hit among all players, with no walls, and all must agree.

mod design;
mod judging;
mod lagswarm;
mod list;
mod parry;
mod parry_bvh;
mod parry_on_demand;
mod whole;

fn main() {
    let wanted = |part: &str| {
        !std::env::args().any(|arg| arg != part && ["judging", "whole"].contains(&&*arg))
    };
    let mut fields = Vec::new();
    if wanted("judging") {
        fields.extend([judging::compare(64, 1800), judging::compare(1024, 120)]);
    }
    if wanted("whole") {
        fields.push(format!("\"whole\":{{{}}}", whole::compare(64)));
    }
    println!("\n{{{}}}", fields.join(","));
}
