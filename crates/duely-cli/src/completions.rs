//! `duely completions`.

use clap::CommandFactory;
use clap_complete::Shell;

/// Print a script that completes duely's commands in a shell
#[derive(clap::Args)]
#[command(after_help = "Examples:
  source <(duely completions bash)
  duely completions fish > ~/.config/fish/completions/duely.fish")]
pub(crate) struct Args {
    /// The shell
    shell: Shell,
}

impl Args {
    pub(crate) fn run(self) -> anyhow::Result<()> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut crate::Cli::command(), "duely", &mut script);
        crate::output::write(script)
    }
}
