//! `summary.md`, for a pull request or a CI job's page.

use super::audit::audit_table;
use super::format::printable;
use super::sections;
use super::table::{Table, Tone};
use crate::report::Report;

pub(crate) fn summary(report: &Report) -> String {
    let latencies = report.latencies();
    let latencies: Vec<_> = latencies
        .iter()
        .flat_map(|name| sections::by_profile(report, name))
        .collect();
    let mut server = sections::server_rows(report);
    server.retain(|row| row.depth == 0);
    let reasons = report
        .reasons()
        .iter()
        .map(|reason| format!("- {}\n", with_code(&reason.text)));
    let warnings = report
        .warnings()
        .iter()
        .map(|warning| format!("- Warning: {}\n", escape(warning)));
    let blocks = [
        format!(
            "## {}: {}\n",
            escape(&report.info.name),
            report.verdict().name()
        ),
        sections::headline(report) + ".\n",
        reasons.chain(warnings).collect(),
        table(&sections::threshold_table(report)),
        table(&sections::metric_table("Latency", &latencies)),
        sections::tick_sentence(report) + "\n",
        table(&sections::metric_table("Server", &server)),
        table(&audit_table(report, false)),
        table(&sections::stage_table(report)),
    ];
    blocks
        .into_iter()
        .filter(|block| !block.is_empty())
        .collect::<Vec<_>>()
        .join("\n")
}

/// Empty for a table without rows.
fn table(table: &Table) -> String {
    if table.rows.is_empty() {
        return String::new();
    }
    let line = |cells: Vec<String>| format!("| {} |\n", cells.join(" | "));
    let rule =
        (0..table.header.len()).map(|column| if table.is_wordy(column) { ":--" } else { "--:" });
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
    let pieces = text
        .split('`')
        .enumerate()
        .map(|(index, piece)| match index % 2 {
            1 => format!("<code>{}</code>", escape(piece)),
            _ => escape(piece),
        });
    pieces.collect()
}

/// Keeps text from becoming markup.
fn escape(text: &str) -> String {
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
    escaped
}
