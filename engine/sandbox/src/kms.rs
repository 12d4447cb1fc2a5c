//! KMS's `Encrypt` and `Decrypt`, with no keys.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value as Json, json};

use crate::store::Failure;

/// Starts what the sandbox has "encrypted". No text starts so, and no ciphertext of AWS's.
const MARK: &[u8] = b"\xffsandbox";
const MAX_PLAINTEXT_BYTES: usize = 4096;

pub(crate) fn encrypt(body: &[u8]) -> Result<Json, Failure> {
    let request: Json = serde_json::from_slice(body).unwrap_or_default();
    let plain = blob(&request["Plaintext"]).filter(|plain| (1..=MAX_PLAINTEXT_BYTES).contains(&plain.len()));
    let (Some(plain), Some(key)) = (plain, request["KeyId"].as_str()) else {
        return Err(Failure::new("ValidationException", "It takes a key, and a plaintext of 1 to 4096 bytes"));
    };
    Ok(json!({"CiphertextBlob": STANDARD.encode([MARK, &inverted(&plain)].concat()), "KeyId": key}))
}

/// Besides its own ciphertexts, text "decrypts" to itself, and a real ciphertext to a stand-in that is always the same for it.
pub(crate) fn decrypt(body: &[u8]) -> Result<Json, Failure> {
    let request: Json = serde_json::from_slice(body).unwrap_or_default();
    let blob = blob(&request["CiphertextBlob"]);
    let blob = blob.ok_or_else(|| Failure::new("InvalidCiphertextException", "The ciphertext is not base64"))?;
    if let Some(own) = blob.strip_prefix(MARK) {
        return Ok(json!({"Plaintext": STANDARD.encode(inverted(own))}));
    }
    let plain = String::from_utf8(blob).unwrap_or_else(|binary| {
        let ending = binary.as_bytes().iter().rev().take(8);
        ending.fold("sandbox-".to_owned(), |text, byte| format!("{text}{byte:02x}"))
    });
    Ok(json!({"Plaintext": STANDARD.encode(plain)}))
}

fn blob(member: &Json) -> Option<Vec<u8>> {
    STANDARD.decode(member.as_str()?).ok()
}

/// Keeps the value from a glance, and from nothing more.
fn inverted(bytes: &[u8]) -> Vec<u8> {
    bytes.iter().map(|byte| !byte).collect()
}
