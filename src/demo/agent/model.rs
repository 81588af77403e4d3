//! The scripted agent's client for the Responses API.

use serde_json::{Value, json};
use url::Url;

use crate::demo::model::HOLDS_RESPONSES;
use crate::http;

pub struct Model {
    client: reqwest::Client,
    url: Url,
}

pub struct Answer {
    /// A message or a function call.
    pub item: Value,
    pub usage: Value,
    /// Still open, if the item is a call.
    pub response: reqwest::Response,
}

pub struct ModelError {
    pub message: String,
    /// Codex's `codexErrorInfo`.
    pub info: Value,
    pub resets_at: Option<i64>,
}

impl Model {
    pub fn new(root: &Url) -> anyhow::Result<Self> {
        Ok(Self {
            // It speaks plain HTTP, and a pod may have no certificates to load.
            client: http::client(root).tls_certs_only([]).build()?,
            url: root.join("/v1/responses")?,
        })
    }

    pub async fn ask(&self, request: Value) -> Result<Answer, ModelError> {
        let request = self
            .client
            .post(self.url.clone())
            .header(HOLDS_RESPONSES, "yes")
            .json(&request);
        let mut response = request.send().await.map_err(ModelError::other)?;
        if !response.status().is_success() {
            let status = response.status().as_u16();
            return Err(ModelError::refused(
                status,
                &response.json().await.map_err(ModelError::other)?,
            ));
        }
        let mut stream = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(ModelError::other)? {
            stream.extend_from_slice(&chunk);
            if !stream.ends_with(b"\n\n") {
                continue;
            }
            let text = String::from_utf8_lossy(&stream);
            let data = text.lines().filter_map(|line| line.strip_prefix("data: "));
            let events: Vec<Value> = data.flat_map(serde_json::from_str).collect();
            let event = |kind: &str| events.iter().find(|event| event["type"] == kind);
            if let (Some(done), Some(end)) = (event("response.output_item.done"), event("response.completed"))
            {
                return Ok(Answer {
                    item: done["item"].clone(),
                    usage: end["response"]["usage"].clone(),
                    response,
                });
            }
        }
        Err(ModelError::other(
            "the stream ended before the response was complete",
        ))
    }
}

impl ModelError {
    pub fn other(error: impl ToString) -> Self {
        Self {
            message: error.to_string(),
            info: "other".into(),
            resets_at: None,
        }
    }

    fn refused(status: u16, body: &Value) -> Self {
        let error = &body["error"];
        let info = match (status, error["code"].as_str()) {
            (429, Some("usage_limit_reached")) => "usageLimitExceeded".into(),
            (400, Some("context_length_exceeded")) => "contextWindowExceeded".into(),
            (404, Some("model_not_found")) => "modelNotFound".into(),
            (500, _) => "internalServerError".into(),
            _ => json!({"httpConnectionFailed": {"httpStatusCode": status}}),
        };
        let message = error["message"].as_str().unwrap_or_default().to_owned();
        Self {
            message,
            info,
            resets_at: error["resets_at"].as_i64(),
        }
    }
}
