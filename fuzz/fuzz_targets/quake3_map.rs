//! Any bytes as a `.bsp` file. Rays are traced through what parses.
#![no_main]

use lagswarm_bots::driver::audit::{Obstacles, Ray, Vec3};
use lagswarm_quake3::BspMap;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(map) = BspMap::parse(bytes) else {
        return;
    };
    for direction in [Vec3::X, Vec3::NEG_Z, Vec3::new(-3.0, 2.0, -0.1)] {
        let ray = Ray::new(Vec3::new(1.0, 2.0, 50.0), direction, 8192.0);
        let distance = map.distance(&ray).unwrap_or(0.0);
        assert!((0.0..=ray.length).contains(&distance), "{distance}");
    }
});
