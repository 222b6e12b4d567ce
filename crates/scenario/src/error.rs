//! The error for one key of a scenario.

/// What is wrong with one key. An index in the key, as in `stage.2.ramp`, picks from a list.
#[derive(Debug)]
pub(crate) struct KeyError {
    pub(crate) key: String,
    pub(crate) message: String,
}

impl KeyError {
    pub(crate) fn new(key: impl Into<String>, message: impl ToString) -> Self {
        let (key, message) = (key.into(), message.to_string());
        Self { key, message }
    }

    /// The key without its indices, as users write it.
    pub(crate) fn path(&self) -> String {
        without_indices(&self.key)
    }

    /// Makes a function for `map_err` that attributes any error to `key`.
    pub(crate) fn at<E: ToString>(key: &str) -> impl Fn(E) -> Self {
        move |error| Self::new(key, error)
    }
}

pub(crate) fn without_indices(key: &str) -> String {
    let names = key.split('.').filter(|part| part.parse::<usize>().is_err());
    names.collect::<Vec<_>>().join(".")
}

pub(crate) fn require(holds: bool, key: &str, message: impl ToString) -> Result<(), KeyError> {
    holds
        .then_some(())
        .ok_or_else(|| KeyError::new(key, message))
}
