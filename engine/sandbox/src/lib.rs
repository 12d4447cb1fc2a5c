//! A simulated Cloud Control, driven by the resource schemas.
//!
//! It takes and gives HTTP messages, so the real client runs against it unchanged, in the same
//! process ([`Sandbox::call`]) or over a port ([`Sandbox::serve`]).

mod additions;
mod bucket_settings;
mod certificates;
mod cloud_control;
mod conditions;
mod consistency;
mod direct;
mod ec2;
mod handlers;
mod images;
mod inspect;
mod invent;
mod kms;
mod known_values;
mod links;
mod model;
mod network_defaults;
mod objects;
mod parents;
mod patch;
mod price_file;
mod prices;
mod protocol;
mod queue_policies;
mod quirks;
mod respell;
pub mod sample;
mod secrets;
mod server;
mod side_services;
mod stacks;
mod store;
mod validate;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use std::{fs, io};

use carina_schema::{Catalog, ResourceType, partition_of};
pub use conditions::{Action, Conditions, DEFAULT_ACCOUNT, Effect, Fault};
pub use inspect::{Call, Resource, Write};
pub use objects::{OBJECT_TYPE, ObjectVersion, Objects};
use parking_lot::Mutex;
use protocol::Reply;
pub use quirks::Quirks;
use rusqlite::{Connection, TransactionBehavior};
use serde::{Deserialize, Serialize};
use store::{Failure, Store};

const DATABASE_FILE: &str = "cloud.sqlite";
const CONDITIONS_FILE: &str = "conditions.json";

/// Services whose resources are the same in every region.
const GLOBAL_SERVICES: [&str; 4] = ["iam", "route53", "cloudfront", "organizations"];

/// The simulated cloud in one folder. Clones and other processes share it.
#[derive(Clone)]
pub struct Sandbox(Arc<Shared>);

struct Shared {
    folder: PathBuf,
    catalog: Catalog,
    connection: Mutex<Connection>,
    prices: price_file::PriceFile,
}

/// An account and a region. The region is empty for a resource of a global service.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Place {
    pub account: String,
    pub region: String,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot use {}", file.display())]
    File { file: PathBuf, source: io::Error },
    #[error("{} has format version {found}, which this release cannot use; upgrade, or use another folder", file.display())]
    Version { file: PathBuf, found: u32 },
    #[error("the sandbox's database failed")]
    Database(#[from] rusqlite::Error),
    #[error("{0}")]
    Refused(String),
}

impl Sandbox {
    /// Creates the folder if it is absent. Only the schemas are taken from `catalog`: with the engine's facts about
    /// types, the sandbox would share their mistakes.
    pub fn open(folder: &Path, catalog: Arc<Catalog>) -> Result<Sandbox, Error> {
        // Switching a new database to its write-ahead log fails, and does not wait, if another process is doing the same.
        let exclusive = fs::create_dir_all(folder).and_then(|()| fs::File::create(folder.join("open.lock")));
        let _exclusive = exclusive.and_then(|file| file.lock().map(|()| file)).map_err(file_error(folder))?;
        let file = folder.join(DATABASE_FILE);
        let connection = Mutex::new(store::connect(&file).map_err(|error| match error {
            Error::Database(cause) => file_error(&file)(io::Error::other(cause)),
            other => other,
        })?);
        let (catalog, prices) = (catalog.without_facts(), price_file::PriceFile::in_folder(folder));
        let sandbox = Sandbox(Arc::new(Shared { folder: folder.to_owned(), catalog, connection, prices }));
        sandbox.conditions()?;
        Ok(sandbox)
    }

    /// Answers one request. An error stands for a broken connection.
    pub async fn call(&self, request: http::Request<Vec<u8>>) -> io::Result<http::Response<Vec<u8>>> {
        let sandbox = self.clone();
        let (reply, delay) = match tokio::task::spawn_blocking(move || sandbox.answer(&request)).await? {
            Ok(answered) => answered,
            Err(error) => {
                let cause = std::error::Error::source(&error).map(|cause| format!(": {cause}")).unwrap_or_default();
                return Ok(protocol::json_response(Err(Failure::new("SandboxException", format!("{error}{cause}")))));
            }
        };
        if !delay.is_zero() {
            tokio::time::sleep(delay).await;
        }
        match reply {
            Reply::Sent(response) => Ok(response),
            Reply::Lost => {
                Err(io::Error::new(io::ErrorKind::ConnectionReset, "the sandbox was told to lose this response"))
            }
            Reply::Withheld => std::future::pending().await,
        }
    }

    /// They apply at once, in every process that uses the folder, and faults count their calls afresh.
    pub fn set_conditions(&self, conditions: &Conditions) -> Result<(), Error> {
        let file = self.0.folder.join(CONDITIONS_FILE);
        let draft = file.with_extension("tmp");
        self.transact(|store, _| {
            let json = serde_json::to_vec_pretty(conditions).map_err(io::Error::from);
            json.and_then(|json| fs::write(&draft, json))
                .and_then(|()| fs::rename(&draft, &file))
                .map_err(file_error(&file))?;
            Ok(store.reset_counters()?)
        })
    }

    /// Sets these faults, and leaves the other conditions as they are.
    pub fn set_faults(&self, faults: impl IntoIterator<Item = Fault>) -> Result<(), Error> {
        self.set_conditions(&Conditions { faults: faults.into_iter().collect(), ..self.conditions()? })
    }

    /// Sets these quirks, and leaves the other conditions as they are.
    pub fn set_quirks(&self, quirks: Quirks) -> Result<(), Error> {
        self.set_conditions(&Conditions { quirks, ..self.conditions()? })
    }

    pub fn conditions(&self) -> Result<Conditions, Error> {
        let file = self.0.folder.join(CONDITIONS_FILE);
        match fs::read(&file) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Conditions::default()),
            json => Conditions::parse(&json.map_err(file_error(&file))?, &file),
        }
    }

    fn answer(&self, request: &http::Request<Vec<u8>>) -> Result<(Reply, Duration), Error> {
        let conditions = self.conditions()?;
        let (service, caller) = protocol::signer(request.headers(), &conditions);
        let reply = self.transact(|store, now| {
            let session = cloud_control::Session {
                store,
                catalog: &self.0.catalog,
                conditions: &conditions,
                prices: &self.0.prices,
                caller: &caller,
                now,
            };
            Ok(protocol::dispatch(&session, &service, request)?)
        })?;
        Ok((reply, Duration::from_millis(conditions.call_ms)))
    }

    /// Runs `work` in a transaction, with the time in milliseconds, after what is due has finished.
    fn transact<T>(&self, work: impl FnOnce(Store, i64) -> Result<T, Error>) -> Result<T, Error> {
        let mut connection = self.0.connection.lock();
        let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        let now = jiff::Timestamp::now().as_millisecond();
        handlers::settle(Store(&transaction), &self.0.catalog, now)?;
        let result = work(Store(&transaction), now)?;
        transaction.commit()?;
        Ok(result)
    }
}

impl Place {
    /// Where a resource of this type lives when it is made from here.
    fn home_of(&self, ty: &ResourceType) -> Place {
        let region = if GLOBAL_SERVICES.contains(&ty.name.service()) { "" } else { &self.region };
        Place { account: self.account.clone(), region: region.to_owned() }
    }

    fn user_arn(&self) -> String {
        format!("arn:{}:iam::{}:user/sandbox", partition_of(&self.region), self.account)
    }
}

fn file_error(file: &Path) -> impl FnOnce(io::Error) -> Error {
    let file = file.to_owned();
    move |source| Error::File { file, source }
}
