//! The error for a scenario that the driver cannot follow.

/// What is wrong with one key of a scenario.
#[derive(Debug, thiserror::Error)]
#[error("{key}: {message}")]
pub struct JsonConfigError {
    /// As in `driver.send.0.text`.
    pub key: String,
    /// What is wrong, and how to put it right.
    pub message: String,
}

/// The error has no key until the table that holds it adds one.
impl<T: Into<String>> From<T> for JsonConfigError {
    fn from(message: T) -> Self {
        let (key, message) = (String::new(), message.into());
        Self { key, message }
    }
}

pub(crate) trait AtKey<T> {
    /// Puts `key` in front of the error's key, so that each table names only its own part.
    fn at(self, key: impl ToString) -> Result<T, JsonConfigError>;
}

impl<T, E: Into<JsonConfigError>> AtKey<T> for Result<T, E> {
    fn at(self, key: impl ToString) -> Result<T, JsonConfigError> {
        self.map_err(Into::into).map_err(|mut error| {
            let dot = if error.key.is_empty() { "" } else { "." };
            error.key.insert_str(0, &(key.to_string() + dot));
            error
        })
    }
}

pub(crate) fn require(holds: bool, message: &str) -> Result<(), &str> {
    holds.then_some(()).ok_or(message)
}
