//! The trade between too little delay and too much: three shares that players feel, and their sum.

use std::ops::Range;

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

/// The setting of a panel whose sum is least.
pub(crate) struct CheapestSetting {
    pub(crate) setting: usize,
    /// What was found, in whole sentences.
    pub(crate) text: String,
    /// The other settings whose error bars overlap its own.
    pub(crate) rivals: Vec<usize>,
}

impl<'a> DelayCosts<'a> {
    /// It is `None` unless the sweep shows both sides of the trade.
    pub(crate) fn of(sweep: &'a SweepResults, profile: Option<&str>) -> Option<Self> {
        let find = |name| {
            sweep.find(name).filter(|&it| sweep.figures[it].is_shown)?;
            (sweep.find(&scoped(name, profile))).filter(|&it| sweep.has_data(it))
        };
        Some(Self {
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

    /// One for each panel that has data.
    pub(crate) fn cheapest(&self) -> impl Iterator<Item = CheapestSetting> {
        let panels = self.sweep.grid.panels();
        panels.filter_map(|panel| self.cheapest_in(panel))
    }

    /// A setting that failed is a candidate only if all did.
    fn cheapest_in(&self, panel: Range<usize>) -> Option<CheapestSetting> {
        let with_sum = |setting| Some((setting, self.estimate(setting, DelayCost::Sum)?));
        let passing = Vec::from_iter(self.sweep.passing(panel.clone()).filter_map(with_sum));
        let measured = Vec::from_iter(panel.filter_map(with_sum));
        let (sums, among) = match passing.len() {
            0 => (measured, " of these settings, which all failed,"),
            count if count < measured.len() => (passing, " of the settings that passed"),
            _ => (passing, ""),
        };
        let &(setting, least) = sums.iter().min_by(|a, b| a.1.mean.total_cmp(&b.1.mean))?;
        let overlaps = |sum: MeanEstimate| sum.bounds()[0] <= least.bounds()[1];
        let others = sums.iter().filter(|it| it.0 != setting && overlaps(it.1));
        let rivals = Vec::from_iter(others.map(|it| it.0));
        let grid = &self.sweep.grid;
        let opening = match grid.describe_panel(setting) {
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
                    grid.describe_keys(rival, grid.charted_keys().filter(differs))
                };
                let others = Vec::from_iter(rivals.iter().map(differences)).join("; or ");
                format!(" The error bars do not rule out {others}.")
            }
            count => {
                let others = counted(count as u64, "other setting");
                format!(" The error bars do not rule out {others}.")
            }
        };
        let values = grid.describe_keys(setting, grid.charted_keys());
        Some(CheapestSetting {
            setting,
            text: format!("{opening} least cost{among} is at {values}.{doubt}"),
            rivals,
        })
    }
}
