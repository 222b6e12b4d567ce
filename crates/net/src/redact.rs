//! Removes passwords and tokens from text that is stored or shown.

use std::cmp::Reverse;

/// Redacting anything shorter would reveal it by the gaps that it leaves in ordinary words.
const MIN_SECRET_BYTES: usize = 4;

/// Returns one short line without secrets, which is safe to store and to print on a terminal.
pub fn sanitize(text: &str, secrets: &[String]) -> String {
    crate::failure::printable(&redact(text, secrets))
}

/// Puts `***` in place of each secret.
pub fn redact(text: &str, secrets: &[String]) -> String {
    let mut found: Vec<_> = secrets.iter().collect();
    found.retain(|secret| secret.len() >= MIN_SECRET_BYTES && text.contains(*secret));
    // The longest goes first, because a secret may be part of a longer one.
    found.sort_by_key(|secret| Reverse(secret.len()));
    let hide = |text: String, secret: &String| text.replace(secret, "***");
    found.into_iter().fold(text.to_owned(), hide)
}
