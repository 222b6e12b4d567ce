//! Reading `.bsp` files. `room.bsp` is a floor of ±1,024 at a height of 0, with four walls.

use lagswarm_bots::driver::audit::{Obstacles, Ray, Vec3};
use lagswarm_quake3::{BspError, BspMap};

const ROOM: &[u8] = include_bytes!("fixtures/room.bsp");

/// Where a lump starts.
fn lump(index: usize) -> usize {
    u32::from_le_bytes(ROOM.as_chunks().0[2 + 2 * index]) as usize
}

fn changed(offset: usize, word: u32) -> Result<BspMap, BspError> {
    let mut file = ROOM.to_vec();
    file[offset..][..4].copy_from_slice(&word.to_le_bytes());
    BspMap::parse(&file)
}

#[test]
fn rays_stop_at_the_first_wall() {
    let (map, eye) = (BspMap::parse(ROOM).unwrap(), Vec3::new(24.0, 0.0, 50.0));
    for (origin, direction, length, distance) in [
        (eye, Vec3::X, 8192.0, Some(1000.0)),
        (eye, Vec3::X, 999.0, None),
        (eye, Vec3::NEG_X, 8192.0, Some(1048.0)),
        (eye, Vec3::Y, 8192.0, Some(1024.0)),
        (eye, Vec3::NEG_Z, 8192.0, Some(50.0)),
        (eye, Vec3::new(0.0, 12.0, -5.0), 8192.0, Some(130.0)),
        (Vec3::NEG_Z, Vec3::Z, 8192.0, Some(0.0)),
    ] {
        let found = map.distance(&Ray::new(origin, direction, length));
        assert_eq!(found.map(f32::round), distance, "{direction}");
    }
}

#[test]
fn a_brush_that_is_not_solid_stops_nothing() {
    let water = changed(lump(1) + 68, 32).unwrap();
    assert_eq!(water.distance(&Ray::new(Vec3::Z, Vec3::NEG_Z, 9.0)), None);
}

#[test]
fn a_wrong_file_is_refused_by_its_cause() {
    for (map, error) in [
        (BspMap::parse(b"PK\x03\x04"), BspError::Archive),
        (BspMap::parse(b""), BspError::NotBsp),
        (BspMap::parse(&ROOM[..100]), BspError::Lacks("header")),
        (changed(4, 38), BspError::Version(38)),
        (changed(lump(7) + 36, 99), BspError::Lacks("brushes")),
        (changed(lump(8), u32::MAX), BspError::Lacks("sides")),
        (changed(lump(8) + 8, 99), BspError::Lacks("surfaces")),
        (changed(lump(9), 9999), BspError::Lacks("planes")),
        (changed(lump(2), u32::MAX), BspError::Lacks("planes")),
    ] {
        assert_eq!(map.err(), Some(error));
    }
}
