//! `lagswarm init`.

use std::fs::File;
use std::io::{ErrorKind, Write};
use std::path::PathBuf;

use anyhow::{Context, anyhow};

use crate::exit::{Exit, Failure, note, print};
use crate::scenario;

const TEMPLATE: &str = include_str!("../scenario/template.toml");

#[derive(clap::Args)]
pub(super) struct Args {
    /// The file to write, or - for standard output
    #[arg(default_value = "scenario.toml")]
    file: PathBuf,
    /// Copy this built-in scenario instead
    #[arg(long, value_name = "NAME")]
    from: Option<String>,
    /// Print the scenarios' JSON Schema instead
    #[arg(long, conflicts_with_all = ["file", "from"])]
    schema: bool,
}

pub(super) fn run(args: Args) -> Result<Exit, Failure> {
    let text = match &args.from {
        // The schema lies beside the originals, and not beside the copy.
        Some(name) => scenario::builtin_text(name)?.trim_start_matches("#:schema ./schema.json\n"),
        None => TEMPLATE,
    };
    let path = args.file.display();
    if args.schema {
        print(&format!("{:#}\n", scenario::schema()))?;
    } else if args.file.as_os_str() == "-" {
        print(text)?;
    } else {
        match File::create_new(&args.file).and_then(|mut file| file.write_all(text.as_bytes())) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                return Err(anyhow!("{path} already exists; name another file").into());
            }
            written => written.with_context(|| format!("cannot write {path}"))?,
        }
        note(format_args!(
            "Wrote {path}. Run it with: lagswarm run {path}"
        ));
    }
    Ok(Exit::Passed)
}
