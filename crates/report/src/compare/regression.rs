//! A change that the user will not accept: `tick.p99 +10%`, `rtt.p50 +5ms`, `hit_agreement -1%`.

use crate::error::ThresholdError;
use crate::report::Report;
use crate::threshold::condition::parse_limit;
use crate::threshold::quantity::Unit;
use crate::threshold::scope::ScopedQuantity;

const FORM: &str = "name a figure and the change that should fail, as in `tick.p99 +10%`, `rtt.p50 +5ms` or `hit_agreement -1%`";
/// Keeps a change of exactly the amount allowed from failing by the rounding of the two figures.
const ROUNDING: f64 = 4.0 * f64::EPSILON;

#[derive(Clone, Debug)]
pub(crate) struct Regression {
    pub(crate) text: String,
    pub(crate) unit: Unit,
    /// Before and after.
    pub(crate) values: [Option<f64>; 2],
    /// Whether the figure falls on an answer that never came, in the later run alone.
    pub(crate) went_unanswered: bool,
    /// False also when either run has no data.
    pub(crate) passed: bool,
}

impl Regression {
    pub(crate) fn judge(text: &str, runs: &[Report; 2]) -> Result<Self, ThresholdError> {
        Self::read(text.trim(), runs).map_err(|problem| ThresholdError {
            text: text.into(),
            problem,
        })
    }

    fn read(text: &str, runs: &[Report; 2]) -> Result<Self, String> {
        let (at, sign) = text.rmatch_indices(['+', '-']).next().ok_or(FORM)?;
        let figure = text[..at].trim_end_matches(['<', '>', ' ']);
        let amount = text[at + 1..].trim();
        if figure.is_empty() || !amount.starts_with(|c: char| c.is_ascii_digit() || c == '.') {
            return Err(FORM.into());
        }
        // A name that only one of the runs knows has no data in the other.
        let [before, after] = runs
            .each_ref()
            .map(|run| ScopedQuantity::parse_total(figure, &run.info));
        let unit = before.as_ref().or(after.as_ref())?.quantity.unit();
        let is_unanswered = |selector: &Result<ScopedQuantity, _>, run: &Report| {
            (selector.as_ref()).is_ok_and(|selector| selector.is_unanswered(&run.totals))
        };
        let went_unanswered =
            sign == "+" && is_unanswered(&after, &runs[1]) && !is_unanswered(&before, &runs[0]);
        let total =
            |selector: Result<ScopedQuantity, _>, run: &Report| selector.ok()?.total(&run.totals);
        let values = [total(before, &runs[0]), total(after, &runs[1])];
        // A share's percent is its own unit, so there it means percentage points.
        let is_relative = amount.ends_with('%') && unit != Unit::Fraction;
        if is_relative && unit == Unit::Offset {
            return Err("an offset may be 0, so give the change as a time, such as `+10ms`".into());
        }
        let amount = parse_limit(amount, if is_relative { Unit::Fraction } else { unit })?;
        let passed = values[0].zip(values[1]).is_some_and(|(before, after)| {
            let worsening = (after - before) * if sign == "+" { 1.0 } else { -1.0 };
            let allowed = if is_relative { amount * before } else { amount };
            worsening <= allowed + before.abs().max(after.abs()) * ROUNDING
        });
        Ok(Self {
            text: text.into(),
            unit,
            values,
            went_unanswered,
            passed: passed && !went_unanswered,
        })
    }
}
