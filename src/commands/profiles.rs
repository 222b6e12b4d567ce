//! `lagswarm profiles`.

use lagswarm_link as link;

use crate::exit::{CliError, CliExit};
use crate::output::print;

pub(super) fn run() -> Result<CliExit, CliError> {
    let mut text = String::new();
    for preset in link::presets() {
        let (name, about, spec) = (preset.name, preset.about, preset.spec);
        text += &format!("{name:<18}{about}\n{:<18}{spec}\n", "");
    }
    let weighted = |profile: link::Profile| format!("{}:{}", profile.name, profile.weight);
    let mix: Vec<_> = link::default_mix().into_iter().map(weighted).collect();
    text += &format!(
        "\nThese are typical values, not measurements. The default mix is {}.\n\n\
         --profile 4g:30 --profile fibre:70           a mix by weight\n\
         --profile 4g,loss=2%                         a preset, changed\n\
         --profile name=far,rtt=120ms,jitter=10ms     your own; what is not named is zero\n",
        mix.join(" ")
    );
    print(&text)?;
    Ok(CliExit::Passed)
}
