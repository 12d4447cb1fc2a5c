//! An editor's side of the Language Server Protocol, on a server's standard input and output.

use std::collections::HashMap;
use std::io::BufReader;
use std::path::Path;
use std::process::{Child, ChildStdin, Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use lsp_server::{Message, Notification, Request};
use lsp_types::{Diagnostic, Position, PublishDiagnosticsParams};
use serde_json::{Value as Json, json};

const PATIENCE: Duration = Duration::from_secs(120);

pub struct Editor {
    server: Child,
    input: ChildStdin,
    output: Receiver<Message>,
    last_id: i32,
    published: HashMap<String, Vec<Diagnostic>>,
}

impl Editor {
    pub fn start(mut command: Command) -> Editor {
        let mut server = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().expect("a server");
        let mut stdout = BufReader::new(server.stdout.take().expect("a pipe"));
        let (sender, output) = mpsc::channel();
        std::thread::spawn(move || {
            std::iter::from_fn(|| Message::read(&mut stdout).ok()?).try_for_each(|message| sender.send(message).ok())
        });
        let input = server.stdin.take().expect("a pipe");
        let mut editor = Editor { server, input, output, last_id: 0, published: HashMap::new() };
        editor.request("initialize", json!({ "capabilities": {} })).expect("capabilities");
        editor.notify("initialized", json!({}));
        editor
    }

    pub fn open(&mut self, path: &Path, text: &str) {
        let document = json!({ "uri": uri(path), "languageId": "carina", "version": 0, "text": text });
        self.published.remove(&uri(path));
        self.notify("textDocument/didOpen", json!({ "textDocument": document }));
    }

    pub fn change(&mut self, path: &Path, text: &str) {
        let document = json!({ "uri": uri(path), "version": self.last_id });
        self.published.remove(&uri(path));
        self.notify(
            "textDocument/didChange",
            json!({ "textDocument": document, "contentChanges": [{ "text": text }] }),
        );
    }

    pub fn close(&mut self, path: &Path) {
        self.published.remove(&uri(path));
        self.notify("textDocument/didClose", json!({ "textDocument": { "uri": uri(path) } }));
    }

    /// Waits for the next diagnostics of a file.
    pub fn diagnostics(&mut self, path: &Path) -> Vec<Diagnostic> {
        loop {
            if let Some(diagnostics) = self.published.remove(&uri(path)) {
                return diagnostics;
            }
            self.receive();
        }
    }

    /// Sends `textDocument/METHOD`, with every parameter that any such request needs.
    pub fn ask(&mut self, method: &str, path: &Path, at: Position) -> Json {
        let params = json!({
            "textDocument": { "uri": uri(path) },
            "position": at,
            "range": { "start": at, "end": at },
            "context": { "diagnostics": [], "triggerKind": 1 },
            "options": { "tabSize": 8, "insertSpaces": false },
        });
        self.request(&format!("textDocument/{method}"), params).expect("an answer")
    }

    /// An error is given by its code.
    pub fn request(&mut self, method: &str, params: Json) -> Result<Json, i32> {
        self.last_id += 1;
        self.send(Request::new(self.last_id.into(), method.to_owned(), params));
        loop {
            if let Message::Response(response) = self.receive() {
                return response.response_result.map_err(|error| error.code);
            }
        }
    }

    pub fn quit(mut self) -> ExitStatus {
        self.request("shutdown", Json::Null).expect("a shutdown");
        self.notify("exit", Json::Null);
        self.server.wait().expect("an exit")
    }

    fn notify(&mut self, method: &str, params: Json) {
        self.send(Notification::new(method.to_owned(), params));
    }

    fn send(&mut self, message: impl Into<Message>) {
        message.into().write(&mut self.input).expect("a server that reads");
    }

    fn receive(&mut self) -> Message {
        let message = self.output.recv_timeout(PATIENCE).expect("a message from the server");
        if let Message::Notification(news) = &message {
            let news: PublishDiagnosticsParams = serde_json::from_value(news.params.clone()).expect("diagnostics");
            self.published.insert(news.uri.to_string(), news.diagnostics);
        }
        message
    }
}

impl Drop for Editor {
    fn drop(&mut self) {
        let _ = self.server.kill();
        let _ = self.server.wait();
    }
}

pub fn uri(path: &Path) -> String {
    url::Url::from_file_path(path).expect("an absolute path").into()
}

/// The text without its `‸`, and where that was.
pub fn cursor_in(marked: &str) -> (String, Position) {
    let (before, after) = marked.split_once('‸').expect("a cursor");
    let column = before.rsplit('\n').next().unwrap_or_default().encode_utf16().count();
    (format!("{before}{after}"), Position::new(before.matches('\n').count() as u32, column as u32))
}
