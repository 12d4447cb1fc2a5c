//! Writes down what the fake is asked and what it says, for `scripts/check-github-api`.

use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::sync::LazyLock;

use axum::body::{Body, to_bytes};
use axum::response::Response;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::server::Incoming;

static FILE: LazyLock<Option<Mutex<File>>> = LazyLock::new(|| {
    let folder = std::env::var_os("CARINA_TEST_GITHUB_TRANSCRIPTS")?;
    let path = Path::new(&folder).join(format!("{}.jsonl", std::process::id()));
    Some(Mutex::new(File::create(path).expect("a writable folder for transcripts")))
});

fn write(entry: impl FnOnce() -> Value) {
    if let Some(file) = &*FILE {
        let line = format!("{}\n", entry());
        file.lock().write_all(line.as_bytes()).expect("a writable transcript");
    }
}

pub(super) fn event(name: &str, payload: &Value) {
    write(|| json!({ "event": name, "payload": payload }));
}

/// Must be called on one of the runtime's blocking threads.
pub(super) fn exchange(request: &Incoming, path: &str, response: Response) -> Response {
    // The description leaves out where a renamed repository's old name leads.
    if response.status().is_redirection() || path.starts_with("/repositories/") {
        return response;
    }
    let (head, body) = response.into_parts();
    let body = tokio::runtime::Handle::current().block_on(to_bytes(body, usize::MAX)).expect("a whole body");
    let parsed = |bytes: &[u8]| serde_json::from_slice::<Value>(bytes).ok();
    write(|| {
        json!({
            "method": request.method.as_str(),
            "path": path,
            "query": request.uri.query(),
            "request": parsed(&request.body),
            "status": head.status.as_u16(),
            "response": parsed(&body),
        })
    });
    Response::from_parts(head, Body::from(body))
}
