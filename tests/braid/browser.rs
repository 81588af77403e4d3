//! Headless Chromium, driven over WebDriver. Elements are named by CSS selector, and each verb waits for its element.

use std::path::Path;
use std::process::Stdio;

use base64::prelude::*;
use nix::sys::signal::{Signal, killpg};
use nix::unistd::{Pid, geteuid};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};

use crate::world::{eventually, patiently};

const FLAGS: [&str; 9] = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
];
/// The key under which WebDriver returns an element's id.
const ELEMENT: &str = "element-6066-11e4-a52e-4f735466cecf";

pub struct Browser {
    client: reqwest::Client,
    session: String,
    _driver: Driver,
    _profile: TempDir,
}

/// Chromium runs in its driver's process group, and ends with it.
struct Driver(Child);

impl Browser {
    pub async fn open(url: &str) -> Self {
        let find = |name| which::which(name).unwrap_or_else(|_| panic!("`{name}` is not on PATH"));
        let profile = TempDir::new().unwrap();
        let mut command = Command::new(find("chromedriver"));
        command
            .arg("--port=0")
            .env("HOME", profile.path())
            .env("TMPDIR", profile.path());
        command.process_group(0).stdout(Stdio::piped());
        // It takes a port that is free in IPv6, and exits if another test has that port in IPv4.
        let (driver, port) = eventually("chromedriver to listen", async || {
            let mut driver = Driver(command.spawn().unwrap());
            let port = driver.port().await?;
            Some((driver, port))
        })
        .await;
        let origin = format!("http://127.0.0.1:{port}");

        let mut flags = FLAGS.map(String::from).to_vec();
        flags.push(format!(
            "--user-data-dir={}",
            profile.path().join("data").display()
        ));
        flags.extend(geteuid().is_root().then(|| "--no-sandbox".into()));
        let wanted = json!({
            "goog:chromeOptions": {"binary": find("chromium"), "args": flags},
            "goog:loggingPrefs": {"browser": "SEVERE"},
        });
        let client = braid::http::client(&origin.parse().unwrap()).build().unwrap();
        let mut browser = Self {
            client,
            session: origin,
            _driver: driver,
            _profile: profile,
        };
        let session = browser
            .post("session", json!({"capabilities": {"alwaysMatch": wanted}}))
            .await;
        browser.session += &format!("/session/{}", session["sessionId"].as_str().unwrap());
        browser.resize(1000, 900).await;
        browser.go(url).await;
        browser
    }

    pub async fn go(&self, url: &str) {
        self.post("url", json!({"url": url})).await;
    }

    pub async fn click(&self, selector: &str) {
        self.act(selector, "click", json!({})).await;
    }

    /// One press of the mouse at a point of the window. The second of a double click has the `count` 2.
    pub async fn press_at(&self, [x, y]: [f64; 2], count: u32) {
        for kind in ["mousePressed", "mouseReleased"] {
            let event = json!({"type": kind, "x": x, "y": y, "button": "left", "clickCount": count});
            self.devtools("Input.dispatchMouseEvent", event).await;
        }
    }

    /// Empties the field, then presses the keys.
    pub async fn fill(&self, selector: &str, text: &str) {
        self.act(selector, "clear", json!({})).await;
        self.act(selector, "value", json!({"text": text})).await;
    }

    /// Runs a function's body in the page, and gives what it returns.
    pub async fn run(&self, script: &str) -> Value {
        self.post("execute/sync", json!({"script": script, "args": []}))
            .await
    }

    /// The visible text of every match, as it is now.
    pub async fn texts(&self, selector: &str) -> Vec<String> {
        let script = format!(
            "return [...document.querySelectorAll({})].map(it => it.innerText)",
            json!(selector)
        );
        serde_json::from_value(self.run(&script).await).unwrap()
    }

    /// Waits until a match shows `words`, and returns its text.
    pub async fn until_text(&self, selector: &str, words: &str) -> String {
        eventually(&format!("{words:?} in `{selector}`"), async || {
            self.texts(selector)
                .await
                .into_iter()
                .find(|text| text.contains(words))
        })
        .await
    }

    /// Sets the viewport. Unlike a window, it can be as narrow as a phone.
    pub async fn resize(&self, width: u32, height: u32) {
        let metrics = json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false});
        self.devtools("Emulation.setDeviceMetricsOverride", metrics).await;
    }

    /// Fails if the page has logged an error, or scrolls sideways on a desktop or a phone, in light or in dark.
    /// Where `BRAID_SCREENSHOTS` names a folder, a picture of each is saved there.
    pub async fn assert_presentable(&self, name: &str) {
        for (look, width, scheme) in [
            ("phone", 375, "light"),
            ("dark", 1000, "dark"),
            ("light", 1000, "light"),
        ] {
            let media = json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]});
            self.devtools("Emulation.setEmulatedMedia", media).await;
            self.resize(width, 600).await;
            let size =
                self.run("const it = document.documentElement; return [it.scrollWidth, it.scrollHeight]");
            let (wide, high): (u32, u32) = serde_json::from_value(size.await).unwrap();
            if let Some(folder) = std::env::var_os("BRAID_SCREENSHOTS") {
                self.resize(width, high).await;
                let picture = self.devtools("Page.captureScreenshot", json!({})).await;
                let bytes = BASE64_STANDARD.decode(picture["data"].as_str().unwrap()).unwrap();
                std::fs::write(Path::new(&folder).join(format!("{name}-{look}.png")), bytes).unwrap();
            }
            assert!(
                wide <= width,
                "{name} is {wide} pixels wide in a window of {width}"
            );
        }
        self.resize(1000, 900).await;
        let log = self.post("se/log", json!({"type": "browser"})).await;
        // A refused request is the server's answer, and no fault of the page.
        let errors: Vec<_> = log
            .as_array()
            .unwrap()
            .iter()
            .filter(|it| it["source"] != "network")
            .collect();
        assert!(errors.is_empty(), "{name} logged {errors:#?}");
    }

    /// A page that updates itself may replace the element between finding and acting, so both are retried.
    async fn act(&self, selector: &str, action: &str, body: Value) {
        eventually(&format!("`{selector}` to take a {action}"), async || {
            let found = self
                .try_post("element", &json!({"using": "css selector", "value": selector}))
                .await;
            let element = found.ok()?[ELEMENT].as_str()?.to_owned();
            self.try_post(&format!("element/{element}/{action}"), &body)
                .await
                .ok()
        })
        .await;
    }

    async fn devtools(&self, method: &str, params: Value) -> Value {
        self.post("goog/cdp/execute", json!({"cmd": method, "params": params}))
            .await
    }

    async fn post(&self, path: &str, body: Value) -> Value {
        self.try_post(path, &body)
            .await
            .unwrap_or_else(|error| panic!("WebDriver refused {path}: {error}"))
    }

    async fn try_post(&self, path: &str, body: &Value) -> Result<Value, String> {
        let request = self.client.post(format!("{}/{path}", self.session)).json(body);
        let response = patiently("WebDriver", request.send()).await.unwrap();
        let succeeded = response.status().is_success();
        let value = response.json::<Value>().await.unwrap()["value"].take();
        if succeeded {
            Ok(value)
        } else {
            Err(value["message"].to_string())
        }
    }
}

impl Driver {
    /// `None` if it ends before it listens.
    async fn port(&mut self) -> Option<u16> {
        let mut lines = BufReader::new(self.0.stdout.as_mut().unwrap()).lines();
        loop {
            let line = lines.next_line().await.unwrap()?;
            if let Some((_, port)) = line.split_once("started successfully on port ") {
                return Some(port.trim_end_matches('.').parse().unwrap());
            }
        }
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        if let Some(pid) = self.0.id() {
            // The only failure is that the group has already ended.
            killpg(Pid::from_raw(pid.cast_signed()), Signal::SIGKILL).ok();
        }
    }
}
