//! `report.html`.

use maud::{DOCTYPE, html};

use crate::report::Report;

pub(crate) fn run_page(report: &Report) -> String {
    html! { (DOCTYPE) meta charset="utf-8"; title { (report.info.name) } pre { (report.terminal(false)) } }.into_string()
}
