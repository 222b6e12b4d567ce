//! The trade between too little delay and too much: three shares that players feel, and their sum.

use super::estimate::MeanEstimate;
use super::results::{AGREEMENT, BEHIND_COVER, FROZEN_VIEW, SweepResults, SweepRun, scoped};
use crate::format::counted;

/// More are only counted, and marked in the table.
const MAX_NAMED_RIVALS: usize = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum DelayCost {
    FrozenView,
    Denied,
    BehindCover,
    Sum,
}

impl DelayCost {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::FrozenView => "frozen view",
            Self::Denied => "hits denied",
            Self::BehindCover => "hits behind cover",
            Self::Sum => "sum",
        }
    }
}

/// The costs of a sweep's settings, for one network or for all.
pub(crate) struct DelayCosts<'a> {
    sweep: &'a SweepResults,
    frozen_view: usize,
    agreement: usize,
    behind_cover: Option<usize>,
}

/// The setting among its alternatives whose sum is least.
pub(crate) struct CheapestSetting {
    pub(crate) setting: usize,
    /// What was found, in whole sentences.
    pub(crate) text: String,
    /// The alternatives that the runs do not show to cost more.
    pub(crate) rivals: Vec<usize>,
}

impl<'a> DelayCosts<'a> {
    /// It is `None` unless the sweep shows both sides of the trade.
    pub(crate) fn of(sweep: &'a SweepResults, profile: Option<&str>) -> Option<Self> {
        let is_shown = |name| {
            sweep
                .find(name)
                .is_some_and(|it| sweep.figures[it].is_shown)
        };
        let find = |name| (sweep.find(&scoped(name, profile))).filter(|&it| sweep.has_data(it));
        (is_shown(FROZEN_VIEW) && is_shown(AGREEMENT)).then_some(Self {
            sweep,
            frozen_view: find(FROZEN_VIEW)?,
            agreement: find(AGREEMENT)?,
            behind_cover: find(BEHIND_COVER),
        })
    }

    pub(crate) fn kinds(&self) -> Vec<DelayCost> {
        let behind_cover = self.behind_cover.map(|_| DelayCost::BehindCover);
        let always = [DelayCost::FrozenView, DelayCost::Denied].into_iter();
        Vec::from_iter(always.chain(behind_cover).chain([DelayCost::Sum]))
    }

    fn value(&self, run: &SweepRun, cost: DelayCost) -> Option<f64> {
        let value = |cost| self.value(run, cost);
        match cost {
            DelayCost::FrozenView => run.value(self.frozen_view),
            DelayCost::Denied => Some(1.0 - run.value(self.agreement)?),
            DelayCost::BehindCover => run.value(self.behind_cover?),
            DelayCost::Sum => {
                // With no hit confirmed, none was behind cover.
                let behind_cover = value(DelayCost::BehindCover).unwrap_or(0.0);
                Some(value(DelayCost::FrozenView)? + value(DelayCost::Denied)? + behind_cover)
            }
        }
    }

    pub(crate) fn estimate(&self, setting: usize, cost: DelayCost) -> Option<MeanEstimate> {
        let runs = self.sweep.runs[setting].iter();
        MeanEstimate::of(runs.filter_map(|run| self.value(run, cost)))
    }

    /// Whether one setting costs more than another, with 95% confidence. The runs of a repeat share
    /// their seed, so they are compared in pairs.
    fn is_dearer(&self, setting: usize, other: usize) -> bool {
        let excess = |run: &SweepRun| {
            let paired = (self.sweep.runs[other].iter()).find(|it| it.repeat == run.repeat)?;
            Some(self.value(run, DelayCost::Sum)? - self.value(paired, DelayCost::Sum)?)
        };
        let excess = MeanEstimate::of(self.sweep.runs[setting].iter().filter_map(excess));
        excess.is_some_and(|it| it.margin.is_some_and(|margin| it.mean > margin))
    }

    /// One for each group of alternatives that has data.
    pub(crate) fn cheapest(&self) -> impl Iterator<Item = CheapestSetting> {
        let groups = self.sweep.grid.alternatives();
        groups.filter_map(|group| self.cheapest_of(&group))
    }

    /// A setting that failed is a candidate only if all did.
    fn cheapest_of(&self, group: &[usize]) -> Option<CheapestSetting> {
        let with_sum = |setting| Some((setting, self.estimate(setting, DelayCost::Sum)?));
        let settings = || group.iter().copied();
        let passing = Vec::from_iter(self.sweep.passing(settings()).filter_map(with_sum));
        let measured = Vec::from_iter(settings().filter_map(with_sum));
        let (sums, among) = match passing.len() {
            0 => (measured, " of these settings, which all failed,"),
            count if count < measured.len() => (passing, " of the settings that passed"),
            _ => (passing, ""),
        };
        let &(setting, least) = sums.iter().min_by(|a, b| a.1.mean.total_cmp(&b.1.mean))?;
        let others = sums.iter().map(|it| it.0).filter(|&it| it != setting);
        let rivals = Vec::from_iter(others.filter(|&it| !self.is_dearer(it, setting)));
        let (grid, tuned) = (&self.sweep.grid, self.sweep.grid.tuned_keys());
        let fixed = (0..grid.0.len()).filter(|key| !tuned.contains(key));
        let opening = match grid.describe_keys(setting, fixed) {
            shared if shared.is_empty() => "The".into(),
            shared => format!("With {shared}, the"),
        };
        let doubt = match rivals.len() {
            _ if least.margin.is_none() => " One run cannot tell that from noise.".into(),
            0 => String::new(),
            1..=MAX_NAMED_RIVALS => {
                let differences = |&rival: &usize| {
                    let differs =
                        |&key: &usize| grid.choice(rival, key) != grid.choice(setting, key);
                    grid.describe_keys(rival, tuned.iter().copied().filter(differs))
                };
                let others = Vec::from_iter(rivals.iter().map(differences)).join("; or ");
                format!(" The runs do not rule out {others}.")
            }
            count => {
                let others = counted(count as u64, "other setting");
                format!(" The runs do not rule out {others}.")
            }
        };
        let values = grid.describe_keys(setting, tuned);
        Some(CheapestSetting {
            setting,
            text: format!("{opening} least cost{among} is at {values}.{doubt}"),
            rivals,
        })
    }
}
