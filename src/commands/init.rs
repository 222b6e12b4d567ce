//! `lagswarm init`.

use std::fs::File;
use std::io::{ErrorKind, Write};
use std::path::PathBuf;

use anyhow::{Context, anyhow};
use lagswarm_scenario::{BuiltinScenario, TEMPLATE, schema};

use crate::exit::{CliError, CliExit};
use crate::output::{print, print_stderr};
use crate::scenarios::BUILTINS;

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

pub(super) fn run(args: Args) -> Result<CliExit, CliError> {
    let text = match &args.from {
        Some(name) => {
            let unknown = |choices| anyhow!("{name} is not a built-in scenario; {choices}");
            let builtin = BuiltinScenario::find(BUILTINS, name).map_err(unknown)?;
            // The schema lies beside the originals, and not beside the copy.
            builtin.text.trim_start_matches("#:schema ./schema.json\n")
        }
        None => TEMPLATE,
    };
    let path = args.file.display();
    if args.schema {
        print(&format!("{:#}\n", schema()))?;
    } else if args.file.as_os_str() == "-" {
        print(text)?;
    } else {
        match File::create_new(&args.file).and_then(|mut file| file.write_all(text.as_bytes())) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                return Err(anyhow!("{path} already exists; name another file").into());
            }
            written => written.with_context(|| format!("cannot write {path}"))?,
        }
        print_stderr(format!("Wrote {path}. Run it with: lagswarm run {path}"));
    }
    Ok(CliExit::Passed)
}
