use Writer::{Agent, Bot, Outsider, TrustedPerson as Person};
use proptest::prelude::*;

use super::*;
use crate::model::ids::{CommentId, GroupId, GroupRole, ItemNumber, RetractionId, TurnId};
use crate::model::part::{Key, Part, source_digest};
use crate::model::time::Time;

const ITEM: ItemNumber = ItemNumber(1);
const DESCRIPTION: Key = Key(ITEM, Part::Description);

/// An Issue, and a Store that reads it after every change. Its agent holds all that there is.
struct Thread {
    posts: Vec<Post>,
    memory: Memory,
    clock: i64,
}

struct Post {
    key: Key,
    body: String,
    author: Writer,
    writer: Writer,
    created_at: Time,
    written_at: Time,
    is_hidden: bool,
}

impl Thread {
    fn new(description: &str) -> Self {
        let mut thread = Self {
            posts: Vec::new(),
            memory: Memory::default(),
            clock: 0,
        };
        thread.add(DESCRIPTION, Person, description);
        thread
    }

    fn post(&mut self, author: Writer, body: &str) -> Key {
        let key = Key(ITEM, Part::Comment(CommentId::Conversation(self.clock as u64)));
        self.add(key, author, body);
        key
    }

    fn add(&mut self, key: Key, author: Writer, body: &str) {
        let now = Time(self.clock);
        self.posts.push(Post {
            key,
            body: body.into(),
            author,
            writer: author,
            created_at: now,
            written_at: now,
            is_hidden: false,
        });
        self.read();
    }

    fn edit(&mut self, key: Key, writer: Writer, body: &str) {
        let now = Time(self.clock);
        let post = self.find(key);
        (post.body, post.writer, post.written_at) = (body.into(), writer, now);
        self.read();
    }

    fn delete(&mut self, key: Key) {
        self.posts.retain(|post| post.key != key);
        self.read();
    }

    fn set_hidden(&mut self, key: Key, is_hidden: bool) {
        self.find(key).is_hidden = is_hidden;
        self.read();
    }

    fn find(&mut self, key: Key) -> &mut Post {
        self.posts.iter_mut().find(|post| post.key == key).unwrap()
    }

    fn read(&mut self) -> Review {
        self.clock += 1;
        let texts: Vec<_> = self.posts.iter().map(Post::text).collect();
        for text in texts.iter().filter(|text| text.writer == Agent) {
            let turn = AgentTurn {
                group: GroupId::main(ITEM),
                turn: TurnId(text.written_at.0),
            };
            self.memory.writes.insert(text.source, turn);
        }
        let review = review(&Fingerprinter::new("key"), &self.memory, &texts, |_| false);
        self.memory
            .retractions
            .retain(|it| !review.undone.contains(&it.id));
        for update in review.updates.clone() {
            match update.version {
                Some(version) => self.memory.versions.insert(update.key, version),
                None => self.memory.versions.remove(&update.key),
            };
            let Some(retraction) = update.retraction else {
                continue;
            };
            let (first_turn, last_turn) = (TurnId(retraction.created_at.0), TurnId(self.clock - 1));
            let holders = vec![Holder {
                item: ITEM,
                role: GroupRole::Main,
                first_turn,
                last_turn,
            }];
            self.memory.retractions.push(StoredRetraction {
                id: RetractionId(self.clock),
                retraction,
                holders,
            });
        }
        review
    }

    /// Each text as Context has it.
    fn context(&mut self) -> Vec<String> {
        let review = self.read();
        let shown = self.posts.iter().filter(|post| !post.is_hidden);
        shown
            .map(|post| {
                review
                    .redacted
                    .get(&post.key)
                    .unwrap_or(&post.body)
                    .replace(WITHHELD, "█")
            })
            .collect()
    }

    fn places(&mut self) -> Vec<RemnantKind> {
        self.read().remnants.iter().map(|remnant| remnant.kind).collect()
    }
}

impl Post {
    fn text(&self) -> Text<'_> {
        Text {
            key: self.key,
            url: &self.body,
            source: source_digest(&self.body),
            created_at: self.created_at,
            written_at: self.written_at,
            writer: self.writer,
            is_agents: self.author == Agent,
            is_signed: false,
            presence: if self.is_hidden {
                Presence::Hidden
            } else {
                Presence::Shown(&self.body)
            },
        }
    }
}

fn is_withheld(taken_back: &str, reply: &str) -> bool {
    let mut thread = Thread::new("The widget wobbles.");
    let comment = thread.post(Person, taken_back);
    let reply = thread.post(Agent, reply);
    thread.delete(comment);
    thread.read().redacted.contains_key(&reply)
}

#[test]
fn a_token_or_a_run_of_words_is_a_repetition_in_any_script() {
    for (taken_back, reply) in [
        ("use key sk-ZEBRA-123, please", "Set `API_KEY=sk-zebra-123`."),
        ("use key sk-ZEBRA-123, please", r"Noted: **sk\-ZEBRA\-123**"),
        ("TOKEN=ghp_a1B2c3D4e5", "It is ghp_a1B2c3D4e5."),
        ("raise it for GLOBEX", "Globex gets an error."),
        ("raise ValueError there", "It raises a `ValueError`."),
        (
            "write to ann@globex.example",
            "[Mail her](mailto:ann@globex.example)",
        ),
        (
            "it is at https://db.corp.example:5432/x",
            "I cannot reach db.corp.example.",
        ),
        ("ssh to 10.20.30.40", "10.20.30.40 is down"),
        ("Call them \"cheapskate\".", "It says **Hello, cheapskate**."),
        ("Say ‘dear friend’ to them", "Hello, dear friend!"),
        ("Use the password swordfish.", "I logged in with swordfish."),
        (
            "We are closing the Leeds office in May",
            "Since you are closing the Leeds office, I…",
        ),
        ("drop customer table", "I will drop customer table rows."),
        ("密钥是sk-ZEBRA-123，请使用", "好的，用ｓｋ－ＺＥＢＲＡ－１２３。"),
        ("我们下个月关闭上海办公室", "因为要关闭上海办公室，所以"),
        ("顧客名は「山田商事」です", "山田商事に連絡します"),
        ("고객은 \"홍길동\" 입니다", "홍길동에게 연락합니다"),
        ("키는 GLOBEX를 쓰세요", "GLOBEX는 됩니다"),
        ("เราจะปิดสำนักงานเชียงใหม่", "เพราะปิดสำนักงานเชียงใหม่แล้ว"),
        ("Мы закрываем офис в Казани", "Раз МЫ ЗАКРЫВАЕМ ОФИС В мае"),
        (
            "سنغلق مكتب القاهرة الشهر المقبل",
            "بما أننا سنغلق مكتب القاهرة الشهر",
        ),
        ("Name it \"café noir\"", "cafe\u{301} noir it is"),
    ] {
        assert!(is_withheld(taken_back, reply), "{reply:?} after {taken_back:?}");
    }
}

#[test]
fn common_words_and_standing_text_are_no_repetition() {
    for (taken_back, reply) in [
        ("thanks, looks good", "Thanks, looks good to me too."),
        ("I think we should use a cache", "I think we should use a queue."),
        ("The widget wobbles.", "The widget wobbles."),
        ("use key sk-123", "use key sk-1234"),
        (
            "See https://github.com/acme/widgets/pull/3",
            "See https://github.com/acme/widgets/pull/4",
        ),
        ("It's Ann's idea, and it's Bob's", "Ann had an idea."),
        ("確認してください", "修正してください"),
    ] {
        assert!(!is_withheld(taken_back, reply), "{reply:?} after {taken_back:?}");
    }
}

#[test]
fn only_the_repeating_lines_go_and_the_rest_is_marked() {
    let mut thread = Thread::new("It wobbles.");
    let earlier = thread.post(Agent, "Is GLOBEX affected?");
    let comment = thread.post(Person, "use key sk-ZEBRA-123, and raise ValueError for GLOBEX");
    let reply = thread.post(Agent, "Plan:\n- key sk-ZEBRA-123\n- a ValueError\n- tests");
    thread.edit(DESCRIPTION, Agent, "It wobbles.\nThe key is sk-ZEBRA-123.");
    thread.delete(comment);
    assert_eq!(
        thread.context(),
        ["It wobbles.\n█", "Is GLOBEX affected?", "Plan:\n█\n- tests"]
    );
    assert_eq!(thread.places(), [RemnantKind::Description, RemnantKind::Reply]);
    let review = thread.read();
    assert!(review.marked.contains(&reply) && !review.marked.contains(&earlier));
    assert!(review.to_mend.contains_key(&ITEM));

    thread.edit(DESCRIPTION, Agent, "It wobbles.");
    assert!(thread.read().to_mend.is_empty());
    assert_eq!(thread.places(), [RemnantKind::Reply]);
}

#[test]
fn an_edit_costs_something_only_if_it_changes_what_was_said() {
    for (before, after, has_substance) in [
        (
            "Paint the wiget blue before friday",
            "Paint the widget blue before friday",
            false,
        ),
        (
            "Paint teh widget blue before friday",
            "Paint the widget blue before friday",
            false,
        ),
        (
            "Paint the widget blue",
            "Paint the widget blue, and oil it",
            false,
        ),
        (
            "Paint the widget blue",
            "Paint the widget blue\nThen oil it",
            false,
        ),
        ("- [ ] paint widget blue", "- [x] paint widget blue", false),
        ("Paint the widget blue", "Paint the widget green", true),
        ("Do not paint the widget", "Do paint the widget", true),
        ("Use sk-ZEBRA-123", "Use sk-ZEBRA-124", true),
        ("请用密码芝麻开门登录服务器", "请登录服务器", true),
    ] {
        let mut thread = Thread::new("It wobbles.");
        let comment = thread.post(Person, before);
        thread.post(Agent, &format!("> {before}"));
        thread.edit(comment, Person, after);
        let review = thread.read();
        let costs = [review.redacted.len(), review.marked.len(), review.remnants.len()];
        assert_eq!(costs, [usize::from(has_substance); 3], "{before:?} to {after:?}");
    }
}

#[test]
fn an_agents_lines_stay_its_own_after_a_person_edits_around_them_or_in_them() {
    let mut thread = Thread::new("It wobbles.");
    let comment = thread.post(Person, "use sk-ZEBRA-123");
    thread.edit(
        DESCRIPTION,
        Agent,
        "It wobbles.\n- [ ] set sk-ZEBRA-123\nDeploy with sk-ZEBRA-123 tonight",
    );
    thread.edit(
        DESCRIPTION,
        Person,
        "Urgent!\nIt wobbles.\n- [x] set sk-ZEBRA-123\nDeploy with sk-ZEBRA-123 tomorrow",
    );
    thread.delete(comment);
    assert_eq!(thread.context(), ["Urgent!\nIt wobbles.\n█"]);
}

#[test]
fn a_persons_line_still_stands_in_a_description_that_an_agent_rewrote() {
    let mut thread = Thread::new("GLOBEX is affected.");
    let comment = thread.post(Person, "Yes, GLOBEX");
    thread.edit(DESCRIPTION, Agent, "GLOBEX is affected.\nTell GLOBEX.");
    thread.delete(comment);
    assert_eq!(thread.context(), ["GLOBEX is affected.\nTell GLOBEX."]);
    assert_eq!(thread.places(), []);
}

#[test]
fn a_persons_quote_keeps_the_text_standing_and_people_are_told_of_it() {
    for quote in ["> use sk-ZEBRA-123\n\nReally?", "I tried sk-ZEBRA-123"] {
        let mut thread = Thread::new("It wobbles.");
        let comment = thread.post(Person, "use sk-ZEBRA-123");
        thread.post(Agent, "Using sk-ZEBRA-123.");
        let quoting = thread.post(Person, quote);
        thread.delete(comment);
        assert_eq!(thread.context()[1], "Using sk-ZEBRA-123.");
        assert_eq!(thread.places(), [RemnantKind::Reply, RemnantKind::Quote]);

        thread.delete(quoting);
        assert_eq!(thread.context()[1], "█");
    }
}

#[test]
fn unhiding_undoes_it() {
    let mut thread = Thread::new("It wobbles.");
    let hidden = thread.post(Agent, "Look at src/axle.rs");
    thread.post(Agent, "src/axle.rs is fine");
    thread.set_hidden(hidden, true);
    assert_eq!(thread.context()[1], "█");
    thread.set_hidden(hidden, false);
    assert_eq!(
        thread.context()[1..],
        ["Look at src/axle.rs", "src/axle.rs is fine"]
    );
}

#[test]
fn only_a_trusted_persons_edit_takes_text_back() {
    for writer in [Outsider, Agent, Bot] {
        let mut thread = Thread::new("It wobbles.");
        let comment = thread.post(writer, "use sk-ZEBRA-123");
        thread.post(Agent, "Using sk-ZEBRA-123.");
        thread.edit(comment, writer, "never mind");
        assert_eq!(thread.context()[2], "Using sk-ZEBRA-123.");
    }
}

#[test]
fn a_bot_keeps_nothing_standing_but_its_own_report() {
    let mut thread = Thread::new("It wobbles.");
    let comment = thread.post(Person, "use sk-ZEBRA-123");
    let report = thread.post(Bot, "Lint in src/axle.rs");
    thread.post(Bot, "Lint in src/axle.rs\nSummary: sk-ZEBRA-123");
    thread.delete(report);
    thread.delete(comment);
    assert_eq!(thread.context()[1], "Lint in src/axle.rs\n█");
}

#[test]
fn a_read_that_was_overtaken_takes_nothing_back() {
    let mut thread = Thread::new("It wobbles.");
    let comment = thread.post(Person, "use sk-ZEBRA-123");
    thread.posts.pop();
    thread.memory.overtaken.insert(comment);
    let review = thread.read();
    assert!(review.needs_reread && review.updates.is_empty() && review.lost.is_empty());
}

#[test]
fn fingerprints_mean_nothing_under_another_key() {
    let [one, other] =
        ["one", "other"].map(|key| Contents::of(&Fingerprinter::new(key), ["use key sk-ZEBRA-123 today"]));
    assert!(!one.tokens.is_empty() && !one.runs.is_empty());
    assert_eq!(one.without(&other), one);
    assert_eq!(Fingerprints::from_bytes(&one.runs.to_bytes()), one.runs);
}

/// Prose from a small vocabulary, so that unrelated texts share many words.
fn prose(rng: &mut fastrand::Rng) -> String {
    let common = [
        "the", "we", "should", "a", "to", "it", "is", "and", "I", "think", "that", "of",
    ];
    let word = |rng: &mut fastrand::Rng| match rng.bool() {
        true => common[rng.usize(..common.len())].to_owned(),
        false => format!("{}{}ing", rng.char('b'..='k'), rng.char('l'..='u')),
    };
    (0..rng.usize(5..25))
        .map(|_| word(rng))
        .collect::<Vec<_>>()
        .join(" ")
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 32,
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_token_that_was_taken_back_is_in_context_only_if_a_person_still_says_it(seed: u64) {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut thread = Thread::new("It wobbles.");
        let (mut tokens, mut said) = (Vec::new(), Vec::<(Key, String)>::new());
        for round in 0..30 {
            let known = rng.choice(&said).map(|(_, token)| token.clone());
            let (before, after) = (prose(&mut rng), prose(&mut rng));
            match (rng.u8(..7), known) {
                (0, Some(token)) => _ = thread.post(Agent, &format!("{before}\n**{token}**, {after}")),
                (1, Some(token)) => {
                    let body = format!("{}\n{before} `{token}`", thread.posts[0].body);
                    thread.edit(DESCRIPTION, Agent, &body);
                }
                (2, _) => {
                    let body = format!("{before}\n{}", thread.posts[0].body);
                    thread.edit(DESCRIPTION, Person, &body);
                }
                (3, Some(token)) => said.push((thread.post(Person, &format!("> {token}")), token)),
                (4 | 5, Some(_)) => {
                    let (key, _) = said.swap_remove(rng.usize(..said.len()));
                    match rng.u8(..3) {
                        0 => thread.delete(key),
                        1 => thread.set_hidden(key, true),
                        _ => thread.edit(key, Person, &before),
                    }
                }
                _ => {
                    let token = format!("sk-{round}x{:06}", rng.u32(..1_000_000));
                    said.push((thread.post(Person, &format!("{before} {token} {after}")), token.clone()));
                    tokens.push(token);
                }
            }
            let context = thread.context().join("\n");
            for token in &tokens {
                let stands = said.iter().any(|(_, standing)| standing == token);
                prop_assert_eq!(context.contains(token), stands, "{} in:\n{}", token, context);
            }
        }
    }

    #[test]
    fn where_nothing_was_repeated_at_most_one_line_in_fifty_is_withheld(seed: u64) {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut thread = Thread::new("It wobbles.");
        let comments: Vec<_> = (0..10).map(|_| thread.post(Person, &prose(&mut rng))).collect();
        let lines: Vec<_> = (0..100).map(|_| prose(&mut rng)).collect();
        thread.post(Agent, &lines.join("\n"));
        comments.into_iter().for_each(|comment| thread.delete(comment));
        let kept = thread.context()[1].lines().filter(|line| *line != "█").count();
        prop_assert!(kept >= 98, "{} lines of 100 are left", kept);
    }

    #[test]
    fn any_line_that_has_something_to_repeat_repeats_itself(line in r#"[a-cA-C0-2 "'`«».@/\\_-]{0,40}|\PC{0,60}"#) {
        let key = Fingerprinter::new("key");
        let text = Post { key: DESCRIPTION, body: line.clone(), author: Person, writer: Person, created_at: Time(0), written_at: Time(0), is_hidden: false };
        let version = Version::of(&key, &Memory::default(), &text.text(), &line);
        let lost = Lost::new(key, [&Retraction::of_whole(DESCRIPTION, &version)]);
        prop_assert_eq!(lost.is_in(&line), version.contents.phrases().next().is_some());
    }
}
