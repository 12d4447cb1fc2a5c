//! The protocol: what comes in, and which part answers it.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use carina_lang::Files;
use carina_schema::Catalog;
use lsp_server::{Connection, ErrorCode, Message, Notification, Request, Response};
use lsp_types::notification::{self, Notification as _};
use lsp_types::request::{self, Request as _};
use lsp_types::{
    CodeActionProviderCapability, CompletionOptions, CompletionResponse, GotoDefinitionResponse,
    HoverProviderCapability, OneOf, ServerCapabilities, TextDocumentSyncKind, TextDocumentSyncOptions, TextEdit, Uri,
};

use crate::diagnostics::Findings;
use crate::document::{Document, path_of};
use crate::workspace::Workspace;
use crate::{completion, definition, hover};

/// An editor asks for completions just after the change that prompts them, and they should come first.
const QUIET: Duration = Duration::from_millis(2);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the editor did not follow the protocol")]
    Protocol(#[from] lsp_server::ProtocolError),
    #[error("cannot talk to the editor")]
    Io(#[from] std::io::Error),
    #[error("the editor went away without asking the server to shut down")]
    Abandoned,
}

/// Serves one editor on standard input and output, until it says goodbye. `files` are those that are saved.
pub fn serve(catalog: Arc<Catalog>, files: Arc<dyn Files>) -> Result<(), Error> {
    let (connection, threads) = Connection::stdio();
    connection.initialize(serde_json::json!(capabilities()))?;
    let ended = Server { connection, workspace: Workspace::new(catalog, files), findings: Findings::default() }.run();
    // After a breach of the protocol the reader may wait for ever.
    if !matches!(ended, Err(Error::Protocol(_))) {
        threads.join()?;
    }
    ended
}

fn capabilities() -> ServerCapabilities {
    let sync = TextDocumentSyncOptions {
        open_close: Some(true),
        change: Some(TextDocumentSyncKind::FULL),
        save: Some(true.into()),
        ..TextDocumentSyncOptions::default()
    };
    ServerCapabilities {
        text_document_sync: Some(sync.into()),
        completion_provider: Some(CompletionOptions {
            trigger_characters: Some(vec![".".to_owned()]),
            ..CompletionOptions::default()
        }),
        hover_provider: Some(HoverProviderCapability::Simple(true)),
        definition_provider: Some(OneOf::Left(true)),
        document_formatting_provider: Some(OneOf::Left(true)),
        code_action_provider: Some(CodeActionProviderCapability::Simple(true)),
        ..ServerCapabilities::default()
    }
}

struct Server {
    connection: Connection,
    workspace: Workspace,
    findings: Findings,
}

impl Server {
    fn run(mut self) -> Result<(), Error> {
        loop {
            let message = self.connection.receiver.recv_timeout(QUIET).or_else(|_| {
                self.publish();
                self.connection.receiver.recv().map_err(|_| Error::Abandoned)
            })?;
            match message {
                Message::Request(request) if self.connection.handle_shutdown(&request)? => return Ok(()),
                Message::Request(request) => {
                    let response = self.answer(request);
                    self.send(response);
                }
                Message::Notification(notification) => drop(self.take_note(notification)),
                Message::Response(_) => {}
            }
        }
    }

    fn publish(&mut self) {
        for news in self.findings.refresh(&self.workspace) {
            self.send(Notification::new(notification::PublishDiagnostics::METHOD.to_owned(), news));
        }
    }

    /// If the editor has gone, the next read says so.
    fn send(&self, message: impl Into<Message>) {
        let _ = self.connection.sender.send(message.into());
    }

    fn take_note(&mut self, note: Notification) -> Option<()> {
        fn params<N: notification::Notification>(note: Notification) -> Option<N::Params> {
            serde_json::from_value(note.params).ok()
        }
        let (uri, text) = match note.method.as_str() {
            notification::DidOpenTextDocument::METHOD => {
                let opened = params::<notification::DidOpenTextDocument>(note)?.text_document;
                (opened.uri, Some(opened.text))
            }
            notification::DidChangeTextDocument::METHOD => {
                let mut change = params::<notification::DidChangeTextDocument>(note)?;
                (change.text_document.uri, Some(change.content_changes.pop()?.text))
            }
            notification::DidSaveTextDocument::METHOD => {
                (params::<notification::DidSaveTextDocument>(note)?.text_document.uri, None)
            }
            notification::DidCloseTextDocument::METHOD => {
                let uri = params::<notification::DidCloseTextDocument>(note)?.text_document.uri;
                self.workspace.close(&path_of(&uri)?);
                (uri, None)
            }
            _ => return None,
        };
        let path = path_of(&uri)?;
        if let Some(text) = text {
            self.workspace.edit(path.clone(), uri, text);
        }
        self.findings.note_change(path);
        Some(())
    }

    fn answer(&mut self, request: Request) -> Response {
        match request.method.as_str() {
            request::Completion::METHOD => respond::<request::Completion>(request, |params| {
                let at = params.text_document_position;
                let document = self.document(&at.text_document.uri)?;
                Some(CompletionResponse::List(completion::complete(&self.workspace, &document, at.position)))
            }),
            request::HoverRequest::METHOD => respond::<request::HoverRequest>(request, |params| {
                let at = params.text_document_position_params;
                hover::hover(&self.workspace, &self.document(&at.text_document.uri)?, at.position)
            }),
            request::GotoDefinition::METHOD => respond::<request::GotoDefinition>(request, |params| {
                let at = params.text_document_position_params;
                let found = definition::find(&self.workspace, &self.document(&at.text_document.uri)?, at.position);
                found.map(GotoDefinitionResponse::Scalar)
            }),
            request::Formatting::METHOD => respond::<request::Formatting>(request, |params| {
                let document = self.document(&params.text_document.uri)?;
                let formatted = carina_edit::format(&document.path, &document.text, &self.workspace.catalog).ok()?;
                let whole = document.lines.range(0..document.text.len());
                let edit = TextEdit::new(whole, formatted.trim_start_matches('\u{feff}').to_owned());
                Some(if *formatted == *document.text { Vec::new() } else { vec![edit] })
            }),
            request::CodeActionRequest::METHOD => respond::<request::CodeActionRequest>(request, |params| {
                // A fix must be for the text as it is now.
                self.publish();
                let uri = params.text_document.uri;
                Some(self.findings.quick_fixes(&path_of(&uri)?, &uri, params.range))
            }),
            _ => Response::new_err(request.id, ErrorCode::MethodNotFound as i32, "no such method".to_owned()),
        }
    }

    fn document(&self, uri: &Uri) -> Option<Rc<Document>> {
        self.workspace.document(&path_of(uri)?)
    }
}

fn respond<R: request::Request>(request: Request, answer: impl FnOnce(R::Params) -> R::Result) -> Response {
    match serde_json::from_value(request.params) {
        Ok(params) => Response::new_ok(request.id, answer(params)),
        Err(error) => Response::new_err(request.id, ErrorCode::InvalidParams as i32, error.to_string()),
    }
}
