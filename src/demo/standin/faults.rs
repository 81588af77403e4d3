//! Ways to make chosen requests go wrong.

use std::time::Duration;

use tokio_util::sync::{CancellationToken, DropGuard};

use super::StandIn;
use super::server::Call;
use super::state::State;
use crate::model::ids::ItemNumber;

/// Chooses requests. By default it matches for as long as the fault is not cleared.
#[derive(Clone, Debug, Default)]
pub struct On {
    method: Option<String>,
    path: String,
    operation: Option<String>,
    body: String,
    skip: u32,
    times: Option<u32>,
}

#[derive(Clone, Debug)]
pub enum Fault {
    /// The request waits this long before it is applied. It adds to any other fault.
    Latency(Duration),
    /// This status is returned and nothing is applied.
    Status(u16),
    /// No reply ever comes, and nothing is applied.
    Hang,
    /// The connection closes, and nothing is applied.
    Disconnect,
    /// The caller's budget is spent until this much later: 403 from REST, and 200 with an error from GraphQL.
    PrimaryLimit(Duration),
    /// 403 with this `Retry-After`.
    SecondaryLimit(Duration),
    /// The request is applied, and then this status is returned.
    ApplyThenStatus(u16),
    /// The request is applied, and then the connection closes.
    ApplyThenDisconnect,
    /// Every GraphQL field of this name fails, which leaves partial data beside the errors.
    PartialData(&'static str),
    /// GraphQL finds no item by its number.
    NotFound,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FaultId(u64);

/// Holds matching requests until it is released or dropped.
///
/// A request held before it is applied is applied on release, even if its sender has gone by then.
#[must_use = "dropping a gate releases it"]
pub struct Gate {
    arrived: CancellationToken,
    _open: DropGuard,
}

pub(super) struct Rule {
    id: FaultId,
    on: On,
    effect: Effect,
}

#[derive(Clone)]
enum Effect {
    Fault(Fault),
    HoldBefore(Hold),
    HoldAfter(Hold),
}

#[derive(Clone, Default)]
pub(super) struct Hold {
    arrived: CancellationToken,
    open: CancellationToken,
}

/// What is to happen to one request.
#[derive(Default)]
pub(super) struct Plan {
    pub latency: Duration,
    pub fault: Option<Fault>,
    pub before: Vec<Hold>,
    pub after: Vec<Hold>,
}

impl On {
    /// Every request, git's included.
    pub fn any() -> Self {
        Self::default()
    }

    /// Requests with this method whose path and query contain `fragment`.
    pub fn rest(method: &str, fragment: &str) -> Self {
        Self {
            method: Some(method.into()),
            ..Self::path(fragment)
        }
    }

    pub fn path(fragment: &str) -> Self {
        Self {
            path: fragment.into(),
            ..Self::default()
        }
    }

    /// The GraphQL operation of this name.
    pub fn graphql(operation: &str) -> Self {
        Self {
            operation: Some(operation.into()),
            ..Self::default()
        }
    }

    /// Only those whose JSON body contains this text.
    pub fn containing(self, text: &str) -> Self {
        Self {
            body: text.into(),
            ..self
        }
    }

    pub fn once(self) -> Self {
        self.times(1)
    }

    pub fn times(self, times: u32) -> Self {
        Self {
            times: Some(times),
            ..self
        }
    }

    /// Only the `n`th from now, counting from 1.
    pub fn nth(self, n: u32) -> Self {
        self.after(n.saturating_sub(1)).once()
    }

    /// Lets this many pass first.
    pub fn after(self, skip: u32) -> Self {
        Self { skip, ..self }
    }

    fn take(&mut self, call: &Call) -> bool {
        let matches = self.times != Some(0)
            && self.method.as_ref().is_none_or(|method| *method == call.method)
            && call.target.contains(&self.path)
            && (self.operation.is_none() || self.operation == call.operation)
            && (self.body.is_empty() || call.json.to_string().contains(&self.body));
        if !matches {
            return false;
        }
        if self.skip > 0 {
            self.skip -= 1;
            return false;
        }
        self.times = self.times.map(|times| times - 1);
        true
    }
}

impl Gate {
    /// Waits for the first request to be held.
    pub async fn arrived(&self) {
        self.arrived.cancelled().await;
    }

    pub fn release(self) {}
}

impl StandIn {
    /// Where several faults other than latency match a request, the oldest is used.
    pub fn fault(&self, on: On, fault: Fault) -> FaultId {
        self.add_rule(on, Effect::Fault(fault))
    }

    pub fn clear_fault(&self, id: FaultId) {
        self.change(|state| state.rules.retain(|rule| rule.id != id));
    }

    /// Gates stay as they are.
    pub fn clear_faults(&self) {
        self.change(|state| {
            state
                .rules
                .retain(|rule| !matches!(rule.effect, Effect::Fault(_)))
        });
    }

    /// The next `queries` GraphQL queries for this item see it as it is now, whatever is done to it meanwhile.
    /// Webhooks and REST's lists are up to date all the same.
    pub fn serve_stale(&self, number: ItemNumber, queries: u32) {
        let item = self.item(number);
        self.change(|state| state.stale = Some((item, queries)));
    }

    /// Holds requests before they read or change anything.
    pub fn hold_before(&self, on: On) -> Gate {
        self.add_gate(on, Effect::HoldBefore)
    }

    /// Applies requests, webhooks included, and holds their replies.
    pub fn hold_after(&self, on: On) -> Gate {
        self.add_gate(on, Effect::HoldAfter)
    }

    fn add_gate(&self, on: On, effect: fn(Hold) -> Effect) -> Gate {
        let hold = Hold::default();
        self.add_rule(on, effect(hold.clone()));
        Gate {
            arrived: hold.arrived,
            _open: hold.open.drop_guard(),
        }
    }

    fn add_rule(&self, on: On, effect: Effect) -> FaultId {
        self.change(|state| {
            let id = FaultId(state.next_id());
            state.rules.push(Rule { id, on, effect });
            id
        })
    }
}

impl Hold {
    pub async fn pass(&self) {
        self.arrived.cancel();
        self.open.cancelled().await;
    }
}

impl State {
    pub(super) fn plan(&mut self, call: &Call) -> Plan {
        let mut plan = Plan::default();
        for Rule { on, effect, .. } in &mut self.rules {
            match effect {
                Effect::Fault(Fault::Latency(latency)) => plan.latency += *latency * u32::from(on.take(call)),
                Effect::Fault(fault) if plan.fault.is_none() => {
                    plan.fault = on.take(call).then(|| fault.clone())
                }
                Effect::Fault(_) => {}
                Effect::HoldBefore(hold) => plan.before.extend(on.take(call).then(|| hold.clone())),
                Effect::HoldAfter(hold) => plan.after.extend(on.take(call).then(|| hold.clone())),
            }
        }
        plan
    }
}
