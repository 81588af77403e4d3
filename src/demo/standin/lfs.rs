//! Git LFS. As on GitHub, the batch API takes git's credential, and answers with addresses in a store that takes
//! only the authority which came with each.

use ring::digest::{SHA256, digest};
use serde_json::{Value, json};

use super::server::{Call, Reply};
use super::state::{Answer, Refusal, State};
use super::web::git_caller;
use crate::model::ids::Digest;

const JSON: &str = "application/vnd.git-lfs+json";

/// `None` means that the request is for something else.
pub(super) fn answer(state: &mut State, call: &Call) -> Option<Answer<Reply>> {
    if let Some(oid) = call.path.strip_prefix("/lfs-store/") {
        return Some(store(state, call, oid));
    }
    let (name, endpoint) = call.path.trim_start_matches('/').split_once(".git/info/lfs/")?;
    Some(api(state, call, name, endpoint).map(|body| Reply::of(200, JSON, body.to_string())))
}

fn api(state: &State, call: &Call, name: &str, endpoint: &str) -> Answer<Value> {
    let is_upload = call.json["operation"] == "upload";
    git_caller(state, call, name, is_upload)?;
    match (call.method.as_str(), endpoint) {
        ("POST", "objects/batch") => {
            let asked = call.json["objects"]
                .as_array()
                .ok_or_else(|| Refusal::invalid("No objects"))?;
            let step = if is_upload { upload } else { download };
            Ok(
                json!({ "objects": asked.iter().map(|object| step(state, object.clone())).collect::<Value>() }),
            )
        }
        ("POST", "locks/verify") => Ok(json!({ "ours": [], "theirs": [] })),
        ("GET", "locks") => Ok(json!({ "locks": [] })),
        _ => Err(Refusal::not_found()),
    }
}

fn download(state: &State, mut object: Value) -> Value {
    let oid = object["oid"].as_str().unwrap_or_default();
    if state.large_files.contains_key(oid) {
        object["actions"] = json!({ "download": action(state, "GET", oid) });
    } else {
        object["error"] = json!({ "code": 404, "message": "Object does not exist on the server" });
    }
    object
}

/// An object that is stored already gets no actions.
fn upload(state: &State, mut object: Value) -> Value {
    let oid = object["oid"].as_str().unwrap_or_default();
    if !state.large_files.contains_key(oid) {
        object["actions"] =
            json!({ "upload": action(state, "PUT", oid), "verify": action(state, "POST", oid) });
    }
    object
}

fn action(state: &State, method: &str, oid: &str) -> Value {
    json!({
        "href": format!("{}/lfs-store/{oid}", state.origin),
        "header": { "Authorization": authority(state, method, oid) },
        "expires_in": 900,
    })
}

fn authority(state: &State, method: &str, oid: &str) -> String {
    format!(
        "RemoteAuth {}",
        Digest::of_all([state.origin.as_str(), method, oid])
    )
}

fn store(state: &mut State, call: &Call, oid: &str) -> Answer<Reply> {
    if call.header("authorization") != Some(&authority(state, &call.method, oid)) {
        return Err(Refusal::new(403, "The signature does not match"));
    }
    if call.method == "PUT" {
        if call.header("content-length").is_none() {
            return Err(Refusal::new(411, "Length Required"));
        }
        if hex::encode(digest(&SHA256, &call.body)) != oid {
            return Err(Refusal::new(400, "The content does not match its SHA-256"));
        }
        state.large_files.insert(oid.to_owned(), call.body.clone());
    }
    let content = state.large_files.get(oid).ok_or_else(Refusal::not_found)?;
    Ok(match call.method.as_str() {
        "GET" => Reply::of(200, "application/octet-stream", content.clone()),
        _ => Reply::empty(200),
    })
}
