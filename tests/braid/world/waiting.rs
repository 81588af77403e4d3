//! Waits that fail the test, and say what they were for, if they last too long.

use std::ops::RangeInclusive;
use std::time::{Duration, Instant};

/// Only a failing test waits this long.
const PATIENCE: Duration = Duration::from_secs(60);
const SHORT_PAUSE: Duration = Duration::from_millis(10);
/// Each question takes time from the Braid that is being waited for, so a long wait asks less often.
const LONG_PAUSE: Duration = Duration::from_millis(100);

/// Fails the test if `future` takes unreasonably long.
pub async fn patiently<T>(what: &str, future: impl Future<Output = T>) -> T {
    tokio::time::timeout(PATIENCE, future)
        .await
        .unwrap_or_else(|_| panic!("gave up waiting for {what}"))
}

/// Asks until there is an answer, for what another process knows and does not announce.
pub async fn eventually<T>(what: &str, ask: impl AsyncFnMut() -> Option<T>) -> T {
    ask_with_pauses(SHORT_PAUSE..=LONG_PAUSE, what, ask).await
}

/// Each pause is a quarter of the time waited so far, within these bounds.
pub(super) async fn ask_with_pauses<T>(
    pauses: RangeInclusive<Duration>,
    what: &str,
    mut ask: impl AsyncFnMut() -> Option<T>,
) -> T {
    let began = Instant::now();
    let asking = async {
        loop {
            if let Some(answer) = ask().await {
                return answer;
            }
            let pause = (began.elapsed() / 4).clamp(*pauses.start(), *pauses.end());
            tokio::time::sleep(pause).await;
        }
    };
    patiently(what, asking).await
}
