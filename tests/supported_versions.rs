//! The image's bases and the workflow's actions are versions that their makers support.

/// The first major version of each action that runs on Node 24.
const OLDEST_ACTIONS: [(&str, u32); 2] = [("actions/checkout", 5), ("actions/upload-artifact", 6)];
/// One release of Debian, by its name and its number. The binary needs the C library it was built with.
const DEBIAN: [&str; 2] = ["-trixie", "-debian13"];

fn after<'a>(word: &'a str, text: &'a str) -> impl Iterator<Item = &'a str> {
    text.lines()
        .filter_map(move |line| line.trim_start_matches([' ', '-']).strip_prefix(word))
}

#[test]
fn the_image_is_built_and_run_on_a_supported_debian() {
    let bases: Vec<_> = after("FROM ", include_str!("../Dockerfile")).collect();
    assert_eq!(bases.len(), DEBIAN.len());
    for (base, release) in bases.into_iter().zip(DEBIAN) {
        assert!(base.contains(release), "{base}");
    }
}

#[test]
fn every_action_runs_on_a_supported_node() {
    let workflow = include_str!("../.github/workflows/rewind-gate.yml");
    let actions: Vec<_> = after("uses: ", workflow).collect();
    assert_eq!(actions.len(), OLDEST_ACTIONS.len());
    for (action, (name, oldest)) in actions.into_iter().zip(OLDEST_ACTIONS) {
        let version = action.strip_prefix(&format!("{name}@v")).expect(action);
        assert!(version.parse::<u32>().unwrap() >= oldest, "{action}");
    }
}
