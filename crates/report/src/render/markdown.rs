//! `summary.md`, for a pull request or a CI job's page.

use super::audit::{audit_table, delay_cost_table, offset_sentence};
use super::table::{TextTable, Tone};
use super::{overview, sections};
use crate::format::{code_spans, printable};
use crate::report::Report;
use crate::verdict::finding::Finding;

pub(crate) fn summary(report: &Report) -> String {
    let latencies = report.latencies();
    let latencies: Vec<_> = latencies
        .iter()
        .flat_map(|name| sections::by_profile(report, name))
        .collect();
    let mut server = sections::server_rows(report);
    server.retain(|row| row.depth == 0);
    let (name, verdict) = (escape(&report.info.name), overview::verdict(report).0);
    sections::join([
        format!("## {name}: {verdict}\n"),
        sections::headline(report) + ".\n",
        report.findings().iter().map(list_item).collect(),
        table(&sections::threshold_table(report)),
        table(&sections::metric_table("Latency", &latencies)),
        sections::tick_sentence(report) + "\n",
        table(&sections::metric_table("Server", &server)),
        table(&audit_table(report, false)),
        table(&delay_cost_table(report)),
        offset_sentence(report).map_or(String::new(), |it| escape(&it) + "\n"),
        table(&sections::stage_table(report)),
    ])
}

pub(super) fn list_item(finding: &Finding) -> String {
    let severity = overview::severity(finding).0;
    let mut item = format!("- **{severity}:** {}\n", with_code(&finding.text));
    if !finding.advice.is_empty() {
        item += &format!("  - **advice:** {}\n", with_code(&finding.advice));
    }
    item
}

/// Empty for a table without rows.
pub(super) fn table(table: &TextTable) -> String {
    if table.rows.is_empty() {
        return String::new();
    }
    let line = |cells: Vec<String>| format!("| {} |\n", cells.join(" | "));
    let rule =
        (0..table.header.len()).map(|column| if table.is_text(column) { ":--" } else { "--:" });
    let mut text = line(table.header.iter().map(|cell| escape(cell)).collect());
    text += &line(rule.map(String::from).collect());
    for row in &table.rows {
        let stress = if row.tone == Tone::Bad { "**" } else { "" };
        let cells = row.cells.iter().enumerate().map(|(column, cell)| {
            let indent = "&emsp;".repeat(if column == 0 { row.depth } else { 0 });
            format!("{indent}{stress}{}{stress}", escape(cell))
        });
        text += &line(cells.collect());
    }
    text
}

/// Sets what stands in backquotes as code.
fn with_code(text: &str) -> String {
    let pieces = code_spans(text).map(|(piece, is_code)| match is_code {
        true => format!("<code>{}</code>", escape(piece)),
        false => escape(piece),
    });
    pieces.collect()
}

/// Keeps text from becoming markup.
pub(super) fn escape(text: &str) -> String {
    let mut escaped = String::new();
    for c in printable(text).chars() {
        match c {
            '<' => escaped += "&lt;",
            '>' => escaped += "&gt;",
            '&' => escaped += "&amp;",
            '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '#' | '~' | '$' | '@' => {
                escaped.extend(['\\', c])
            }
            _ => escaped.push(c),
        }
    }
    // GitHub would make a link of a bare address.
    escaped.replace("://", "\\://").replace("www.", "www\\.")
}
