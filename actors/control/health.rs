//! The health port.

use hyper::body::Incoming;
use hyper::{Method, Request, StatusCode};
use serde_json::json;
use tokio::net::TcpListener;

use crate::actors::links::Links;
use crate::http;

pub async fn serve(links: &Links, listener: &TcpListener) {
    let links = links.clone();
    http::serve(listener, move |request| route(links.clone(), request)).await;
}

async fn route(links: Links, request: Request<Incoming>) -> http::Response {
    match (request.method(), request.uri().path()) {
        (&Method::GET | &Method::HEAD, "/healthz") => match links.github.health().await.problem {
            None => http::json(StatusCode::OK, &json!({ "status": "ready" })),
            Some(problem) => http::json(
                StatusCode::SERVICE_UNAVAILABLE,
                &json!({ "status": "degraded", "problem": problem }),
            ),
        },
        _ => http::text(StatusCode::NOT_FOUND, "not found\n"),
    }
}
