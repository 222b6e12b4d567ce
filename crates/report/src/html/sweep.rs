//! The page of a sweep.

use maud::{Markup, html};

use super::parts::{self, Banner, collapsed, table};
use super::sweep_charts::{MAX_PANELS, cost_charts, figure_charts};
use super::titled_chart::TitledChart;
use crate::format::{count, printable};
use crate::layout::{PAGE, SWEEP_TABLE};
use crate::render::sweep::{cost_definition, network_table, setting_table};
use crate::render::table::Tone;
use crate::sweep::costs::DelayCosts;
use crate::sweep::results::SweepResults;
use crate::verdict::outcome::RunOutcome;

/// The page, and the charts whose files it links to.
pub(crate) fn sweep_page(sweep: &SweepResults) -> (String, Vec<TitledChart>) {
    let mut charts = Vec::new();
    let mut show = |more: Vec<TitledChart>| {
        let pair = html! { .pair { @for chart in &more { (chart.figure()) } } };
        charts.extend(more);
        pair
    };
    let costs = DelayCosts::of(sweep, None).map(|costs| {
        let body = html! {
            p.note {
                "Too little delay freezes the screen. Too much lets hits land behind cover, and what "
                "reaches past the rewind limit is denied. " (cost_definition(&costs))
            }
            @for (panel, cheapest) in costs.cheapest().take(MAX_PANELS).enumerate() {
                h3 { (printable(&cheapest.text)) }
                (show(cost_charts(sweep, &costs, cheapest.setting, panel)))
                (table(&network_table(sweep, cheapest.setting, &costs)))
            }
        };
        ("Costs of delay", body)
    });
    let shown = sweep.shown().into_iter();
    let figures = shown.flat_map(|(figure, _)| figure_charts(sweep, figure));
    let figures = html! {
        @if sweep.grid.panels().count() > MAX_PANELS {
            p.note { "Each figure has only its first " (MAX_PANELS) " charts. The table has every setting." }
        }
        (show(figures.collect()))
    };
    let settings = html! {
        p.note {
            "Each figure is the mean of a setting's valid runs, with its 95% confidence interval. "
            a href=(SWEEP_TABLE) { (SWEEP_TABLE) } " has every run, and more figures."
        }
        .settings { (table(&setting_table(sweep))) }
        (collapsed("Each run's report", run_table(sweep)))
    };
    let (word, tone) = match sweep.outcome() {
        RunOutcome::Passed => ("sweep", Tone::Plain),
        outcome => (outcome.name(), outcome.into()),
    };
    let banner = Banner {
        tone,
        word,
        name: &sweep.name,
        line: sweep.headline(),
        findings: &sweep.findings().0,
    };
    let sections = costs.into_iter();
    let sections = sections.chain([("Figures", figures), ("Settings", settings)]);
    let title = format!("{}: sweep", sweep.name);
    (parts::page(&title, html! { (banner) }, sections), charts)
}

fn run_table(sweep: &SweepResults) -> Markup {
    html! {
        .scroll tabindex="0" { table {
            thead { tr { @for title in ["run", "verdict", "setting", "finding"] { th.words { (title) } } } }
            tbody { @for (setting, run) in sweep.all_runs() {
                tr.(Tone::from(run.outcome).as_ref()) {
                    td.words { @match &run.folder {
                        Some(folder) => a href={ (folder) "/" (PAGE) } { (folder) },
                        None => { "repeat " (count(run.repeat as u64)) },
                    } }
                    td.words { (run.outcome.name()) }
                    td.words { (printable(&Vec::from_iter(sweep.grid.values(setting)).join(", "))) }
                    td.words { @if let Some(finding) = &run.finding { (printable(&finding.text)) } }
                }
            } }
        } }
    }
}
