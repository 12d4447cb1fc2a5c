//! The providers, on Cloud Control and on direct calls, and the S3 backend.

mod backend;
mod buckets;
mod cloud_control;
mod connector;
mod data_sources;
mod ec2;
mod encryption;
mod errors;
mod inventory;
mod lookup;
mod price_list;
mod provider;
mod query_api;
mod registry;
mod resources;
mod secret_value;
mod session;
mod simulation;
mod transport;
mod xml;

pub use connector::AwsConnector;
pub use registry::Registry;
pub use transport::Transport;
