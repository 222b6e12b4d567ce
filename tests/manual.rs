//! The manual's reference of metrics and counters is generated from the catalogue.
//! `UPDATE_EXPECT=1 cargo test --test manual` writes it again.

use std::fmt::Write;

use lagswarm_bots::driver::Driver;
use lagswarm_metrics::{Origin, SeriesKind, catalogue, names};
use lagswarm_shooter::{ShooterSettings, Shooters};

const MARKER: &str = "<!-- The rest is generated from crates/metrics/src/names.rs. -->\n";

#[test]
fn the_reference_of_metrics_is_current() {
    let page = expect_test::expect_file!["../docs/metrics.md"];
    let mut text = page.data().split(MARKER).next().unwrap().to_owned() + MARKER;
    for entries in names::ENTRIES.chunk_by(|a, b| a.origin == b.origin) {
        let origin = match entries[0].origin {
            Origin::Engine => "every bot",
            Origin::Shooter => "the shooters",
            Origin::Audit => "the hit audit",
            Origin::Screen => "the bots' screens",
            Origin::Json => "the JSON driver",
            Origin::Quake3 => "the OpenArena bots",
            Origin::Server => "the server",
        };
        text +=
            &format!("\n## From {origin}\n\n| Name | Kind | Unit | Meaning |\n|---|---|---|---|\n");
        for entry in entries {
            let name = (entry.member).map_or(entry.name.into(), |member| {
                catalogue::member(entry.name, member)
            });
            let kind = match entry.kind {
                SeriesKind::Metric => "metric",
                SeriesKind::Counter => "counter",
                SeriesKind::Gauge => "gauge",
            };
            writeln!(
                text,
                "| `{name}` | {kind} | {} | {} |",
                entry.unit, entry.meaning
            )
            .unwrap();
        }
    }
    page.assert_eq(&text);
}

#[test]
fn the_catalogue_has_every_name_that_is_declared() {
    use lagswarm_server::{match_manager, net};
    let shooters = Shooters::new(ShooterSettings::default());
    let metrics = [
        lagswarm_bots::engine::metrics(),
        shooters.metrics(),
        match_manager::metrics(),
    ];
    let counters = [
        lagswarm_bots::engine::counters(),
        shooters.counters(),
        match_manager::counters(),
        net::counters(),
    ];
    for (kind, declared) in [
        (SeriesKind::Metric, metrics.concat()),
        (SeriesKind::Counter, counters.concat()),
    ] {
        for name in declared {
            let by_weapon =
                catalogue::member_of(names::BY_WEAPON, &name).and_then(|rest| rest.split_once('.'));
            let entry = catalogue::find(by_weapon.map_or(&name, |(_, counter)| counter));
            let entry = entry.unwrap_or_else(|| panic!("{name} is not in the catalogue"));
            assert_eq!(entry.kind, kind, "{name}");
            if [names::CONNECT_FAILURES, names::LOCAL_FAILURES].contains(&entry.name) {
                let cause = catalogue::member_of(entry.name, &name).unwrap();
                assert!(entry.meaning.contains(&format!("`{cause}`")), "{name}");
            }
        }
    }
}
