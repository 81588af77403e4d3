//! The text of everything that Braid stores, as released versions wrote it.
//!
//! A type's serde form is the database's format. So a sample is never changed or removed: rename a variant or a field
//! only with `#[serde(rename)]`, give a new field a default, and add a sample for each new variant.

use std::collections::BTreeSet;

use rusqlite::Connection;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::columns::Coded;
use crate::model::{self, ids};
use crate::{agent_session, context, events, forgetting, github, group, queue, writer};

const DIGEST: &str = "000102030405060708090a0b0c0d0e0f";
const TIME: &str = "2026-01-02T03:04:05.678Z";

#[test]
fn a_groups_columns_keep_their_form() {
    pin_words::<ids::ItemKind>("issue pr");
    pin_words::<ids::GroupRole>("main reviewer");
    pin_words::<model::snapshot::State>("open closed merged");
    pin_words::<group::Phase>("dormant active sleeping unassigned retired");
    pin_enum::<group::Cause>(&[
        r#"{"unreadable":"why"}"#,
        r#"{"too_large":{"bytes":9,"limit":8,"largest":[["issuecomment-1",7]]}}"#,
        r#"{"worktree":"why"}"#,
        r#"{"setup_hook":"why"}"#,
        "no_profile",
        "agent_missing",
        "no_sandbox",
        "agent_logged_out",
        "agent_failing",
        "model_window",
        "refused",
        "agent_vanishing",
        "stalled",
        "overran",
        "crashing",
        "damaged",
        "locked",
        r#"{"runner":"why"}"#,
        "out_of_memory",
    ]);
    pin::<group::Blocker>(r#"{"cause":"crashing","detail":"why","retry_at":"TIME"}"#);
    pin::<group::Blocker>(r#"{"cause":"stalled","detail":null,"retry_at":null}"#);
    pin_enum::<group::Note>(&[
        "turn_lost",
        "nothing_published",
        r#"{"write_failed":"why"}"#,
        "may_not_mention",
        "mention_while_closed",
        "mention_in_resolved_thread",
        "other_instance",
        "nothing_to_start",
        "worktree_lost",
    ]);
    pin_enum::<group::Warning>(&[
        r#"{"near_limit":{"limit":8}}"#,
        "description_withheld",
        r#"{"host_refused":"example.com"}"#,
    ]);
    pin_tagged::<queue::Brake>(
        "brake",
        &[
            r#"{"brake":"paused"}"#,
            r#"{"brake":"item_hour","until":"TIME"}"#,
            r#"{"brake":"day","until":"TIME"}"#,
            r#"{"brake":"usage_limit","until":"TIME"}"#,
            r#"{"brake":"automatic_wakes"}"#,
            r#"{"brake":"item_tokens"}"#,
            r#"{"brake":"day_tokens","until":"TIME"}"#,
        ],
    );
}

#[test]
fn sessions_turns_and_events_keep_their_form() {
    pin::<context::blocks::Held>(
        r#"{"blocks":{"issuecomment-1":"DIGEST"},"parts":[[[1,"title"],"DIGEST"]]}"#,
    );
    pin_words::<group::TurnState>("running completed interrupted failed unknown");
    pin_words::<group::Fence>(
        "invalidated stopped unassigned gone stalled overran shutdown damaged locked forgotten",
    );
    pin_words::<queue::Urgency>("urgent batched automatic resumed passive");
    pin_words::<events::Timing>("now debounced next_turn");
    pin_words::<group::EventState>("pending steered claimed served done");
    pin_enum::<group::progress::Topic>(&[r#"{"turn":1}"#, "line", "rest"]);
    pin_enum::<events::EventKind>(&[
        "assign",
        "unassign",
        r#"{"mention":{"stop":true}}"#,
        r#"{"wake":{"automatic":true}}"#,
        r#"{"invalidate":"now"}"#,
        r#"{"lifecycle":{"grants_turn":true}}"#,
        "origin_echo",
        "forget",
        "start",
        "use",
        "review",
        "status",
        "noop",
    ]);
}

#[test]
fn a_ledger_keeps_its_form() {
    pin::<context::ledger::Ledger>(concat!(
        r#"{"since":"TIME","state":"open","entries":[[[1,"title"],{"source":"DIGEST"}]],"#,
        r#""admissions":[[1,{"at":"TIME","comment":"issuecomment-1"}]],"#,
        r#""assigned_at":"TIME","head":"a1","admitted_head":"b2","failed_head":"c3","conflicted_head":"d4"}"#,
    ));
    pin::<context::ledger::Entry>(concat!(
        r#"{"standing":"hidden","source":"DIGEST","visible":"DIGEST","unticked":"DIGEST","called":"stop","#,
        r#""untrusted":true,"outsiders_report":true,"heading":{"author":{"login":"someone"},"created_at":"TIME","thread":"DIGEST"}}"#,
    ));
    pin_enum::<model::part::Part>(&[
        "title",
        "description",
        "head",
        r#"{"comment":"issuecomment-1"}"#,
        r#"{"fact":["label","DIGEST"]}"#,
        r#"{"link":"DIGEST"}"#,
        "base",
        "draft",
        "conflict",
        "checks",
    ]);
    pin_words::<context::ledger::Visibility>("shown withheld hidden resolved deleted ignored forgotten");
    pin_words::<context::ledger::Called>("mention stop forget start use review status");
    pin_words::<context::ledger::Backer>("maintainer nobody agent");
    pin::<context::ledger::Entry>(r#"{"source":"DIGEST","labelling":{"at":"TIME","backer":"agent"}}"#);
    pin_words::<model::snapshot::Field>(
        "type assignee label milestone project branch parent sub_issue blocked_by blocking duplicate_of \
         linked_pr reviewer",
    );
    for comment in ["issuecomment-1", "pullrequestreview-2", "discussion_r3"] {
        pin::<ids::CommentId>(comment);
    }
}

#[test]
fn what_was_taken_back_keeps_its_form() {
    pin_words::<forgetting::Writer>("trusted_person outsider agent bot");
    pin_words::<forgetting::Weight>("slight substantial");
    pin_words::<forgetting::CleaningScope>("search_only repetitions everything");
    pin_words::<forgetting::RemnantKind>("title description reply quote commit file unpushed");
    pin::<forgetting::Holder>(r#"{"item":1,"role":"main","first_turn":2,"last_turn":3}"#);
    pin::<context::ledger::Entry>(r#"{"source":"DIGEST","suspect":true}"#);
}

#[test]
fn plans_and_review_loops_keep_their_form() {
    use crate::team::{plan, rounds};
    pin_enum::<plan::Step>(&[
        "unread",
        r#"{"blocked":[{"number":1,"is_abandoned":true}]}"#,
        "outsiders",
        "started",
        "completed",
        "abandoned",
    ]);
    pin::<rounds::Rounds>(r#"{"round":1,"stage":"due","head":"a1"}"#);
    pin_enum::<rounds::Stage>(&[
        "due",
        r#"{"reviewing":"pullrequestreview-1"}"#,
        "mending",
        r#"{"over":"last_round"}"#,
        "closed",
    ]);
    pin_enum::<rounds::End>(&["no_findings", r#"{"no_push":1}"#, "last_round"]);
}

#[test]
fn a_write_keeps_its_form() {
    let writes = [
        r#"{"write":"comment","body":"text"}"#,
        r#"{"write":"reply","thread":"discussion_r1","body":"text"}"#,
        r#"{"write":"edit_comment","id":"issuecomment-1","body":"text"}"#,
        r#"{"write":"delete_comment","id":"issuecomment-1"}"#,
        r#"{"write":"hide","id":"issuecomment-1","node":"IC_1","reason":"spam"}"#,
        r#"{"write":"edit","title":"name","body":"text","add_labels":["a"],"remove_labels":["b"]}"#,
        r#"{"write":"close","kind":"issue","reason":"completed"}"#,
        r#"{"write":"reopen","kind":"pr"}"#,
        r#"{"write":"draft","node":"PR_1","draft":true}"#,
        r#"{"write":"resolve","node":"PRRT_1","resolved":true}"#,
        r#"{"write":"ensure_pull","issue":"I_1","base":"main","head":"work","title":"name","body":"text"}"#,
        r#"{"write":"review","commit":"a1","verdict":"comment","body":"text","comments":[{"path":"a","line":2,"start_line":1,"side":"LEFT","body":"text"}]}"#,
        r#"{"write":"create_issue","title":"name","body":"text","parent":1,"blocked_by":[2],"labels":["a"]}"#,
        r#"{"write":"block","issue":3}"#,
        r#"{"write":"status","body":"text","needed":true}"#,
        r#"{"write":"react","node":"IC_1","reaction":"eyes","present":true}"#,
    ];
    pin_tagged::<model::write::Write>("write", &writes);
    for sample in writes {
        let verb = <&str>::from(&read::<model::write::Write>(sample));
        assert_eq!(
            verb,
            parse(sample)["write"],
            "the column `verb` holds the same word"
        );
    }
    pin_words::<model::write::Class>("agent status reaction");
    pin_words::<model::write::WriteState>(
        "pending sending uncertain applied rejected partial conflict ambiguous superseded",
    );
    pin_words::<model::choices::HideReason>("abuse duplicate off_topic outdated resolved spam");
    pin_words::<model::choices::CloseReason>("completed not_planned duplicate");
    pin_words::<model::choices::Reaction>("eyes rocket thumbs_up confused");
    pin::<writer::Guard>(r#"{"part":"title","replaceable":["DIGEST"]}"#);
    pin::<model::write::Receipt>(r#"{"url":"address","comment":"issuecomment-1","number":2}"#);
    pin_enum::<model::write::Effect>(&[
        r#"{"created":"DIGEST"}"#,
        r#"{"wrote":["title","DIGEST"]}"#,
        r#"{"removed":"title"}"#,
        r#"{"hid":["issuecomment-1",true]}"#,
        r#"{"resolved":["DIGEST",true]}"#,
        r#"{"became":"closed"}"#,
        "linked",
        "related",
    ]);
    pin_words::<model::write::Verdict>("comment request_changes request_changes_in_words");
}

/// A write's fingerprint is the digest of this text, and is how a rerun's repeat of it is recognised.
#[test]
fn a_request_to_write_keeps_its_form() {
    pin_tagged::<writer::request::Action>(
        "action",
        &[
            r#"{"action":"comment","body":"text"}"#,
            r#"{"action":"reply","id":"discussion_r1","body":"text"}"#,
            r#"{"action":"edit_comment","id":"issuecomment-1","body":"text"}"#,
            r#"{"action":"delete_comment","id":"issuecomment-1"}"#,
            r#"{"action":"hide","id":"issuecomment-1","reason":"spam"}"#,
            r#"{"action":"resolve","id":"discussion_r1","resolved":true}"#,
            r#"{"action":"edit","title":"name","body":"text","add_labels":["a"],"remove_labels":["b"]}"#,
            r#"{"action":"close","reason":"completed"}"#,
            r#"{"action":"review","verdict":"comment","body":"text","comments":[]}"#,
            r#"{"action":"create_issue","title":"name","body":"text","is_sub_issue":true,"blocked_by":[2],"labels":["a"]}"#,
            r#"{"action":"reopen"}"#,
            r#"{"action":"draft","draft":true}"#,
            r#"{"action":"ensure_pull","comment":"issuecomment-1","head":"work","title":"name"}"#,
        ],
    );
}

#[test]
fn the_instances_own_facts_keep_their_form() {
    pin::<super::Owner>(r#"{"pid":1,"host":"name","since":"TIME"}"#);
    pin::<super::Origin>(
        r#"{"repository_id":1,"configured":"owner/name","since":"TIME","accounts":[{"login":"braid[bot]"}]}"#,
    );
    let mark = r#"{"since":"TIME","etag":"tag","seen":{"1":"DIGEST"},"reread_at":"TIME"}"#;
    pin::<github::Cursor>(&format!(
        r#"{{"items":{mark},"comments":{mark},"review_comments":{mark},"unsettled":[[1,"TIME"]]}}"#
    ));
}

/// A query finds these by their text, so not even a new field may change it.
#[test]
fn what_sql_compares_is_written_letter_for_letter() {
    assert_eq!(
        write(&context::blocks::Held::default()),
        r#"{"blocks":{},"parts":[]}"#
    );
    assert_eq!(
        write(&events::EventKind::Mention { stop: false }),
        r#"{"mention":{"stop":false}}"#
    );
    let key = r#"[1,{"comment":"issuecomment-2"}]"#;
    assert_eq!(write(&read::<model::part::Key>(key)), key);
}

#[test]
fn a_string_is_stored_bare_and_read_back_whatever_it_looks_like() {
    for text in [
        "plain",
        "",
        "null",
        "7",
        "\"quoted\"",
        "{6F9619FF-8B86}",
        "[1]",
        "{}",
        r#"{"a":"b"}"#,
    ] {
        let id = agent_session::ProviderSessionId(text.into());
        assert_eq!(write(&id), text);
        assert_eq!(read::<Option<agent_session::ProviderSessionId>>(text), Some(id));
    }
}

/// The sample can be read, and all that it says is written again in the same words.
pub fn pin<T: Serialize + DeserializeOwned>(sample: &str) {
    let sample = sample.replace("DIGEST", DIGEST).replace("TIME", TIME);
    let written = write(&read::<T>(&sample));
    assert!(
        includes(&parse(&written), &parse(&sample)),
        "{sample} is now written as {written}"
    );
}

/// For an enum whose variants have no fields.
fn pin_words<T: Serialize + DeserializeOwned>(words: &str) {
    pin_enum::<T>(&words.split_whitespace().collect::<Vec<_>>());
}

fn pin_enum<T: Serialize + DeserializeOwned>(samples: &[&str]) {
    let variant = |sample: Value| match sample {
        Value::Object(fields) => Value::from(fields.keys().next().unwrap().as_str()),
        word => word,
    };
    pin_variants::<T>(samples, variant, json!("?"));
}

/// For an enum that names its variant in the field `tag`.
fn pin_tagged<T: Serialize + DeserializeOwned>(tag: &str, samples: &[&str]) {
    pin_variants::<T>(samples, |sample| sample[tag].clone(), json!({ tag: "?" }));
}

/// Pins each sample, and fails unless every variant has one. Serde lists the variants when it refuses `unknown`.
fn pin_variants<T: Serialize + DeserializeOwned>(
    samples: &[&str],
    variant: impl Fn(Value) -> Value,
    unknown: Value,
) {
    let mut sampled = BTreeSet::new();
    for sample in samples {
        pin::<T>(sample);
        sampled.insert(variant(parse(sample)).as_str().unwrap().to_owned());
    }
    let refusal = serde_json::from_value::<T>(unknown).err().unwrap().to_string();
    let (_, expected) = refusal.split_once("expected").unwrap();
    let all: BTreeSet<_> = expected
        .split('`')
        .skip(1)
        .step_by(2)
        .map(str::to_owned)
        .collect();
    assert_eq!(
        sampled,
        all,
        "each variant of {} needs a sample",
        std::any::type_name::<T>()
    );
}

/// Whether `new` is `old`, apart from fields that were added since.
fn includes(new: &Value, old: &Value) -> bool {
    match (new, old) {
        (Value::Object(new), Value::Object(old)) => old
            .iter()
            .all(|(name, old)| new.get(name).is_some_and(|new| includes(new, old))),
        (Value::Array(new), Value::Array(old)) => {
            new.len() == old.len() && new.iter().zip(old).all(|(new, old)| includes(new, old))
        }
        _ => new == old,
    }
}

fn parse(text: &str) -> Value {
    serde_json::from_str(text).unwrap_or_else(|_| text.into())
}

fn read<T: DeserializeOwned>(text: &str) -> T {
    let column = Connection::open_in_memory()
        .unwrap()
        .query_row("SELECT ?", [text], |row| row.get(0));
    let Coded(value) = column.unwrap_or_else(|error| panic!("{text} can no longer be read: {error}"));
    value
}

fn write(value: &impl Serialize) -> String {
    Connection::open_in_memory()
        .unwrap()
        .query_row("SELECT ?", [Coded(value)], |row| row.get(0))
        .unwrap()
}
