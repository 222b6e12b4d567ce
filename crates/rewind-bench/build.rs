//! Notes how this crate is compiled: instruction counts compare only between like builds.

use std::env;
use std::process::Command;

fn main() {
    let variable = |name: &str| env::var(name).unwrap_or_default();
    let output = Command::new(variable("RUSTC")).arg("--version").output();
    let version = output.expect("cargo names a compiler that runs").stdout;
    println!(
        "cargo::rustc-env=LAGSWARM_COMPILER={} for {}, opt-level {}, features {}",
        String::from_utf8_lossy(&version).trim(),
        variable("TARGET"),
        variable("OPT_LEVEL"),
        variable("CARGO_CFG_TARGET_FEATURE"),
    );
    println!("cargo::rerun-if-changed=build.rs");
}
