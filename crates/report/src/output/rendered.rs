//! Writes the files that are rendered from a report.

use std::fs;
use std::path::Path;

use crate::error::ReportError;
use crate::layout::PAGE;
use crate::report::Report;
use crate::{html, render};

type Render = fn(&Report) -> String;

/// The summary is last, so that it can report a failure to write any of the others.
pub(super) const RENDERED: [(&str, Render); 4] = [
    (PAGE, html::run_page),
    ("junit.xml", render::junit::xml),
    ("summary.md", render::markdown::summary),
    ("summary.json", Report::summary_json),
];

/// Writes the rendered files. A failure makes the report invalid.
pub(super) fn render_files(report: &mut Report) {
    report.is_rendered = true;
    for (name, render) in RENDERED {
        if let Err(error) = replace_file(&report.dir.join(name), &render(report))
            && std::mem::take(&mut report.is_rendered)
        {
            report.assessment.fail_to_write(error.to_string());
        }
    }
}

/// Writes a file whole or not at all.
///
/// # Errors
/// Names the file and the cause.
pub fn replace_file(path: &Path, text: &str) -> Result<(), ReportError> {
    let draft = path.with_added_extension("draft");
    let written = fs::write(&draft, text).and_then(|()| fs::rename(&draft, path));
    if written.is_err() {
        let _ = fs::remove_file(&draft);
    }
    written.map_err(ReportError::writing(path))
}
