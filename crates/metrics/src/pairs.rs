//! Lists of values, each with its count.

/// Sorts the pairs, joins those of one value, and drops those whose count is 0.
pub(crate) fn normalise<T: Copy + Ord>(pairs: &mut Vec<(T, u64)>) {
    pairs.retain(|&(_, count)| count > 0);
    // A stable sort joins two sorted runs in linear time.
    pairs.sort_by_key(|&(value, _)| value);
    pairs.dedup_by(|next, kept| {
        let same = next.0 == kept.0;
        if same {
            kept.1 = kept.1.saturating_add(next.1);
        }
        same
    });
}

/// The value of this rank, counted from 1, among sorted pairs whose counts add up to `count`.
pub(crate) fn at_rank<T: Copy>(pairs: &[(T, u64)], rank: u64, count: u64) -> Option<T> {
    let mut seen = 0_u64;
    let mut reaches = |pair: &&(T, u64), rank| {
        seen = seen.saturating_add(pair.1);
        seen >= rank
    };
    // A high rank is found sooner from the top, but only an exact count tells where it lies.
    let reached = match rank > count / 2 && count < u64::MAX {
        true => (pairs.iter()).rfind(|pair| reaches(pair, count.saturating_sub(rank) + 1)),
        false => pairs.iter().find(|pair| reaches(pair, rank)),
    };
    reached.or(pairs.last()).map(|pair| pair.0)
}

/// A sum that cannot overflow, for counts that come from a server or a file.
pub fn saturating_sum(counts: impl IntoIterator<Item = u64>) -> u64 {
    let sum: u128 = counts.into_iter().map(u128::from).sum();
    sum.try_into().unwrap_or(u64::MAX)
}
