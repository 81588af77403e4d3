//! `braid demo`.

mod narrator;
mod tour;
mod visit;

use anyhow::Result;

use super::Failure;
use super::serve::Signals;
use crate::demo::agents::Agent;
use crate::demo::stage::{Audience, Stage};

#[derive(clap::Args)]
pub struct Args {
    /// Use your own agent program and its login. In the tour, the program is real and its model stays scripted
    #[arg(long, value_enum, ignore_case = true, default_value_t)]
    agent: Agent,
    /// Play the story in the terminal, check each step, and exit with 0 only if all held
    #[arg(long)]
    tour: bool,
    /// Print the page's address without opening a browser
    #[arg(long, conflicts_with = "tour")]
    no_open: bool,
}

pub async fn run(Args { agent, tour, no_open }: Args) -> Result<()> {
    let mut signals = Signals::listen()?;
    which::which("git").map_err(|_| Failure::failed("`git` is not on PATH").next("install git"))?;
    let mut stage = Stage::set(agent, if tour { Audience::Tour } else { Audience::Person }).await?;
    let show = async {
        match tour {
            true => tour::run(&mut stage, agent).await,
            false => visit::run(&mut stage, agent, !no_open).await,
        }
    };
    let outcome = tokio::select! {
        outcome = show => outcome,
        () = signals.next() => match tour {
            true => Err(Failure::failed("the tour was stopped before its end").into()),
            false => Ok(()),
        },
    };
    outcome.and(stage.strike().await)
}
