//! The `[driver]` table of the OpenArena bots, and what a `quake3://` target implies.

use std::ops::RangeInclusive;
use std::path::Path;
use std::time::Duration;

use lagswarm_bots::engine::Plan;
use lagswarm_quake3::{BspMap, JoinLimits, Quake3Driver, Quake3Settings};

use crate::driver::DriverTable;
use crate::error::{KeyError, require};
use crate::secrets::Secrets;
use crate::text_file::read_bytes;
use crate::values::HumanDuration;

/// As many as a server admits by default.
pub(crate) const DEFAULT_BOTS: u32 = 8;
const MAX_MAP_BYTES: u64 = 256 << 20;
const MAX_PASSWORD_BYTES: usize = 255;
const RATES: RangeInclusive<u32> = 10..=125;
const MAX_INTERPOLATION: HumanDuration = HumanDuration(Duration::from_millis(500));

pub(crate) fn is_target(url: &str) -> bool {
    url.trim().to_lowercase().starts_with("quake3://")
}

/// How long the servers' limits on challenges make the ramp's bots take to join.
pub(crate) fn time_to_join(plan: &Plan) -> Duration {
    let network = &plan.network;
    let has_sources = !network.source_addresses.is_empty();
    let bots = plan.bots.div_ceil(network.targets.len().max(1) as u32);
    let times = (network.targets.iter()).map(|it| JoinLimits::of(it, has_sources).time_for(bots));
    times.max().unwrap_or_default()
}

/// Makes the driver, and fills in the keys that were left out.
pub(crate) fn resolve(
    table: &mut DriverTable,
    plan: &Plan,
    folder: &Path,
    secrets: &mut Secrets,
) -> Result<Quake3Driver, KeyError> {
    let default = Quake3Settings::default();
    let rate = |rate: &mut Option<u32>, default, key| {
        let rate = *rate.get_or_insert(default);
        require(RATES.contains(&rate), key, "it must be from 10 to 125").map(|()| rate)
    };
    let interpolation = HumanDuration(default.interpolation);
    let interpolation = table.interpolation.get_or_insert(interpolation).0;
    let bound = format!("it must be at most {MAX_INTERPOLATION}");
    let is_short = interpolation <= MAX_INTERPOLATION.0;
    require(is_short, "driver.interpolation", bound)?;
    let password = table.password.as_mut().map(|it| password(it, secrets));
    Ok(Quake3Driver::new(Quake3Settings {
        password: (password.transpose()).map_err(KeyError::at("driver.password"))?,
        map: map(table, folder)?,
        interpolation,
        input_rate: rate(
            &mut table.input_rate,
            default.input_rate,
            "driver.input_rate",
        )?,
        snapshot_rate: rate(
            &mut table.snapshot_rate,
            default.snapshot_rate,
            "driver.snapshot_rate",
        )?,
        bots: plan.peak_bots(),
        has_source_addresses: !plan.network.source_addresses.is_empty(),
    }))
}

/// Returns the password, and hides it in `written`.
fn password(written: &mut String, secrets: &mut Secrets) -> Result<String, String> {
    let password = secrets.expand(written)?;
    let is_allowed = |it: u8| (b' '..=b'~').contains(&it) && !br#"\";"#.contains(&it);
    if password.len() > MAX_PASSWORD_BYTES || !password.bytes().all(is_allowed) {
        return Err(format!(
            "the protocol carries up to {MAX_PASSWORD_BYTES} characters of ASCII, and no `\\`, `\"` or `;`"
        ));
    }
    secrets.hide(written, "password");
    Ok(password)
}

fn map(table: &mut DriverTable, folder: &Path) -> Result<Option<(String, BspMap)>, KeyError> {
    let Some(path) = table.map.as_ref().map(|path| folder.join(path)) else {
        let advice = "it names the file in `map`; set that too";
        return require(table.map_name.is_none(), "driver.map_name", advice).map(|()| None);
    };
    let map = read_bytes(&path, MAX_MAP_BYTES).and_then(|bytes| Ok(BspMap::parse(&bytes)?));
    let unreadable = |error| format!("cannot read {}: {error:#}", path.display());
    let map = (map.map_err(unreadable)).map_err(KeyError::at("driver.map"))?;
    // The name is stored, since a copy of the file may have another.
    let name = table.map_name.get_or_insert_with(|| {
        let file = path.file_name().unwrap_or_default().to_string_lossy();
        let file = Path::new(file.strip_suffix(".gz").unwrap_or(&file));
        file.file_stem().unwrap_or_default().display().to_string()
    });
    Ok(Some((name.clone(), map)))
}
