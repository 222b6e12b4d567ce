//! Names the likely cause of a rewind's error, from how it varies with the round trip.

use lagswarm_metrics::Measurements;
use lagswarm_metrics::names::{LINK_DELAY, RTT, SHOT_LATENCY, SHOTS_FIRED, SNAPSHOT_GAP};

use super::evidence::Evidence;
use crate::analysis::offset::{NoOffset, RewindOffset, SAME_OFFSET_MS};

/// A smaller offset may be no more than a server's rounding to its ticks.
const LEAST_ERROR_MS: f64 = 12.0;
/// Round trips that are closer than this count as one network.
const DISTINCT_ROUND_TRIPS_MS: f64 = 30.0;
/// A history shorter than this is no rewind at all.
const LEAST_HISTORY_MS: f64 = 40.0;
/// A shot may wait this long for the server's next tick, or be judged in its last one.
const TICK_MS: f64 = 20.0;

/// A mistake that leaves out shares of the interpolation delay and of the round trip.
struct RewindMistake {
    interpolation: f64,
    round_trip: f64,
    text: &'static str,
    advice: &'static str,
}

const NO_REWIND: RewindMistake = RewindMistake {
    interpolation: 1.0,
    round_trip: 1.0,
    text: "the server does no rewind",
    advice: "keep a history of positions, and judge each shot at the moment on its shooter's screen",
};
const MISTAKES: [RewindMistake; 5] = [
    RewindMistake {
        interpolation: 1.0,
        round_trip: 0.0,
        text: "the rewind leaves out the interpolation delay",
        advice: "rewind by the client's interpolation delay as well",
    },
    NO_REWIND,
    RewindMistake {
        interpolation: 0.0,
        round_trip: 0.5,
        text: "the server rewinds half a round trip too little",
        advice: "from a shot's arrival, go back by the whole round trip: the screen was already old",
    },
    RewindMistake {
        interpolation: 0.0,
        round_trip: -0.5,
        text: "the server rewinds half a round trip too much",
        advice: "subtract no latency from a time that the client read off its screen",
    },
    RewindMistake {
        interpolation: 1.0,
        round_trip: 0.5,
        text: "the rewind leaves out the interpolation delay and half a round trip",
        advice: "from a shot's arrival, go back by the whole round trip and the interpolation delay",
    },
];
const SHORT_HISTORY: &str = "the history is too short for the slower networks";
const LONGER_HISTORY: &str =
    "keep a history of at least the round trip plus the interpolation delay";

/// What a finding says about the rewind's error.
pub(super) struct RewindError {
    pub(super) text: String,
    pub(super) advice: String,
}

/// A profile whose offset is known.
struct ProfileOffset<'a> {
    name: &'a str,
    offset: RewindOffset,
    round_trip_ms: f64,
    interpolation_ms: f64,
    /// The time between two snapshots, or 0 if it is unknown.
    frame_ms: f64,
    /// How far back every network's shots reach, if that is within the server's last frame.
    frame_lag_ms: f64,
}

impl ProfileOffset<'_> {
    fn is_wrong(&self) -> bool {
        self.offset.ms.abs() > LEAST_ERROR_MS.max(self.offset.margin_ms)
    }

    /// How far back the server reached.
    fn reach_ms(&self) -> f64 {
        self.interpolation_ms + self.round_trip_ms - self.offset.ms
    }

    fn misfit_ms(&self, mistake: &RewindMistake) -> f64 {
        let mut expected = mistake.interpolation * self.interpolation_ms;
        if mistake.text == NO_REWIND.text {
            expected -= self.frame_lag_ms;
        }
        (self.offset.ms - expected - mistake.round_trip * self.round_trip_ms).abs()
    }

    fn fits(&self, mistake: &RewindMistake) -> bool {
        let of_link =
            (0.1 * self.round_trip_ms + TICK_MS * mistake.round_trip) * mistake.round_trip;
        self.misfit_ms(mistake) <= 10.0 + self.offset.margin_ms / 2.0 + of_link.abs()
    }
}

/// Returns `None` unless the shots show an error.
pub(super) fn diagnose(run: Evidence<'_>) -> Option<RewindError> {
    let (mut known, mut unexplained, mut networks) = (Vec::new(), Vec::new(), 0);
    for (name, measured) in &run.totals.by_source.profiles {
        networks += usize::from(measured.counter(SHOTS_FIRED) > 0);
        let Some(counts) = measured.shifts.as_deref() else {
            continue;
        };
        let round_trip_ms = round_trip_ms(measured);
        match RewindOffset::of(counts) {
            Ok(offset) => known.push(ProfileOffset {
                name,
                offset,
                round_trip_ms,
                interpolation_ms: counts.interpolation_us as f64 / 1e3 / counts.shots() as f64,
                frame_ms: median_ms(measured, SNAPSHOT_GAP).unwrap_or(0.0),
                frame_lag_ms: 0.0,
            }),
            Err(NoOffset::Unexplained) if counts.denied.shots > counts.confirmed.shots => {
                unexplained.push((name.as_str(), round_trip_ms));
            }
            Err(_) => {}
        }
    }
    known.sort_by(|a, b| a.round_trip_ms.total_cmp(&b.round_trip_ms));
    find_frame_lag(&mut known);
    let pooled = run.totals.rewind_offset();
    let is_wrong = |it: &RewindOffset| it.ms.abs() > LEAST_ERROR_MS.max(it.margin_ms);
    let pooled_error = pooled.ok().filter(is_wrong).map(|pooled| RewindError {
        text: format!(
            "shots are judged {} than players see them",
            sized(pooled.ms)
        ),
        advice: "run for longer, so that each network shows its own error and so the cause".into(),
    });
    let Some(slowest) = known.last() else {
        return pooled_error;
    };
    if !known.iter().any(ProfileOffset::is_wrong) {
        // A server that finds nothing beyond its history gives no offset there.
        let is_slower = |it: &&(&str, f64)| it.1 > slowest.round_trip_ms + DISTINCT_ROUND_TRIPS_MS;
        let Some((name, _)) = unexplained.iter().find(is_slower) else {
            return pooled_error;
        };
        return Some(RewindError {
            text: format!(
                "shots are judged as players see them on {}, but at no moment near that on {name}: \
                 most likely {SHORT_HISTORY}",
                slowest.name
            ),
            advice: LONGER_HISTORY.into(),
        });
    }
    let size = describe(&known, networks, pooled.ok()?.ms);
    let is_one_network = slowest.round_trip_ms - known[0].round_trip_ms < DISTINCT_ROUND_TRIPS_MS;
    let causes = causes(&known, is_one_network);
    let others = causes.iter().skip(1).map(|cause| cause.0);
    let others = others.collect::<Vec<_>>().join(", or ");
    let second = match known.len() < networks {
        true => "run for longer, so that the shots of the other networks can tell too",
        false => {
            "add a second network with a much longer or shorter round trip, as in \
                  `--profile lan --profile rtt=200ms`"
        }
    };
    let (text, advice) = match (causes.first(), is_one_network) {
        (None, false) => (
            size,
            "no usual mistake has that size; check the clocks, and that server and bots agree on \
             the interpolation delay"
                .into(),
        ),
        (None, true) => (
            size,
            format!("{second}, to see whether the error grows with it"),
        ),
        // A fixed error would hardly be just as large as all that a rewind must make up for.
        (Some((cause, advice)), true) if *cause == NO_REWIND.text && causes.len() == 1 => (
            format!("{size}: most likely {cause}"),
            format!("{advice}; to rule out a fixed error, {second}"),
        ),
        (Some((cause, _)), true) => {
            let all = causes
                .iter()
                .skip(1)
                .map(|cause| cause.0)
                .chain(["the error is a fixed one"]);
            let others = all.collect::<Vec<_>>().join(", or ");
            (
                format!(
                    "{size}: either {cause}, or {others}; one round trip cannot tell these apart"
                ),
                second.into(),
            )
        }
        (Some((cause, advice)), false) => (
            format!("{size}: most likely {cause}"),
            match others.is_empty() {
                true => (*advice).into(),
                false => format!("{advice}; another network would rule out that {others}"),
            },
        ),
    };
    Some(RewindError { text, advice })
}

/// A server without a rewind may judge against its last frame, as OpenArena does. Its shots then all
/// reach back by the same time, which is at most a frame.
fn find_frame_lag(known: &mut [ProfileOffset<'_>]) {
    let wrong = known.iter().filter(|it| it.is_wrong());
    let reach = wrong.clone().map(ProfileOffset::reach_ms).sum::<f64>() / wrong.count() as f64;
    for profile in known {
        profile.frame_lag_ms = reach.max(0.0).min(profile.frame_ms);
    }
}

/// The causes that fit, with their advice, the best first. `known` is in order of round trip.
fn causes(known: &[ProfileOffset<'_>], is_one_network: bool) -> Vec<(&'static str, &'static str)> {
    let mean = |of: &dyn Fn(&ProfileOffset<'_>) -> f64| {
        known.iter().map(of).sum::<f64>() / known.len() as f64
    };
    let mean_offset = mean(&|it| it.offset.ms);
    let misfit_of_fixed_error = mean(&|it| (it.offset.ms - mean_offset).abs());
    let misfit = |mistake: &RewindMistake| mean(&|it| it.misfit_ms(mistake));
    let is_alike = are_alike(known);
    let round_trips = spread(known.iter().map(|it| it.round_trip_ms));
    let fits = |mistake: &&RewindMistake| {
        // Among many networks, a few wild ones may stray.
        let strays = known.iter().filter(|it| !it.fits(mistake)).count();
        let should_vary = !is_one_network
            && mistake.round_trip.abs() * round_trips > 2.0 * least_difference_ms(known);
        strays <= known.len() / 4
            && !(should_vary && is_alike && misfit(mistake) > misfit_of_fixed_error)
    };
    let mut mistakes: Vec<_> = MISTAKES.iter().filter(fits).collect();
    if is_one_network {
        // The last is only a blend of the others.
        mistakes.truncate(2);
        let best = mistakes
            .iter()
            .map(|it| misfit(it))
            .fold(f64::MAX, f64::min);
        mistakes.retain(|it| misfit(it) <= best + SAME_OFFSET_MS);
    } else {
        mistakes.sort_by(|a, b| misfit(a).total_cmp(&misfit(b)));
    }
    let mut causes: Vec<_> = mistakes.iter().map(|it| (it.text, it.advice)).collect();
    if is_history_short(known) && (is_one_network || !is_alike) {
        // Every other mistake leaves some error on the fast networks too.
        let is_too_exact = |it: &ProfileOffset<'_>, mistake: &RewindMistake| {
            it.misfit_ms(mistake) > it.offset.ms.abs() + it.offset.margin_ms / 2.0
        };
        let is_likeliest = (mistakes.iter()).all(|mistake| {
            known
                .iter()
                .any(|it| !it.is_wrong() && is_too_exact(it, mistake))
        });
        let place = if is_likeliest { 0 } else { causes.len() };
        causes.insert(place, (SHORT_HISTORY, LONGER_HISTORY));
    }
    causes
}

/// Whether the slower networks all stop at the same reach, or fall back to the present, while the
/// faster ones are within it.
fn is_history_short(known: &[ProfileOffset<'_>]) -> bool {
    let (right, wrong) = known.split_at(known.iter().take_while(|it| !it.is_wrong()).count());
    let reaches = || wrong.iter().map(ProfileOffset::reach_ms);
    let needed = right
        .iter()
        .map(ProfileOffset::reach_ms)
        .fold(0.0, f64::max);
    let slack = |it: &ProfileOffset<'_>| TICK_MS + 0.1 * it.round_trip_ms;
    let slack = wrong.iter().map(slack).fold(0.0, f64::max);
    let stop_alike = spread(reaches()) <= slack
        && wrong.iter().all(|it| {
            let least = LEAST_HISTORY_MS.max(it.frame_ms + it.offset.margin_ms);
            it.reach_ms() >= least.max(needed - slack)
        });
    let fall_back = !right.is_empty() && wrong.iter().all(|it| it.fits(&NO_REWIND));
    wrong.iter().all(|it| it.offset.ms > 0.0) && (stop_alike || fall_back)
}

fn describe(known: &[ProfileOffset<'_>], networks: usize, overall_ms: f64) -> String {
    let by_size = |a: &&ProfileOffset<'_>, b: &&ProfileOffset<'_>| {
        a.offset.ms.abs().total_cmp(&b.offset.ms.abs())
    };
    let (least, most) = (known.iter().min_by(by_size), known.iter().max_by(by_size));
    let (least, most) = least.zip(most).expect("some profile has an error");
    let is_alike = are_alike(known);
    let (ms, whom) = match known.len() {
        1 => (most.offset.ms, format!("on {}", most.name)),
        count if is_alike && count == networks => (overall_ms, "on every network".into()),
        _ if is_alike => (overall_ms, "on every network whose shots can tell".into()),
        _ => {
            let other = match least.is_wrong() {
                true => sized(least.offset.ms),
                false => "on time".into(),
            };
            let whom = format!("on {}, and {other} on {}", most.name, least.name);
            (most.offset.ms, whom)
        }
    };
    format!(
        "shots are judged {} than players see them, {whom}",
        sized(ms)
    )
}

fn are_alike(known: &[ProfileOffset<'_>]) -> bool {
    spread(known.iter().map(|it| it.offset.ms)) <= least_difference_ms(known)
}

/// Offsets that are closer than this cannot be told apart.
fn least_difference_ms(known: &[ProfileOffset<'_>]) -> f64 {
    known
        .iter()
        .map(|it| it.offset.margin_ms)
        .fold(SAME_OFFSET_MS, f64::max)
}

fn sized(ms: f64) -> String {
    let way = if ms < 0.0 { "earlier" } else { "later" };
    format!("{:.0} ms {way}", ms.abs())
}

fn spread(values: impl Iterator<Item = f64> + Clone) -> f64 {
    values.clone().fold(f64::MIN, f64::max) - values.fold(f64::MAX, f64::min)
}

/// Without pings, it is the emulated link's, plus what the quickest verdict took beyond that.
fn round_trip_ms(measured: &Measurements) -> f64 {
    let least = |metric| {
        measured
            .metric(metric)
            .and_then(|it| it.min())
            .unwrap_or(0.0)
    };
    let beyond_link = (least(SHOT_LATENCY) - least(LINK_DELAY)).max(0.0);
    let of_link = median_ms(measured, LINK_DELAY).unwrap_or(0.0);
    median_ms(measured, RTT).unwrap_or(of_link + beyond_link / 1e6)
}

fn median_ms(measured: &Measurements, metric: &str) -> Option<f64> {
    Some(measured.metric(metric)?.percentile(50.0)? / 1e6)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each network is its round trip and its offset. Frames and the interpolation are 50 ms.
    fn causes_of(networks: &[(f64, f64)]) -> Vec<&'static str> {
        let profile = |&(round_trip_ms, ms)| ProfileOffset {
            name: "",
            offset: RewindOffset {
                ms,
                margin_ms: 10.0,
            },
            round_trip_ms,
            interpolation_ms: 50.0,
            frame_ms: 50.0,
            frame_lag_ms: 0.0,
        };
        let mut known: Vec<_> = networks.iter().map(profile).collect();
        find_frame_lag(&mut known);
        let causes = causes(&known, networks.len() == 1);
        causes.iter().map(|cause| cause.0).collect()
    }

    #[test]
    fn a_server_that_judges_by_its_last_frame_has_no_rewind() {
        assert_eq!(causes_of(&[(140.0, 146.0)]), [NO_REWIND.text]);
        assert_eq!(
            causes_of(&[(20.0, 26.0), (140.0, 146.0)])[0],
            NO_REWIND.text
        );
        // Here the interpolation delay and half a round trip are just as much.
        assert_eq!(causes_of(&[(100.0, 100.0)]).len(), 2);
    }
}
