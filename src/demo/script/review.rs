//! The script's part as a reviewer: one finding the first time, and none after that.

use serde_json::json;

use super::{Halt, Hands, quote};
use crate::demo::shop::GREETER;

const FINDING: &str = "The Issue says that the greeting trails off, and it still ends with no full stop.";

pub async fn act(hands: &mut Hands) -> Result<(), Halt> {
    let is_first_review = !hands.turn.transcript().contains("\nYou last reviewed commit ");
    let diff = hands.run("braid gh pr diff").await?;
    let greeter = hands.run(&format!("git show HEAD:{GREETER}")).await?;
    let greeting = greeter.lines().position(|line| line.starts_with("echo"));

    let command = match greeting {
        Some(index) if is_first_review && diff.contains(GREETER) => {
            let comments = json!([{"path": GREETER, "line": index + 1, "body": FINDING}]);
            format!(
                "printf %s {} | braid gh pr review --comment --body 'The fallback works. One small thing.' --comments -",
                quote(&comments.to_string())
            )
        }
        _ => "braid gh pr review --comment --body 'I have nothing to add.'".to_owned(),
    };
    hands.run(&command).await.map(drop)
}
