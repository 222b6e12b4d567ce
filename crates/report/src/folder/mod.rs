//! A run's folder.
//!
//! `run.json` and `intervals.jsonl` are the record. Every other file is rendered from those two,
//! and can be rendered again.

mod header;
mod hlog;
mod journal;
mod lines;
mod merge;
mod recording;
mod shards;
mod stored;
#[cfg(test)]
mod tests;

use std::fs;
use std::path::Path;

pub use recording::{Flow, Recording};
pub(crate) use shards::scenario_differences;
pub use stored::StoredRun;

use crate::error::Error;
use crate::report::Report;
use crate::verdict::Blame;
use crate::{html, render};

/// The version of the record. Every later release reads every earlier version.
pub(crate) const FORMAT: u64 = 1;

const HEADER: &str = "run.json";
const JOURNAL: &str = "intervals.jsonl";
const HLOG: &str = "histograms.hlog";
const SCENARIO: &str = "scenario.toml";
pub(crate) const PAGE: &str = "report.html";

type Render = fn(&Report) -> String;

/// The summary is last, so that it tells of a failure to write any of the others.
const RENDERED: [(&str, Render); 4] = [
    (PAGE, html::run_page),
    ("junit.xml", render::junit::xml),
    ("summary.md", render::markdown::summary),
    ("summary.json", render::summary::json),
];

/// Writes the rendered files. A failure makes the report invalid.
fn render_files(report: &mut Report) {
    report.is_rendered = true;
    for (name, render) in RENDERED {
        if let Err(error) = replace_file(&report.dir.join(name), &render(report))
            && std::mem::take(&mut report.is_rendered)
        {
            report.judgement.blame(Blame::Setup, error.to_string());
        }
    }
}

/// Writes a file whole or not at all.
///
/// # Errors
/// Names the file and the cause.
pub fn replace_file(path: &Path, text: &str) -> Result<(), Error> {
    let draft = path.with_added_extension("draft");
    let written = fs::write(&draft, text).and_then(|()| fs::rename(&draft, path));
    if written.is_err() {
        let _ = fs::remove_file(&draft);
    }
    written.map_err(Error::writing(path))
}

/// Some editors and archivers put a byte-order mark before text.
fn without_bom(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes)
}
