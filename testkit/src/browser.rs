//! Headless Chromium, through ChromeDriver.
//!
//! The few WebDriver calls are made here. With the `fantoccini` crate, tests would need other features of `syn` than the
//! binary does, and so a second build of the AWS SDK.

use std::io::{BufRead, BufReader};
use std::os::unix::fs::MetadataExt;
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::aws::fetch;
use crate::process::wait_until;

/// WebDriver's name for the field that has an element's ID.
const ELEMENT: &str = "element-6066-11e4-a52e-4f735466cecf";
pub const TAB: &str = "\u{e004}";
pub const ENTER: &str = "\u{e007}";

/// It ends when dropped.
pub struct Browser {
    driver: Child,
    session_url: String,
    _profile: TempDir,
}

impl Browser {
    /// It reaches `host` at `address`, and loopback addresses, and nothing else. Scripts in pages are switched on.
    pub fn start(host: &str, address: &str) -> Self {
        let spawned = Command::new("chromedriver").arg("--port=0").stdout(Stdio::piped()).spawn();
        let mut driver = spawned.expect("this test needs Chromium and ChromeDriver: run `scripts/test-browser`");
        let mut lines = BufReader::new(driver.stdout.take().expect("a pipe")).lines().map_while(Result::ok);
        let port =
            lines.find_map(|line| Some(line.split_once("successfully on port ")?.1.trim_end_matches('.').to_owned()));
        std::thread::spawn(move || lines.count());
        let profile = TempDir::new().expect("a temporary folder");
        let quiet = ["headless", "disable-gpu", "disable-quic", "no-first-run", "no-proxy-server", "disable-sync"];
        let offline = ["disable-background-networking", "disable-component-update", "disable-dev-shm-usage"];
        let mut flags = Vec::from_iter(quiet.iter().chain(&offline).map(|flag| format!("--{flag}")));
        flags.push(format!("--user-data-dir={}", profile.path().display()));
        flags.push(format!("--host-resolver-rules=MAP {host} {address}, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"));
        // Chromium's own sandbox does not start for root.
        if profile.path().metadata().is_ok_and(|folder| folder.uid() == 0) {
            flags.push("--no-sandbox".to_owned());
        }
        let session_url = format!("http://127.0.0.1:{}/session", port.expect("ChromeDriver to listen"));
        let mut browser = Self { driver, session_url, _profile: profile };
        let wanted = json!({ "goog:chromeOptions": { "args": flags }, "goog:loggingPrefs": { "browser": "WARNING" } });
        let session = browser.post("", json!({ "capabilities": { "alwaysMatch": wanted } }));
        browser.session_url += &format!("/{}", session["sessionId"].as_str().expect("a session"));
        browser
    }

    pub fn go(&self, url: &str) {
        self.post("/url", json!({ "url": url }));
    }

    pub fn url(&self) -> String {
        self.run("return location.href").as_str().unwrap_or_default().to_owned()
    }

    /// What a person can read, which leaves out what is folded.
    pub fn text(&self) -> String {
        self.run("return document.body?.innerText").as_str().unwrap_or_default().to_owned()
    }

    pub fn wait_for_text(&self, text: &str) {
        wait_until(|| self.text().contains(text));
    }

    /// Clicks the first link, button or fold that has those words.
    pub fn click(&self, words: &str) {
        let element = self.find("xpath", &format!(r#"(//a|//button|//summary)[contains(., "{words}")]"#));
        self.post(&format!("/element/{element}/click"), json!({}));
    }

    pub fn type_into(&self, selector: &str, text: &str) {
        self.post(&format!("/element/{}/value", self.find("css selector", selector)), json!({ "text": text }));
    }

    /// Presses keys, wherever the focus is.
    pub fn press(&self, keys: &str) {
        let strokes =
            keys.chars().flat_map(|key| ["keyDown", "keyUp"].map(|kind| json!({ "type": kind, "value": key })));
        self.post(
            "/actions",
            json!({ "actions": [{ "type": "key", "id": "keys", "actions": Vec::from_iter(strokes) }] }),
        );
    }

    pub fn resize(&self, width: u32, height: u32) {
        let metrics = json!({ "width": width, "height": height, "deviceScaleFactor": 1, "mobile": false });
        self.post("/goog/cdp/execute", json!({ "cmd": "Emulation.setDeviceMetricsOverride", "params": metrics }));
    }

    /// The test's own script, which a page's policy does not bind.
    pub fn run(&self, script: &str) -> Value {
        self.post("/execute/sync", json!({ "script": script, "args": [] }))
    }

    /// What the content security policy has refused since the last call.
    pub fn refusals(&self) -> Vec<String> {
        let log = self.post("/se/log", json!({ "type": "browser" }));
        let messages = log.as_array().into_iter().flatten().filter_map(|entry| entry["message"].as_str());
        messages.filter(|message| message.contains("Content Security Policy")).map(str::to_owned).collect()
    }

    fn find(&self, using: &str, value: &str) -> String {
        self.post("/element", json!({ "using": using, "value": value }))[ELEMENT]
            .as_str()
            .expect("an element")
            .to_owned()
    }

    fn post(&self, path: &str, body: Value) -> Value {
        let request = http::Request::post(format!("{}{path}", self.session_url)).body(body.to_string().into_bytes());
        let response = fetch(request.expect("a valid request"));
        let mut answer: Value = serde_json::from_slice(response.body()).expect("JSON from ChromeDriver");
        assert!(response.status().is_success(), "{path} with {body}: {}", answer["value"]["message"]);
        answer["value"].take()
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        // Killing the driver alone would leave Chromium running.
        if let Ok(request) = http::Request::delete(&self.session_url).body(Vec::new()) {
            fetch(request);
        }
        let _ = self.driver.kill();
        let _ = self.driver.wait();
    }
}
