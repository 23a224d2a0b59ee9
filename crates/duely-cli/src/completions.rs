//! `duely completions`.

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
    pub(crate) fn run(self, mut command: clap::Command) -> anyhow::Result<()> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut command, "duely", &mut script);
        crate::output::write(script)
    }
}
