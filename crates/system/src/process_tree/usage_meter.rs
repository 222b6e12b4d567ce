//! Running totals over processes that come and go.

use std::collections::BTreeMap;

use lagswarm_metrics::ProcessUsage;

use crate::ProcessFigures;

/// One reading of a tree.
#[derive(Debug)]
pub(super) struct TreeFigures {
    pub(super) living: Vec<ProcessFigures>,
    /// The system's own total, with the processes that have ended. It may miss some of those.
    pub(super) cpu_s: f64,
}

#[derive(Debug, Default)]
pub(super) struct TreeMeter {
    usage: ProcessUsage,
    last_cpu_s: BTreeMap<u32, f64>,
}

impl TreeMeter {
    /// Readings miss a process that lives between two of them, and the system misses one whose
    /// parent does not wait for it. Neither counts anything twice, so the greater total is nearer.
    pub(super) fn add(&mut self, figures: &TreeFigures) -> ProcessUsage {
        let living = || figures.living.iter();
        let gain = |it: &ProcessFigures| it.cpu_s - self.last_cpu_s.get(&it.id).unwrap_or(&0.0);
        let gained_s: f64 = living().map(|it| gain(it).max(0.0)).sum();
        let rss_bytes = living().map(|it| it.rss_bytes).sum();
        self.last_cpu_s = living().map(|it| (it.id, it.cpu_s)).collect();
        self.usage = ProcessUsage {
            cpu_s: (self.usage.cpu_s + gained_s).max(figures.cpu_s),
            rss_bytes,
            peak_rss_bytes: self.usage.peak_rss_bytes.max(rss_bytes),
        };
        self.usage
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_ended_process_counts_once_whether_or_not_the_system_remembers_it() {
        let mut meter = TreeMeter::default();
        let mut read = |living: &[(u32, f64)], cpu_s| {
            let process = |&(id, cpu_s)| ProcessFigures {
                id,
                cpu_s,
                rss_bytes: 10,
                #[cfg(unix)]
                ended_cpu_s: 0.0,
            };
            let living = living.iter().map(process).collect();
            let usage = meter.add(&TreeFigures { living, cpu_s });
            (usage.cpu_s, usage.rss_bytes, usage.peak_rss_bytes)
        };
        assert_eq!(read(&[(1, 1.0), (2, 5.0), (3, 9.0)], 15.0), (15.0, 30, 30));
        // The second ends after one more second, and is remembered. The third is forgotten.
        assert_eq!(read(&[(1, 2.0), (3, 9.0)], 17.0), (17.0, 20, 30));
        assert_eq!(read(&[(1, 3.0)], 9.0), (18.0, 10, 30));
        assert_eq!(read(&[(1, 4.0)], 10.0), (19.0, 10, 30));
    }
}
