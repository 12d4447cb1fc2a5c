//! GitHub: its REST API as a [`Forge`](crate::forge::Forge), and its events as
//! [`Event`](crate::workflow::Event)s.

mod auth;
mod client;
mod events;
mod forge;
mod transport;
mod wire;

pub use auth::{App, Credentials};
pub use events::parse_event;
pub use forge::GitHub;
pub use transport::Transport;
