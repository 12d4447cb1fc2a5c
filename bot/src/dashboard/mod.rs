//! The dashboard: pages that show the records, to those whom GitHub has given the repository. It changes nothing.
//!
//! A page is made from a [`Visit`], and only a visit gives a repository. So no page can forget to ask who is looking.
//! The pages have no script at all, and their content security policy allows none.

mod changes;
mod graph;
mod library;
mod pages;
mod parts;
mod prose;
mod routes;
mod sign_in;
mod visit;

use std::sync::Arc;

use axum::Router;

pub use sign_in::SignIn;
pub use visit::Viewer;

use self::library::Library;
use crate::status::Reader;

/// How it is known who is looking.
pub enum Entrance {
    GitHub(Box<SignIn>),
    /// The demo's: everyone on this machine is that viewer.
    Open(Arc<Viewer>),
}

struct Dashboard {
    entrance: Entrance,
    library: Library,
    /// Where GitHub's pages are. The demo has none.
    github_url: Option<String>,
}

/// Pages are made on the runtime that calls this, whichever one takes the requests.
pub fn router(entrance: Entrance, reader: Arc<Reader>, github_url: Option<String>) -> Router {
    routes::router(Arc::new(Dashboard { entrance, library: Library::new(reader), github_url }))
}
