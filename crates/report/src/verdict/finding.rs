//! What a run showed, and what the user can do about it.

use super::outcome::FailureSource;

/// How much a finding weighs. A later variant outranks an earlier one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    /// It is worth knowing, but nothing is wrong.
    Note,
    /// Something is wrong, but it does not change the verdict.
    Warning,
    /// It keeps the run from passing.
    Failure(FailureSource),
}

/// One thing that the user should know about a run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    /// How much it weighs.
    pub severity: Severity,
    /// What was seen, and for whom.
    pub text: String,
    /// What to try.
    pub advice: String,
}

/// A run's findings, the worst first. Equals keep the order in which they were added.
#[derive(Clone, Debug, Default)]
pub(crate) struct Findings(pub(crate) Vec<Finding>);

impl Findings {
    pub(crate) fn fail(
        &mut self,
        source: FailureSource,
        text: impl Into<String>,
        advice: impl Into<String>,
    ) {
        self.add(Severity::Failure(source), text.into(), advice.into());
    }

    pub(crate) fn warn(&mut self, text: impl Into<String>, advice: impl Into<String>) {
        self.add(Severity::Warning, text.into(), advice.into());
    }

    pub(crate) fn note(&mut self, text: impl Into<String>, advice: impl Into<String>) {
        self.add(Severity::Note, text.into(), advice.into());
    }

    pub(super) fn add(&mut self, severity: Severity, text: String, advice: String) {
        let finding = Finding {
            severity,
            text,
            advice,
        };
        if !self.0.contains(&finding) {
            let place = self.0.partition_point(|given| given.severity >= severity);
            self.0.insert(place, finding);
        }
    }

    /// Where the causes of the failures lie, the worst first.
    pub(crate) fn sources(&self) -> impl Iterator<Item = FailureSource> {
        self.0.iter().filter_map(Finding::source)
    }
}

impl Finding {
    /// Where its cause lies, if it is a failure.
    pub fn source(&self) -> Option<FailureSource> {
        match self.severity {
            Severity::Failure(source) => Some(source),
            Severity::Note | Severity::Warning => None,
        }
    }
}
