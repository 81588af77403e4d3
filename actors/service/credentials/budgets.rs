//! The requests that wait for one installation's, or one token's, rate budget.

use std::collections::VecDeque;

use ractor::ActorRef;

use super::{AccountKey, Message};
use crate::actors::kit::address::{Reply, answer, tell};
use crate::actors::kit::tasks::Task;
use crate::github::budget::{Budget, Decision, Demand, Priority};
use crate::github::coordinator::Permit;
use crate::github::{Error, ErrorKind};
use crate::model::time::Time;

#[derive(Default)]
pub struct BudgetQueue {
    pub budget: Budget,
    /// Callers in order of arrival, in one queue for each kind of demand.
    waiting: Vec<(Demand, Callers)>,
    alarm: Option<Task>,
}

type Callers = VecDeque<Reply<Result<Permit, Error>>>;

impl BudgetQueue {
    pub fn enqueue(&mut self, demand: Demand, reply: Reply<Result<Permit, Error>>) {
        match self.waiting.iter_mut().find(|(kind, _)| *kind == demand) {
            Some((_, queue)) => queue.push_back(reply),
            None => {
                self.waiting.push((demand, [reply].into()));
                self.waiting
                    .sort_by_key(|(kind, _)| (kind.priority != Priority::Urgent, !kind.write));
            }
        }
    }

    /// Lets through whom the budget allows, urgent writes first, and sets the alarm for the rest.
    pub fn grant(&mut self, myself: &ActorRef<Message>, account: &AccountKey, now: Time) {
        let mut deadlines = Vec::new();
        for (demand, queue) in &mut self.waiting {
            while let Some(reply) = queue.pop_front() {
                if reply.is_closed() {
                    continue;
                }
                match self.budget.admit(*demand, now) {
                    Decision::Granted => {
                        // The report goes to this life: a successor never counted the request.
                        let (life, account, resource) = (myself.clone(), account.clone(), demand.resource);
                        let on_drop =
                            move |report| tell(&life, Message::Finished(account.clone(), resource, report));
                        answer(reply, Ok(Permit::new(on_drop)));
                        continue;
                    }
                    Decision::NotBefore(deadline) if !demand.patient => {
                        let message = format!("GitHub's rate limit lasts until {deadline}");
                        answer(reply, Err(Error::new(ErrorKind::Transient, message)));
                        continue;
                    }
                    Decision::NotBefore(deadline) => deadlines.push(deadline),
                    Decision::Crowded => {}
                }
                queue.push_front(reply);
                break;
            }
        }
        self.alarm = deadlines
            .into_iter()
            .min()
            .map(|deadline| Task::alarm(myself, deadline, Message::Due(account.clone())));
    }
}
