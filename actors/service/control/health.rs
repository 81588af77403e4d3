//! The health port: `/healthz` for anyone, and the dashboard for those who have its key.

use hyper::body::Incoming;
use hyper::header::{self, HeaderValue};
use hyper::{Method, Request, StatusCode};
use serde_json::json;

use super::{Control, pages};
use crate::dashboard::{self, Query};
use crate::http;

pub async fn serve(control: &Control) {
    let listener = control.health.clone();
    let control = control.clone();
    http::serve(&listener, move |request| {
        let control = control.clone();
        async move { guarded(route(&control, request).await) }
    })
    .await;
}

async fn route(control: &Control, request: Request<Incoming>) -> http::Response {
    let asset = |kind, text: &'static str| http::respond(StatusCode::OK, kind, text);
    let host = request
        .headers()
        .get(header::HOST)
        .and_then(|host| host.to_str().ok())
        .unwrap_or_default();
    let query = Query::parse(request.uri().query().unwrap_or_default());
    let is_read = matches!(*request.method(), Method::GET | Method::HEAD);
    let is_press = request.method() == Method::POST && request.uri().path() == "/control";
    match request.uri().path() {
        _ if !is_read && !is_press => not_found(),
        "/healthz" => health(control).await,
        _ if !dashboard::answers_to(host, control.about.health.ip()) => http::text(
            StatusCode::FORBIDDEN,
            "Open the dashboard by its IP address, or as localhost.\n",
        ),
        _ if is_press => {
            // Another site lacks the key. Should it ever learn it, its browser still names it here.
            let origin = request.headers().get(header::ORIGIN);
            let is_own_page = origin.is_some_and(|origin| *origin == format!("http://{host}"));
            if is_own_page && control.keys.controls_dashboard(&query.key) {
                pages::press(control, &query).await
            } else {
                http::text(
                    StatusCode::FORBIDDEN,
                    "Only the page that `braid dashboard` opens can do that.\n",
                )
            }
        }
        "/dashboard.css" => asset("text/css; charset=utf-8", dashboard::STYLE),
        "/dashboard.js" => asset("text/javascript; charset=utf-8", dashboard::SCRIPT),
        "/" if control.keys.opens_dashboard(&query.key) => match pages::page(control, query).await {
            Ok(page) => http::html(StatusCode::OK, page),
            Err(error) => http::text(StatusCode::SERVICE_UNAVAILABLE, format!("{error}\n")),
        },
        "/" => http::text(
            StatusCode::UNAUTHORIZED,
            "The dashboard needs the key in the link that `braid status` prints.\n",
        ),
        _ => not_found(),
    }
}

async fn health(control: &Control) -> http::Response {
    match control.about.github().await.problem {
        None => http::json(StatusCode::OK, &json!({ "status": "ready" })),
        Some(problem) => http::json(
            StatusCode::SERVICE_UNAVAILABLE,
            &json!({ "status": "degraded", "problem": problem }),
        ),
    }
}

/// The key is in the page's address, so no cache may keep the page and no link may pass the address on.
fn guarded(mut response: http::Response) -> http::Response {
    for (name, value) in [
        (header::CONTENT_SECURITY_POLICY, dashboard::POLICY),
        (header::CACHE_CONTROL, "no-store"),
        (header::REFERRER_POLICY, "no-referrer"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ] {
        response
            .headers_mut()
            .insert(name, HeaderValue::from_static(value));
    }
    response
}

fn not_found() -> http::Response {
    http::text(StatusCode::NOT_FOUND, "not found\n")
}
