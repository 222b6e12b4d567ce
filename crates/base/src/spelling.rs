//! Guessing what a misspelt name stands for.

/// How alike a known name must be, from 0 to 1, to be suggested.
const MIN_SIMILARITY: f64 = 0.5;

/// The known name that is most like `wrong`, if any is near. The first one wins a tie.
pub fn nearest<'a>(wrong: &str, known: &[&'a str]) -> Option<&'a str> {
    let wrong = wrong.to_lowercase();
    let scored = |&name: &&'a str| Some((similarity(&wrong, &name.to_lowercase())?, name));
    let near = known.iter().rev().filter_map(scored);
    Some(near.max_by(|a, b| a.0.total_cmp(&b.0))?.1)
}

/// Whether one wrong, missing, added or swapped letter explains the difference.
pub fn is_typo_of(wrong: &str, known: &str) -> bool {
    strsim::osa_distance(&wrong.to_lowercase(), &known.to_lowercase()) <= 1
}

fn similarity(first: &str, second: &str) -> Option<f64> {
    let [a, b] = [first, second].map(|text| text.chars().count());
    let after = |edits: usize| {
        Some(1.0 - edits as f64 / a.max(b) as f64).filter(|&left| left >= MIN_SIMILARITY)
    };
    // Comparing lengths rules most names out, and costs far less than the edit distance.
    after(a.abs_diff(b))?;
    after(strsim::osa_distance(first, second))
}
