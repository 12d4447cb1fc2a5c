//! GitHub: its REST API as a [`Forge`](crate::forge::Forge), and its events as
//! [`Event`](crate::event::Event)s.

mod activity;
mod auth;
mod client;
mod events;
mod forge;
mod host;
mod installations;
mod issues;
mod response;
mod transport;
mod unchanged;
mod users;
mod wire;
mod writing;

pub use auth::{App, Credentials};
pub use events::{parse_event, pull_head};
pub use forge::{GitHub, OpenPull};
pub use host::Host;
pub use installations::{AppClient, EVENTS, Installation, Installed, Level, NewApp, PERMISSIONS, Powers};
pub use transport::{RecentWrites, Transport};
pub use users::{Attempt, OAuthApp, Users};
