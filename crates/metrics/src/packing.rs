//! A histogram's stored form: Base64 text or, if it has coarse samples, an object around that.

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD as BASE64;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::bucket::Bucket;
use crate::coarse::CoarseSamples;
use crate::samples::Samples;

#[derive(Serialize, Deserialize)]
#[serde(untagged, expecting = "a histogram is malformed")]
enum PackedSamples {
    Exact(String),
    Mixed {
        exact: String,
        coarse: Box<CoarseSamples>,
    },
}

/// One LEB128 number for each bucket of the exact samples: the step from the last bucket, times
/// four, plus a count of 1 to 3. A larger count follows as a number of its own.
pub(crate) fn pack(samples: &Samples) -> std::io::Result<Vec<u8>> {
    let (mut bytes, mut next) = (Vec::new(), 0);
    for (nanos, count) in samples.rounded().pairs {
        let index = Bucket::of(nanos).index();
        let inline = if count < 4 { count } else { 0 };
        leb128::write::unsigned(&mut bytes, (index - next) << 2 | inline)?;
        if inline == 0 {
            leb128::write::unsigned(&mut bytes, count)?;
        }
        next = index + 1;
    }
    Ok(bytes)
}

pub(crate) fn unpack(mut bytes: &[u8]) -> Option<Samples> {
    let (mut pairs, mut next) = (Vec::with_capacity(bytes.len()), 0);
    while !bytes.is_empty() {
        let number = leb128::read::unsigned(&mut bytes).ok()?;
        let index = next + (number >> 2);
        let count = match number & 3 {
            0 => leb128::read::unsigned(&mut bytes).ok().filter(|&n| n > 0)?,
            inline => inline,
        };
        pairs.push((Bucket::from_index(index)?.value(), count));
        next = index + 1;
    }
    let coarse = None;
    Some(Samples { pairs, coarse })
}

impl Serialize for Samples {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let exact = BASE64.encode(pack(self).map_err(serde::ser::Error::custom)?);
        let packed = match self.coarse.clone() {
            Some(coarse) => PackedSamples::Mixed { exact, coarse },
            None => PackedSamples::Exact(exact),
        };
        packed.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Samples {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (exact, coarse) = match PackedSamples::deserialize(deserializer)? {
            PackedSamples::Exact(exact) => (exact, None),
            PackedSamples::Mixed { exact, coarse } => {
                (exact, CoarseSamples::new(coarse.ranges, coarse.total_ns))
            }
        };
        let unpacked = BASE64.decode(exact).ok().as_deref().and_then(unpack);
        let exact = unpacked.ok_or_else(|| de::Error::custom("a histogram is malformed"))?;
        Ok(Self { coarse, ..exact })
    }
}
