//! The lumps of a `.bsp` file.

use lagswarm_bots::driver::audit::Vec3;

use super::brushes::BrushPlane;

const VERSION: u32 = 46;
const LUMPS: usize = 17;
const SOLID: u32 = 1;
/// Brushes may share sides, so a small file could otherwise make a huge map.
const MAX_SIDES: usize = 1 << 20;

/// Why a file is not a map that bots can read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BspError {
    /// It is a zip archive.
    #[error("it is an archive; take the map out, as with `unzip -j FILE.pk3 maps/NAME.bsp`")]
    Archive,
    /// It does not start as a map does.
    #[error("it is not a Quake 3 map, which starts with `IBSP`")]
    NotBsp,
    /// It is a map of another game.
    #[error("it has version {0}, and the maps of Quake 3 have {VERSION}")]
    Version(u32),
    /// It refers to something that it does not hold.
    #[error("it is damaged or cut short, for it lacks some of its {0}")]
    Lacks(&'static str),
    /// It has too many sides.
    #[error("its brushes have over {MAX_SIDES} sides")]
    TooLarge,
}

/// A table of records of `N` bytes.
#[derive(Clone, Copy)]
struct Lump<'a, const N: usize> {
    name: &'static str,
    records: &'a [[u8; N]],
}

impl<'a, const N: usize> Lump<'a, N> {
    fn range(self, first: u32, count: u32) -> Result<&'a [[u8; N]], BspError> {
        let rest = self.records.get(first as usize..);
        (rest.and_then(|it| it.get(..count as usize))).ok_or(BspError::Lacks(self.name))
    }

    fn get(self, index: u32) -> Result<&'a [u8; N], BspError> {
        Ok(&self.range(index, 1)?[0])
    }
}

/// The 32 bits with this index in a record. A negative integer is then too large for any lump.
fn word(record: &[u8], index: usize) -> u32 {
    u32::from_le_bytes(record.as_chunks().0[index])
}

pub(super) struct BspFile<'a> {
    entities: Lump<'a, 1>,
    surfaces: Lump<'a, 72>,
    planes: Lump<'a, 16>,
    models: Lump<'a, 40>,
    brushes: Lump<'a, 12>,
    sides: Lump<'a, 8>,
}

fn lump<'a, const N: usize>(
    file: &'a [u8],
    index: usize,
    name: &'static str,
) -> Result<Lump<'a, N>, BspError> {
    let records = file.as_chunks::<1>().0;
    let bytes =
        Lump { name, records }.range(word(file, 2 + 2 * index), word(file, 3 + 2 * index))?;
    let records = bytes.as_flattened().as_chunks().0;
    Ok(Lump { name, records })
}

impl<'a> BspFile<'a> {
    pub(super) fn open(file: &'a [u8]) -> Result<Self, BspError> {
        if file.starts_with(b"PK") {
            return Err(BspError::Archive);
        } else if !file.starts_with(b"IBSP") {
            return Err(BspError::NotBsp);
        } else if file.len() < 8 + 8 * LUMPS {
            return Err(BspError::Lacks("header"));
        } else if word(file, 1) != VERSION {
            return Err(BspError::Version(word(file, 1)));
        }
        Ok(Self {
            entities: lump(file, 0, "entities")?,
            surfaces: lump(file, 1, "surfaces")?,
            planes: lump(file, 2, "planes")?,
            models: lump(file, 7, "models")?,
            brushes: lump(file, 8, "brushes")?,
            sides: lump(file, 9, "sides")?,
        })
    }

    /// The planes of each solid brush of the world, which is the first model.
    pub(super) fn solid_brushes(&self) -> Result<Vec<Vec<BrushPlane>>, BspError> {
        let world = self.models.get(0)?;
        let (mut solids, mut all_sides) = (Vec::new(), 0);
        for brush in self.brushes.range(word(world, 8), word(world, 9))? {
            let contents = word(self.surfaces.get(word(brush, 2))?, 17);
            let sides = self.sides.range(word(brush, 0), word(brush, 1))?;
            if contents & SOLID == 0 || sides.is_empty() {
                continue;
            }
            all_sides += sides.len();
            if all_sides > MAX_SIDES {
                return Err(BspError::TooLarge);
            }
            let planes = sides.iter().map(|side| self.plane(word(side, 0)));
            solids.push(planes.collect::<Result<_, _>>()?);
        }
        Ok(solids)
    }

    fn plane(&self, index: u32) -> Result<BrushPlane, BspError> {
        let record = self.planes.get(index)?;
        let [x, y, z, distance] = [0, 1, 2, 3].map(|at| f32::from_bits(word(record, at)));
        let normal = Vec3::new(x, y, z);
        match normal.is_finite() && distance.is_finite() {
            true => Ok(BrushPlane { normal, distance }),
            false => Err(BspError::Lacks("planes")),
        }
    }

    /// Each entity is a list of quoted keys and values, in braces.
    pub(super) fn spawn_points(&self) -> Vec<Vec3> {
        let text = String::from_utf8_lossy(self.entities.records.as_flattened());
        let spawn_point = |entity: &str| {
            let quoted: Vec<_> = entity.split('"').skip(1).step_by(2).collect();
            let value = |key: &str| {
                let mut pairs = quoted.chunks_exact(2);
                Some(pairs.find(|pair| pair[0].eq_ignore_ascii_case(key))?[1])
            };
            value("classname").filter(|it| it.starts_with("info_player_"))?;
            let mut numbers = value("origin")?.split_whitespace();
            let mut next = || numbers.next()?.parse().ok();
            Some(Vec3::new(next()?, next()?, next()?))
        };
        text.split('}').filter_map(spawn_point).collect()
    }
}
