//! S3's calls on objects, by path.
//!
//! A bucket that the sandbox did not make is taken on trust, as one that exists outside it, without versioning.

mod function_code;
mod versions;

use std::collections::BTreeMap;

use http::{HeaderName, HeaderValue, Method, Request, Response, StatusCode};
use md5::{Digest, Md5};
use percent_encoding::percent_decode_str;

pub(crate) use self::function_code::{missing_code, take_code};
pub use self::versions::ObjectVersion;
use self::versions::{UNVERSIONED, Versions};
use crate::cloud_control::Session;
use crate::direct::{Answer, Direct, Protocol, refuse};
use crate::protocol::Reply;
use crate::side_services::{escape, unescape};
use crate::store::Store;
use crate::{Action, Error, Sandbox, sample};

/// What a [`crate::Fault`] and a [`crate::Call`] call an object. A put that must not overwrite is a create.
pub const OBJECT_TYPE: &str = "AWS::S3::Object";
const VERSIONS_PER_PAGE: usize = 1_000;

struct Asked<'a> {
    request: &'a Request<Vec<u8>>,
    bucket: String,
    /// Empty for a call on the bucket.
    key: String,
    query: BTreeMap<String, String>,
}

/// `None` for a call that is not about objects.
pub(crate) fn serve(session: &Session, request: &Request<Vec<u8>>) -> rusqlite::Result<Option<Reply>> {
    let path = percent_decode_str(request.uri().path().strip_prefix('/').unwrap_or_default()).decode_utf8_lossy();
    let (bucket, key) = path.split_once('/').unwrap_or((&path, ""));
    let query = form_urlencoded::parse(request.uri().query().unwrap_or_default().as_bytes()).into_owned().collect();
    let asked = Asked { request, bucket: bucket.to_owned(), key: key.to_owned(), query };
    let is_plain = asked.query.keys().all(|name| name == "x-id" || name == "versionId");
    let action = match *request.method() {
        Method::GET if key.is_empty() && asked.query.contains_key("versions") => None,
        Method::POST if key.is_empty() && asked.query.contains_key("delete") => None,
        _ if key.is_empty() || !is_plain => return Ok(None),
        Method::GET | Method::HEAD => Some(Action::Read),
        Method::PUT if asked.header("if-none-match") == Some("*") => Some(Action::Create),
        Method::PUT => Some(Action::Update),
        Method::DELETE => Some(Action::Delete),
        _ => return Ok(None),
    };
    let Some(action) = action else {
        return Ok(Some(Reply::Sent(Protocol::S3.finish(answer(session, &asked, None))?.0)));
    };
    let identifier = Some(&*format!("{bucket}|{key}"));
    let call = Direct { protocol: Protocol::S3, action, type_name: OBJECT_TYPE, identifier, document: None };
    let mut reply = call.respond(session, || answer(session, &asked, Some(action)))?;
    if let (Reply::Sent(response), &Method::HEAD) = (&mut reply, request.method()) {
        response.body_mut().clear();
    }
    Ok(Some(reply))
}

fn answer(session: &Session, asked: &Asked, action: Option<Action>) -> Answer {
    let versions = Versions::of(session.store, &asked.bucket)?;
    let owner = versions.owner().unwrap_or(&session.caller.account);
    if asked.header("x-amz-expected-bucket-owner").is_some_and(|expected| expected != owner) {
        return refuse(403, "AccessDenied", "Access Denied");
    }
    match action {
        Some(Action::Read) => get(&versions, asked),
        Some(Action::Create) if versions.find(&asked.key, None)?.is_some() => {
            let message = "At least one of the pre-conditions you specified did not hold";
            refuse(412, "PreconditionFailed", message)
        }
        Some(Action::Create | Action::Update) => put(&versions, asked),
        Some(_) => {
            delete(&versions, &asked.key, asked.query.get("versionId").map(String::as_str))?;
            Ok(respond(StatusCode::NO_CONTENT, [], Vec::new()))
        }
        None if asked.request.method() == Method::GET => list(&versions, asked),
        None => delete_many(&versions, asked),
    }
}

fn get(versions: &Versions, asked: &Asked) -> Answer {
    let Some(found) = versions.find(&asked.key, asked.query.get("versionId").map(String::as_str))? else {
        return refuse(404, "NoSuchKey", "The specified key does not exist.");
    };
    let mut headers = found.headers;
    headers.insert("content-length".to_owned(), found.body.len().to_string());
    headers.extend(version_header(versions, found.id));
    Ok(respond(StatusCode::OK, headers, found.body))
}

fn put(versions: &Versions, asked: &Asked) -> Answer {
    let is_kept = |name: &&str| matches!(*name, "content-type" | "cache-control") || name.starts_with("x-amz-meta-");
    let names = asked.request.headers().keys().map(HeaderName::as_str).filter(is_kept);
    let headers = names.filter_map(|name| Some((name.to_owned(), asked.header(name)?.to_owned()))).collect();
    let version = new_version(versions, headers, asked.request.body().clone());
    versions.add(&asked.key, &version.id, Some(&version))?;
    let etag = version.headers.into_iter().filter(|(name, _)| name == "etag");
    Ok(respond(StatusCode::OK, etag.chain(version_header(versions, version.id)), Vec::new()))
}

fn new_version(versions: &Versions, mut headers: BTreeMap<String, String>, body: Vec<u8>) -> ObjectVersion {
    headers.insert("etag".to_owned(), format!("\"{}\"", hex::encode(Md5::digest(&body))));
    ObjectVersion { id: new_id(versions), headers, body }
}

fn new_id(versions: &Versions) -> String {
    if versions.versioning() == Some("Enabled") {
        sample::uuid(&mut fastrand::Rng::new())
    } else {
        UNVERSIONED.to_owned()
    }
}

fn version_header(versions: &Versions, id: String) -> Option<(String, String)> {
    (versions.versioning().is_some() || id != UNVERSIONED).then(|| ("x-amz-version-id".to_owned(), id))
}

/// With no version, a bucket that has versioning only gets a delete marker.
fn delete(versions: &Versions, key: &str, version: Option<&str>) -> rusqlite::Result<()> {
    match version {
        None if versions.versioning().is_some() => versions.add(key, &new_id(versions), None),
        version => versions.remove(key, version.unwrap_or(UNVERSIONED)),
    }
}

fn delete_many(versions: &Versions, asked: &Asked) -> Answer {
    for object in String::from_utf8_lossy(asked.request.body()).split("<Object>").skip(1) {
        let element = |name: &str| Some(unescape(object.split_once(&format!("<{name}>"))?.1.split_once('<')?.0));
        delete(versions, &element("Key").unwrap_or_default(), element("VersionId").as_deref())?;
    }
    Ok(respond(StatusCode::OK, [], "<DeleteResult></DeleteResult>".into()))
}

fn list(versions: &Versions, asked: &Asked) -> Answer {
    let parameter = |name: &str| asked.query.get(name).map_or("", String::as_str);
    let mut all = versions.list(parameter("prefix"))?;
    let marker = (parameter("key-marker"), parameter("version-id-marker"));
    let start = all.iter().position(|listed| (listed.key.as_str(), listed.id.as_str()) == marker);
    all.drain(..start.map_or(0, |marked| marked + 1));
    let mut body = format!("<ListVersionsResult><IsTruncated>{}</IsTruncated>", all.len() > VERSIONS_PER_PAGE);
    if all.len() > VERSIONS_PER_PAGE {
        let (key, id) = (escape(&all[VERSIONS_PER_PAGE - 1].key), &all[VERSIONS_PER_PAGE - 1].id);
        body += &format!("<NextKeyMarker>{key}</NextKeyMarker><NextVersionIdMarker>{id}</NextVersionIdMarker>");
    }
    for listed in all.iter().take(VERSIONS_PER_PAGE) {
        let kind = if listed.is_delete_marker { "DeleteMarker" } else { "Version" };
        body += &format!("<{kind}><Key>{}</Key><VersionId>{}</VersionId></{kind}>", escape(&listed.key), listed.id);
    }
    Ok(respond(StatusCode::OK, [], (body + "</ListVersionsResult>").into()))
}

impl Asked<'_> {
    fn header(&self, name: &str) -> Option<&str> {
        self.request.headers().get(name)?.to_str().ok()
    }
}

fn respond(
    status: StatusCode,
    headers: impl IntoIterator<Item = (String, String)>,
    body: Vec<u8>,
) -> Response<Vec<u8>> {
    let mut response = Response::new(body);
    *response.status_mut() = status;
    let header = |(name, value)| Some((HeaderName::try_from(name).ok()?, HeaderValue::try_from(value).ok()?));
    response.headers_mut().extend(headers.into_iter().filter_map(header));
    response
}

/// Looking at objects, and changing them behind the engine's back.
pub struct Objects<'a>(pub(crate) &'a Sandbox);

impl Objects<'_> {
    /// Its current version.
    pub fn get(&self, bucket: &str, key: &str) -> Result<Option<ObjectVersion>, Error> {
        self.with(|store| Versions::of(store, bucket)?.find(key, None))
    }

    pub fn put(&self, bucket: &str, key: &str, headers: BTreeMap<String, String>, body: &[u8]) -> Result<(), Error> {
        self.with(|store| {
            let versions = Versions::of(store, bucket)?;
            let version = new_version(&versions, headers, body.to_vec());
            versions.add(key, &version.id, Some(&version))
        })
    }

    pub fn delete(&self, bucket: &str, key: &str) -> Result<(), Error> {
        self.with(|store| delete(&Versions::of(store, bucket)?, key, None))
    }

    /// What a function or a layer's version copied from S3 when it was last given its code.
    pub fn code_of(&self, identifier: &str) -> Result<Option<Vec<u8>>, Error> {
        self.with(|store| function_code::code_of(store, identifier))
    }

    fn with<T>(&self, work: impl FnOnce(Store) -> rusqlite::Result<T>) -> Result<T, Error> {
        self.0.transact(|store, _| Ok(work(store)?))
    }
}
