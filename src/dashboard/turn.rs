//! One turn: what it cost, and its log from the beginning.

use maud::{Markup, html};

use super::parts::on_page;
use super::{List, Scene};
use crate::model::words::counted;
use crate::status::wording::LOG_DROPPED;
use crate::status::{GroupLine, LogLine, TurnLine};

const LINES_PER_PAGE: u32 = 200;

impl Scene<'_> {
    pub(super) fn turn(&self, group: &GroupLine, turn: &TurnLine, log: &[LogLine]) -> Markup {
        let lost = log.first().map_or(0, |line| line.number.saturating_sub(1));
        html! {
            section #item {
                h1 { "Turn " (turn.id) ", " (turn.outcome()) }
                p {
                    a href=(self.query.of_item(&group.repository, group.item)) {
                        (self.instance.name_of(group)) " " (self.title(&group.repository, group.item))
                    }
                }
                p #cost {
                    (turn.length(self.now)) " · " (counted(turn.commands, "command")) " · tokens " (turn.spending())
                }
                p .quiet {
                    "Started " (self.when(turn.started_at)) " · profile " (turn.profile)
                    @if let Some(model) = &turn.model { " · model " (model) }
                    " · session " (turn.session)
                }
                @if turn.ended_at.is_none() { (self.controls(group)) }
            }
            section #log {
                h2 { "Log" }
                @if turn.log_dropped {
                    p .empty { (LOG_DROPPED) }
                } @else if log.is_empty() {
                    p .empty { "None was kept." }
                } @else if lost > 0 {
                    p .empty { "It was too long, and has lost its first " (counted(lost, "line")) "." }
                }
                ol #lines .feed .whole {
                    @for line in on_page(log, self.query.page(List::Main), LINES_PER_PAGE) { (self.log_line(line, false)) }
                }
                (self.pager(List::Main, log.len(), LINES_PER_PAGE))
            }
        }
    }
}
