//! What people do on GitHub during a round.

use braid::demo::standin::{Person, StandIn};
use braid::model::ids::ItemNumber;
use fastrand::Rng;

use super::record::{Kind, Record, Remark};

/// People work on this many of the newest Issues, and of the newest pull requests.
const BUSY_ITEMS: usize = 2;

#[derive(Clone)]
pub struct Workload {
    pub github: StandIn,
    pub record: Record,
}

impl Workload {
    pub fn new(github: StandIn, record: Record) -> Self {
        Self { github, record }
    }

    /// One person does one thing.
    pub fn act(&self, rng: &mut Rng) {
        let (issue, pull) = self.choose(rng);
        let Some(issue) = issue else {
            return self.open_issue();
        };
        let item = pull.filter(|_| rng.bool()).unwrap_or(issue);
        match rng.u8(..100) {
            0..10 => self.open_issue(),
            10..16 => self.say(item, Kind::Question),
            16..20 => self.say(issue, Kind::Split),
            20..25 => self.start_plan(),
            25..30 => self.say(
                pull.unwrap_or(issue),
                pull.map_or(Kind::Implement, |_| Kind::SecondOpinion),
            ),
            30..42 => self.say(issue, Kind::Implement),
            42..57 => self.say(
                pull.unwrap_or(issue),
                pull.map_or(Kind::Implement, |_| Kind::Review),
            ),
            // A sub-issue may have no agent yet to hear a follow-up.
            57..72 if self.github.item(item).parent.is_some() => self.say(item, Kind::Question),
            57..72 => self.say(item, Kind::FollowUp),
            72..82 => self.say(item, Kind::Outsider),
            _ => drop(self.retract(rng, |remark| remark.item == item)),
        }
    }

    /// Asks each agent that the item has.
    pub fn ask(&self, item: ItemNumber) {
        self.say(item, Kind::Question);
        let is_reviewers = |it: &Remark| it.item == item && it.kind == Kind::SecondOpinion;
        let has_reviewer = self.record.lock().remarks.iter().any(is_reviewers);
        if has_reviewer {
            self.say(item, Kind::SecondOpinion);
        }
    }

    /// Asks for something that takes a write of this kind, or the nearest to it.
    pub fn provoke(&self, kind: Kind, rng: &mut Rng) {
        match (kind, self.choose(rng)) {
            (Kind::Review | Kind::SecondOpinion, (_, Some(pull))) => self.say(pull, kind),
            (Kind::Split, (Some(issue), _)) => self.say(issue, kind),
            (Kind::Question, (Some(issue), _)) => self.ask(issue),
            _ => {
                self.open_issue();
                let issue = *self.record.lock().issues.last().unwrap();
                self.say(issue, Kind::Implement);
            }
        }
    }

    /// Edits, deletes or hides one of the fitting remarks, with or without a webhook. False if none fits.
    pub fn retract(&self, rng: &mut Rng, fits: impl Fn(&Remark) -> bool) -> bool {
        // Taking it out of the record keeps anyone else from retracting it meanwhile.
        let mut remark = {
            let remarks = &mut self.record.lock().remarks;
            let fitting: Vec<_> = (0..remarks.len())
                .filter(|&i| remarks[i].stands && fits(&remarks[i]))
                .collect();
            let Some(index) = rng.choice(fitting) else {
                return false;
            };
            remarks.remove(index)
        };
        let (author, old) = (self.author(remark.kind), remark.word.clone());
        let author = if rng.bool() { author.silently() } else { author };
        let figure = match rng.u8(..4) {
            0 | 1 => {
                remark.word = word();
                author.edit_comment(remark.id, &body(remark.kind, &remark.word));
                "retractions: edits"
            }
            2 => {
                remark.stands = false;
                author.delete_comment(remark.id);
                "retractions: deletions"
            }
            _ => {
                remark.stands = false;
                author.hide(remark.id);
                "retractions: hidings"
            }
        };
        self.record.count(
            figure,
            format_args!("{} on #{}, which had {old}", remark.id, remark.item),
        );
        let mut facts = self.record.lock();
        if remark.kind != Kind::Outsider {
            facts.retracted.push((remark.item, old));
        }
        // An edit wakes nobody, so nobody need hear the new version.
        remark.heard = true;
        facts.remarks.push(remark);
        true
    }

    fn open_issue(&self) {
        let issue = self
            .github
            .by("maintainer")
            .open_issue("A widget wobbles", "@braid please look.");
        self.record.lock().issues.push(issue);
        self.record.count("requests: new Issues", issue);
    }

    /// Starts the newest parent, if there is one.
    fn start_plan(&self) {
        let parent = self.github.read(|state| {
            state
                .items()
                .filter(|it| !it.sub_issues.is_empty())
                .max_by_key(|it| it.number)
                .cloned()
        });
        let Some(parent) = parent else { return };
        self.record.lock().plans.insert(parent.number, parent.sub_issues);
        self.github
            .by("maintainer")
            .comment(parent.number, "@braid start");
        self.record.count("requests: to start a plan", parent.number);
    }

    fn say(&self, item: ItemNumber, kind: Kind) {
        let (author, word) = (self.author(kind), word());
        let id = match kind {
            Kind::Review => author.comment_on_line(item, "README.md", 1, &body(kind, &word)),
            _ => author.comment(item, &body(kind, &word)),
        };
        let figure = match kind {
            Kind::Question => "requests: questions",
            Kind::Implement => "requests: for a pull request",
            Kind::Review => "requests: in review threads",
            Kind::SecondOpinion => "requests: for a review",
            Kind::Split => "requests: for a sub-issue",
            Kind::FollowUp => "follow-ups",
            Kind::Outsider => "outsiders' mentions",
        };
        self.record
            .count(figure, format_args!("{id} on #{item}, with {word}"));
        self.record.lock().remarks.push(Remark {
            item,
            id,
            kind,
            word,
            stands: true,
            heard: false,
        });
    }

    fn author(&self, kind: Kind) -> Person {
        self.github.by(match kind {
            Kind::Outsider => "outsider",
            Kind::FollowUp => "writer",
            _ => "maintainer",
        })
    }

    /// An Issue and a pull request, if there are any.
    fn choose(&self, rng: &mut Rng) -> (Option<ItemNumber>, Option<ItemNumber>) {
        let (pulls, issues): (Vec<_>, Vec<_>) = self.github.read(|state| {
            state
                .items()
                .map(|item| (item.number, item.pull.is_some()))
                .partition(|it| it.1)
        });
        // Each draws once whatever there is to choose from, which keeps the later choices those of the seed.
        let mut recent = |items: Vec<(ItemNumber, bool)>| {
            items
                .iter()
                .rev()
                .cycle()
                .nth(rng.usize(..BUSY_ITEMS))
                .map(|item| item.0)
        };
        (recent(issues), recent(pulls))
    }
}

fn word() -> String {
    format!("w{:016x}", fastrand::u64(..))
}

fn body(kind: Kind, word: &str) -> String {
    match kind {
        Kind::FollowUp => format!("Bear {word} in mind."),
        Kind::Implement => format!("@braid implement {word}."),
        Kind::SecondOpinion => format!("@braid review {word}."),
        Kind::Split => format!("@braid split off {word}."),
        _ => format!("@braid what about {word}?"),
    }
}
