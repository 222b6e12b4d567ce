//! `lagswarm profiles`.

use lagswarm_link as link;

use crate::exit::{Exit, Failure, print};

pub(super) fn run() -> Result<Exit, Failure> {
    let mut text = String::new();
    for preset in link::presets() {
        text += &format!(
            "{:<18}{}\n{:<18}{}\n",
            preset.name, preset.about, "", preset.spec
        );
    }
    let mix = link::default_mix();
    let mix: Vec<_> = mix
        .iter()
        .map(|profile| format!("{}:{}", profile.name, profile.weight))
        .collect();
    text += &format!(
        "\nThese are typical values, not measurements. The default mix is {}.\n\n\
         --profile 4g:30 --profile fibre:70           a mix by weight\n\
         --profile 4g,loss=2%                         a preset, changed\n\
         --profile name=far,rtt=120ms,jitter=10ms     your own; what is not named is zero\n",
        mix.join(" ")
    );
    print(&text)?;
    Ok(Exit::Passed)
}
