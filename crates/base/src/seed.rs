//! Seeds derived from seeds.

/// The seed of the numbered `stream` under `seed`: output `stream + 1` of SplitMix64.
///
/// The protocol derives pellets with it, so its values never change.
#[inline]
pub fn derive(seed: u64, stream: u64) -> u64 {
    let mut z = seed.wrapping_add(stream.wrapping_add(1).wrapping_mul(0x9E37_79B9_7F4A_7C15));
    z = (z ^ (z >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    z = (z ^ (z >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
    z ^ (z >> 31)
}

#[cfg(test)]
mod tests {
    #[test]
    fn follows_splitmix64() {
        assert_eq!(super::derive(0, 0), 0xE220_A839_7B1D_CDAF);
        assert_eq!(super::derive(0, 1), 0x6E78_9E6A_A1B9_65F4);
    }
}
