//! How many bots there are, and when: the ramp, stages, churn and storms.

use std::time::Duration;

use lagswarm_bots::engine::{Churn, LoadStage, MAX_BOTS, MAX_STAGES, Plan, Storm};

use crate::connection::check_wait;
use crate::driver::DriverKind;
use crate::error::{KeyError, require};
use crate::quake3;
use crate::scenario::Scenario;
use crate::values::{HumanDuration, Percentage};

const DEFAULT_BOTS: u32 = 300;
const DEFAULT_RAMP: HumanDuration = HumanDuration(Duration::from_secs(3));
const DEFAULT_DURATION: HumanDuration = HumanDuration(Duration::from_secs(10));
const DEFAULT_PAUSE: HumanDuration = HumanDuration(Duration::from_secs(1));
const SHORTEST_STAGE: Duration = Duration::from_millis(1);

impl Scenario {
    /// The most bots at any time.
    pub(crate) fn peak_bots(&self) -> u32 {
        let counts = self.stage.iter().filter_map(|stage| stage.bots);
        let default = match self.driver_kind() {
            Some(DriverKind::Quake3) => quake3::DEFAULT_BOTS,
            _ => DEFAULT_BOTS,
        };
        counts.chain(self.bots).max().unwrap_or(default)
    }

    pub(crate) fn measured_time(&self) -> Duration {
        match &self.stage[..] {
            [] => self.duration.unwrap_or(DEFAULT_DURATION).0,
            stages => stages.iter().map(|stage| stage.duration.0).sum(),
        }
    }

    /// Makes `peak` the most bots at any time, and keeps the shape of the stages.
    pub fn scale_bots(&mut self, peak: u32) {
        let old_peak = u64::from(self.peak_bots());
        if old_peak == 0 || self.stage.iter().all(|stage| stage.bots.is_none()) {
            self.bots = Some(peak);
            return;
        }
        let counts = self.stage.iter_mut().map(|stage| &mut stage.bots);
        for count in counts.chain([&mut self.bots]).flatten() {
            *count = (u64::from(*count) * u64::from(peak)).div_ceil(old_peak) as u32;
        }
    }

    /// Makes `total` the measured time, and keeps stages and storms in their places within it.
    pub(crate) fn scale_time(&mut self, total: Duration) {
        let old_micros = self.measured_time().as_micros().max(1);
        let scale = |time: &mut HumanDuration| {
            let micros = time.0.as_micros() * total.as_micros() / old_micros;
            time.0 = Duration::from_micros(micros.try_into().unwrap_or(u64::MAX));
        };
        for stage in &mut self.stage {
            scale(&mut stage.duration);
            stage.ramp.iter_mut().for_each(scale);
        }
        self.storm.iter_mut().for_each(|storm| scale(&mut storm.at));
        if self.stage.is_empty() {
            self.duration = Some(HumanDuration(total));
        }
    }

    /// A plan with this schedule, and the names of its stages.
    pub(crate) fn resolve_schedule(&mut self) -> Result<(Plan, Vec<String>), KeyError> {
        let peak = self.peak_bots();
        let range = format!("{peak} is out of range; a run takes from 1 to {MAX_BOTS} bots");
        let mut counts = self.stage.iter().map(|stage| stage.bots);
        let key = match counts.position(|bots| bots == Some(peak)) {
            Some(index) => format!("stage.{index}.bots"),
            None => "bots".into(),
        };
        require((1..=MAX_BOTS).contains(&peak), &key, range)?;

        let starts_empty = self.stage.iter().any(|stage| stage.bots.is_some());
        let bots = *self.bots.get_or_insert(if starts_empty { 0 } else { peak });
        let default_ramp = (bots > 0).then_some(DEFAULT_RAMP);
        let ramp = *self.ramp.get_or_insert(default_ramp.unwrap_or_default());
        let mut plan = Plan::new(bots, ramp.0, self.measured_time());
        let names = if self.stage.is_empty() {
            self.duration = Some(HumanDuration(plan.duration()));
            let is_long_enough = plan.duration() >= SHORTEST_STAGE;
            require(is_long_enough, "duration", "it must be at least 1ms")?;
            vec!["hold".into()]
        } else {
            let clash = "the stages give the duration; remove this key";
            require(self.duration.is_none(), "duration", clash)?;
            self.resolve_stages(&mut plan)?
        };
        self.resolve_churn_and_storms(&mut plan)?;
        Ok((plan, names))
    }

    fn resolve_stages(&mut self, plan: &mut Plan) -> Result<Vec<String>, KeyError> {
        let bound = format!("a run takes at most {MAX_STAGES} stages");
        require(self.stage.len() <= MAX_STAGES, "stage", bound)?;
        let (mut names, mut bots) = (Vec::new(), plan.bots);
        plan.stages.clear();
        for (index, stage) in self.stage.iter_mut().enumerate() {
            let key = |name| format!("stage.{index}.{name}");
            let duration = stage.duration;
            let ramp = *stage.ramp.get_or_insert(duration);
            let name = stage.name.get_or_insert((index + 1).to_string());
            bots = *stage.bots.get_or_insert(bots);

            let too_short = "it must be at least 1ms";
            require(duration.0 >= SHORTEST_STAGE, &key("duration"), too_short)?;
            let too_long = format!("{ramp} is longer than the stage; use at most {duration}");
            require(ramp.0 <= duration.0, &key("ramp"), too_long)?;
            let repeated = format!("two stages are called `{name}`; rename one");
            require(!names.contains(name), &key("name"), repeated)?;
            names.push(name.clone());
            plan.stages.push(LoadStage {
                duration: duration.0,
                bots,
                ramp: ramp.0,
            });
        }
        Ok(names)
    }

    fn resolve_churn_and_storms(&mut self, plan: &mut Plan) -> Result<(), KeyError> {
        if let Some(churn) = &mut self.churn {
            plan.churn = Some(Churn {
                session: check_wait(churn.session, "churn.session")?,
                pause: churn.pause.get_or_insert(DEFAULT_PAUSE).0,
            });
        }
        let end = HumanDuration(plan.duration());
        for (index, storm) in self.storm.iter_mut().enumerate() {
            let too_late = format!("{} is too late; the run ends at {end}", storm.at);
            require(storm.at.0 < end.0, &format!("storm.{index}.at"), too_late)?;
            plan.storms.push(Storm {
                at: storm.at.0,
                share: storm.share.get_or_insert(Percentage(1.0)).0,
                over: storm.over.get_or_insert_default().0,
            });
        }
        Ok(())
    }
}
