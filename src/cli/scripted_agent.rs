//! `braid scripted-agent`, which the demo and the tests configure in place of Codex.

#[derive(clap::Args)]
pub struct Args {
    /// The Codex adapter appends this to its program's command.
    #[arg(value_parser = ["app-server"])]
    mode: String,
}

pub fn run(_: Args) -> anyhow::Result<()> {
    super::block_on(crate::demo::agent::run())
}
