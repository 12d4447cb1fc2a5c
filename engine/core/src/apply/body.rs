//! Gathers the bytes of an object, just before they are sent.

use std::io;
use std::sync::Arc;

use carina_lang::{Config, Fields, Upload, Value, limits};
use carina_schema::object::{CONTENT, DIGEST};
use carina_schema::{Data, ResourceType, object};
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::digest::shows_digest;
use crate::provider::Body;

const KIB: usize = 1024;
/// In KiB. All applies of a process share it, so that a hundred large objects are not packed at once.
static MEMORY: Semaphore = Semaphore::const_new(limits::UPLOAD_BYTES / KIB);

pub(super) struct HeldBody {
    pub body: Body,
    _share: Option<SemaphorePermit<'static>>,
}

/// `None` for any other type, and if the configuration no longer has what `desired` asks for.
pub(super) async fn gather(config: &Config, ty: &ResourceType, desired: &Fields) -> io::Result<Option<HeldBody>> {
    if !object::is_object(&ty.name) {
        return Ok(None);
    }
    if let Some(content) = desired.get(CONTENT).filter(|content| !shows_digest(content)) {
        let Ok(Data::String(text)) = content.expose() else { return Ok(None) };
        let body = Body { bytes: text.into(), is_secret: content.holds_secret() };
        return Ok(Some(HeldBody { body, _share: None }));
    }
    let Some(upload) = upload_of(config, desired) else { return Ok(None) };
    let kib = u32::try_from(upload.size() / KIB).map_err(io::Error::other)?;
    let share = MEMORY.acquire_many(kib).await.map_err(io::Error::other)?;
    let files = Arc::clone(&config.loader.files);
    let bytes = tokio::task::spawn_blocking(move || upload.pack(&*files)).await??;
    Ok(Some(HeldBody { body: Body { bytes: bytes.into(), is_secret: false }, _share: Some(share) }))
}

/// By its digest, since that is all that the journal has.
fn upload_of(config: &Config, desired: &Fields) -> Option<Arc<Upload>> {
    let Value::String(digest) = desired.get(DIGEST)? else { return None };
    let mut uploads = config.resources.iter().filter_map(|resource| resource.upload.as_ref());
    uploads.find(|upload| upload.digest() == digest).cloned()
}
