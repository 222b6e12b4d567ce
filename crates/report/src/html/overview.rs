//! The first screen of `report.html`: the verdict, the findings, the headline figures and two
//! histograms.

use lagswarm_metrics::names::TICK;
use maud::{Markup, html};

use super::chart::{self, Chart, GREY, HALF_WIDTH};
use super::curves::{self, ChartSeries, Layering};
use super::parts::Banner;
use crate::format::{self, printable};
use crate::render::{overview, sections};
use crate::report::Report;

const HISTOGRAM_HEIGHT: u32 = 170;

pub(super) fn first_screen(report: &Report) -> Markup {
    let (word, tone) = overview::verdict(report);
    let date = format::date(report.info.started_unix_ms);
    let banner = Banner {
        tone,
        word,
        name: &report.info.name,
        line: format!("{} · {date}", sections::conditions(report)),
        findings: report.findings(),
    };
    html! {
        (banner)
        .tiles { @for figure in overview::figures(report) {
            div class=(figure.tone.as_ref()) {
                span { (printable(&figure.name)) }
                b { (figure.value) }
                small { (figure.remark) }
            }
        } }
        section #histograms {
            .pair { (latency(report)) (tick(report)) }
            @if report.info.is_virtual { p.note { (sections::VIRTUAL) } }
        }
    }
}

fn latency(report: &Report) -> Markup {
    let Some(&metric) = report.latencies().first() else {
        return absent("Latency", "The bots measured no latency.");
    };
    let profiles = report.profiles().into_iter();
    let series = curves::series(profiles.map(|(name, measured)| (name, measured.metric(metric))));
    let histogram = curves::histogram(&series, Layering::Stacked);
    low_figure(&format!("Latency: {metric}"), &histogram)
}

fn tick(report: &Report) -> Markup {
    let Some(samples) = report.distribution(TICK) else {
        return absent("Tick time", &sections::tick_sentence(report));
    };
    let series = ChartSeries {
        name: TICK.into(),
        colour: GREY,
        samples,
    };
    let histogram = curves::histogram_with_budget(series, report.totals.tick_budget_ns);
    low_figure("Tick time", &histogram)
}

fn low_figure(caption: &str, histogram: &Chart) -> Markup {
    let svg = histogram.svg(caption, HALF_WIDTH, HISTOGRAM_HEIGHT);
    chart::figure(caption, &histogram.legend, svg)
}

fn absent(caption: &str, why: &str) -> Markup {
    chart::figure(caption, &[], html! { p.absent { (why) } })
}
