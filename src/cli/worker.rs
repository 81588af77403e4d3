//! `braid worker`, which a runner starts on another machine.

use anyhow::Result;

use crate::runner::worker;
use crate::{config, telemetry};

#[derive(clap::Args)]
pub struct Args {
    /// Be a pod's first process, and keep the pod for as long as its worker's lease
    #[arg(long, hide = true)]
    hold: bool,
}

pub async fn run(args: Args) -> Result<()> {
    if args.hold {
        return worker::hold_pod().await;
    }
    let telemetry = telemetry::start(&config::Telemetry::default())?;
    let outcome = worker::run().await;
    telemetry.shutdown().await;
    outcome
}
